//! Diffs between expected and actual values. Each `of_` function gives None if the two are equal.

use serde_json::{Number, Value};
use similar::{ChangeTag, TextDiff};
use toolcell_engine::escape_hidden;
use toolcell_wire::Decimal;

const CONTEXT_LINES: usize = 3;
/// A longer line is cut to this many bytes around the first difference.
const LINE_BYTES: usize = 400;
const MAX_LINES: usize = 100;

/// A diff by lines, with `-` before expected lines and `+` before actual ones.
pub(super) fn lines(expected: &str, actual: &str) -> String {
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(2)).diff_lines(expected, actual);
    let differs_at_end =
        expected.ends_with('\n') != actual.ends_with('\n') && !expected.is_empty() && !actual.is_empty();
    let same = expected.bytes().zip(actual.bytes()).take_while(|(a, b)| a == b).count();
    let column =
        same - expected.as_bytes()[..same].iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
    let mut shown = Vec::new();
    for hunk in diff.grouped_ops(CONTEXT_LINES) {
        shown.extend((!shown.is_empty()).then(|| "  …".to_owned()));
        for change in hunk.iter().flat_map(|operation| diff.iter_changes(operation)) {
            let line = change.value().strip_suffix('\n').unwrap_or(change.value());
            let (tag, is_changed) = (change.tag(), change.tag() != ChangeTag::Equal);
            let remark = match () {
                () if is_changed && differs_at_end && change.missing_newline() => "  (no newline at the end)",
                () if is_changed && line.ends_with(char::is_whitespace) => "  (ends in white space)",
                () => "",
            };
            shown.push(format!("{tag} {}{remark}", excerpt(line, column)));
        }
    }
    if shown.len() > MAX_LINES {
        let more = shown.split_off(MAX_LINES).len();
        shown.push(format!("  … and {more} more lines"));
    }
    shown.join("\n")
}

fn excerpt(line: &str, column: usize) -> String {
    if line.len() <= LINE_BYTES {
        return line.to_owned();
    }
    let start = line.floor_char_boundary(column.saturating_sub(LINE_BYTES / 4).min(line.len() - LINE_BYTES));
    let end = line.floor_char_boundary(start + LINE_BYTES);
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", dots(start > 0), &line[start..end], dots(end < line.len()))
}

pub(super) fn of_text(expected: &str, actual: &str) -> Option<String> {
    (expected != actual).then(|| lines(expected, actual))
}

pub(super) fn of_bytes(expected: &[u8], actual: &[u8]) -> Option<String> {
    if let (Ok(expected), Ok(actual)) = (str::from_utf8(expected), str::from_utf8(actual)) {
        return of_text(expected, actual);
    }
    let at = expected.iter().zip(actual).take_while(|(a, b)| a == b).count();
    let side = |bytes: &[u8]| {
        let rest = &bytes[at..bytes.len().min(at + 16)];
        format!("{} bytes, from offset {at}: {rest:02x?}", bytes.len())
    };
    (expected != actual).then(|| format!("- {}\n+ {}", side(expected), side(actual)))
}

pub(super) fn of_json(expected: &Value, actual: &Value) -> Option<String> {
    of_text(&format!("{:#}", canonical(expected)), &format!("{:#}", canonical(actual)))
}

/// Sorts keys and normalises numbers, since languages differ in both (`2` or `2.0`). It also escapes hidden
/// characters, as sealing does.
fn canonical(value: &Value) -> Value {
    match value {
        Value::Number(number) => plainly(Decimal::of(number)).map_or_else(|| value.clone(), Value::Number),
        Value::String(text) => escape_hidden(text).into(),
        Value::Array(items) => items.iter().map(canonical).collect(),
        Value::Object(fields) => {
            let mut fields: Vec<_> =
                fields.iter().map(|(key, value)| (escape_hidden(key), canonical(value))).collect();
            fields.sort_by(|a, b| a.0.cmp(&b.0));
            fields.into_iter().collect()
        }
        _ => value.clone(),
    }
}

/// Writes a number without an exponent or needless zeros.
fn plainly(number: Decimal<'_>) -> Option<Number> {
    let (digits, power) = Some(number).filter(|number| number.is_in_range())?.normal_form();
    let Ok(places @ 1..) = usize::try_from(-power) else { return number.to_integer() };
    let (sign, digits) = digits.split_at(usize::from(digits.starts_with('-')));
    let digits = format!("{digits:0>width$}", width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    format!("{sign}{whole}.{fraction}").parse().ok()
}
