//! The kinds of value that a case is written in.

use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Number, Value};
use toml::de::DeValue;
use toolcell_policy::{ConfigError, Node, nearest};

pub(super) type Read<T> = Result<T, ConfigError>;

pub(super) fn text(node: &Node<'_>) -> Read<String> {
    node.written().map(str::to_owned)
}

/// Reads a list, or a single item that is written without brackets.
pub(super) fn several<'a, T>(node: &Node<'a>, mut read: impl FnMut(&Node<'a>) -> Read<T>) -> Read<Vec<T>> {
    if node.value().is_array() { node.list(read) } else { Ok(vec![read(node)?]) }
}

/// Reads a table whose keys the author chooses.
pub(super) fn pairs<T>(node: &Node<'_>, read: impl Fn(&Node<'_>) -> Read<T>) -> Read<Vec<(String, T)>> {
    node.entries()?.into_iter().map(|(key, node)| Ok((key.to_owned(), read(&node)?))).collect()
}

pub(super) fn one_of(node: &Node<'_>, choices: &[&'static str]) -> Read<&'static str> {
    let word = node.written()?;
    let found = choices.iter().copied().find(|choice| choice.eq_ignore_ascii_case(word));
    found.ok_or_else(|| node.error(unknown("value", word, choices)))
}

pub(super) fn unknown(what: &str, word: &str, choices: &[&str]) -> String {
    let guess = nearest(word, choices.iter().copied()).map(|guess| format!("; the nearest is `{guess}`"));
    format!("unknown {what} `{word}`{} (valid here: {})", guess.unwrap_or_default(), choices.join(", "))
}

/// Reads a TOML value as JSON. A string is parsed as JSON text, for values such as `null` that TOML lacks.
pub(super) fn json(node: &Node<'_>) -> Read<Value> {
    let Some(text) = node.value().as_str() else { return convert(node) };
    toolcell_wire::parse_exact(text.as_bytes())
        .map_err(|error| node.error(format!("a string here holds JSON, and this is not: {error}")))
}

pub(super) fn json_object(node: &Node<'_>) -> Read<Value> {
    let value = json(node)?;
    value
        .is_object()
        .then_some(value)
        .ok_or_else(|| node.error("expected a table, or a JSON object in a string"))
}

fn convert(node: &Node<'_>) -> Read<Value> {
    let number = |number: Option<Number>| {
        number.map(Value::Number).ok_or_else(|| node.error("expected a finite number of at most 128 bits"))
    };
    match node.value() {
        DeValue::String(text) => Ok(text.as_ref().into()),
        DeValue::Boolean(flag) => Ok((*flag).into()),
        DeValue::Integer(it) => {
            number(i128::from_str_radix(it.as_str(), it.radix()).ok().and_then(Number::from_i128))
        }
        DeValue::Float(it) => number(it.as_str().trim_start_matches('+').parse().ok()),
        DeValue::Datetime(time) => Ok(time.to_string().into()),
        DeValue::Array(_) => Ok(node.list(convert)?.into()),
        DeValue::Table(_) => Ok(pairs(node, convert)?.into_iter().collect()),
    }
}

/// Reads bytes that are written as text, `{ base64 = "…" }`, or `{ file = "…" }` relative to `folder`.
pub(super) fn bytes(node: &Node<'_>, folder: &Path) -> Read<Vec<u8>> {
    const FORMS: &str = r#"text in quotes, { file = "data/a.png" } or { base64 = "AAE=" }"#;
    if !node.value().is_table() {
        return node.written().map(Vec::from).map_err(|_| node.expected(FORMS));
    }
    let table = node.table(&["file", "base64"])?;
    match (table.get("file"), table.get("base64")) {
        (Some(file), None) => {
            let path = folder.join(file.written()?);
            let (shown, hint) = (path.display(), "the path is relative to this file");
            std::fs::read(&path).map_err(|error| file.error(format!("cannot read {shown}: {error}; {hint}")))
        }
        (None, Some(encoded)) => BASE64_STANDARD
            .decode(encoded.written()?.split_whitespace().collect::<String>())
            .map_err(|error| encoded.error(format!("expected padded base64: {error}"))),
        _ => Err(node.error(format!("expected one of {FORMS}"))),
    }
}

/// Unlike the path of a grant, that of a file in it may have control characters.
pub(super) fn guest_path(path: &str) -> Result<String, String> {
    toolcell_policy::parse_guest_path(&path.replace(|it: char| it.is_control() && it != '\0', "_"))?;
    Ok(format!("/{}", Vec::from_iter(path.split('/').filter(|part| !part.is_empty())).join("/")))
}

/// Reads a table whose keys are paths of files in the guest.
pub(super) fn files<T>(node: &Node<'_>, read: impl Fn(&Node<'_>) -> Read<T>) -> Read<Vec<(String, T)>> {
    let expected = r#"a key here is a file's absolute path in the guest, in quotes and without `..`, such as "/data/a.txt""#;
    let file = |(path, node): (&str, Node<'_>)| match guest_path(path) {
        Ok(normal) if !path.ends_with('/') => Ok((normal, read(&node)?)),
        _ => Err(node.error(expected)),
    };
    node.entries()?.into_iter().map(file).collect()
}

/// Reads a date and time, as the duration since 1970.
pub(super) fn instant(node: &Node<'_>) -> Read<Duration> {
    let written = match node.value() {
        DeValue::Datetime(time) => time.to_string(),
        value => value.as_str().unwrap_or_default().to_owned(),
    };
    let time = written.parse::<jiff::Timestamp>().ok().map(|time| time.as_duration());
    time.and_then(|time| Duration::try_from(time).ok()).ok_or_else(|| {
        node.error("expected a date and time from 1970 on, with its offset, such as 2030-01-01T00:00:00Z")
    })
}
