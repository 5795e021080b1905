//! Changes to the config's text. They work on spans, so that every other byte stays as it is.

use std::ops::Range;

use anyhow::{Context, anyhow, ensure};
use toml_edit::{Document, InlineTable, Item, Table, Value};

use crate::Result;

pub(super) fn quoted(text: &str) -> String {
    // JSON's escapes are a subset of TOML's, and keep the string on one line.
    serde_json::Value::from(text).to_string()
}

/// The plugins that `text` lists, even if it would not load.
pub(super) fn names(text: &str) -> Result<Vec<String>> {
    let document = parse(text)?;
    let plugins = document.get("plugins").and_then(Item::as_table_like);
    Ok(plugins.iter().flat_map(|plugins| plugins.iter()).map(|(name, _)| name.to_owned()).collect())
}

/// Adds a plugin's table. Each of `lines` is a key and its value.
pub(super) fn add(text: &str, name: &str, lines: &[String]) -> Result<String> {
    if let Some(plugins) = parse(text)?.get("plugins").and_then(Item::as_inline_table) {
        let last =
            plugins.get_values().into_iter().filter_map(|(_, value)| value.span()).map(|it| it.end).max();
        let (at, comma) = last.map_or((plugins.span().context(BY_HAND)?.start + 1, ""), |end| (end, ","));
        return Ok(splice(text, at..at, &format!("{comma} {name} = {{ {} }}", lines.join(", "))));
    }
    let gap = match text.replace('\r', "").trim_start_matches('\u{feff}') {
        before if before.is_empty() || before.ends_with("\n\n") => "",
        before if before.ends_with('\n') => "\n",
        _ => "\n\n",
    };
    let table = format!("{gap}[plugins.{name}]\n{}\n", lines.join("\n"));
    Ok(text.to_owned() + &table.replace('\n', if text.contains("\r\n") { "\r\n" } else { "\n" }))
}

pub(super) fn set_source(text: &str, name: &str, source: &str) -> Result<String> {
    let document = parse(text)?;
    let old = document.get("plugins").and_then(|plugins| plugins.get(name)?.get("source")?.span());
    Ok(splice(text, old.context(BY_HAND)?, &quoted(source)))
}

pub(super) fn remove(text: &str, name: &str) -> Result<String> {
    let (document, mut cuts) = (parse(text)?, Vec::new());
    match document.get("plugins") {
        Some(Item::Value(Value::InlineTable(plugins))) => cuts.push(inline_entry(text, plugins, name)?),
        Some(plugins) => plugins.get(name).iter().for_each(|item| lines_of(text, item, &mut cuts)),
        None => {}
    }
    cuts.sort_by_key(|cut| cut.start);
    let (mut kept, mut at) = (String::new(), 0);
    for cut in cuts {
        kept += &text[at..cut.start.max(at)];
        at = cut.end.max(at);
    }
    let kept = kept + &text[at..];
    ensure!(names(&kept)?.iter().all(|other| other != name), BY_HAND);
    Ok(kept)
}

const BY_HAND: &str = "the plugin is written in a form that cannot be edited; give it a [plugins.NAME] table";

fn lines_of(text: &str, item: &Item, cuts: &mut Vec<Range<usize>>) {
    match item {
        Item::Table(table) => lines_of_table(text, table, cuts),
        Item::ArrayOfTables(tables) => tables.iter().for_each(|table| lines_of_table(text, table, cuts)),
        value => cuts.extend(value.span().map(|span| whole_lines(text, span))),
    }
}

fn lines_of_table(text: &str, table: &Table, cuts: &mut Vec<Range<usize>>) {
    if let Some(header) = table.span().filter(|_| !table.is_implicit() && !table.is_dotted()) {
        let ends = table.get_values().into_iter().filter_map(|(_, value)| value.span()).map(|span| span.end);
        let lines = whole_lines(text, header.start..ends.max().unwrap_or(header.end));
        cuts.push(start_of_gap(text, lines.start)..lines.end);
    }
    table.iter().for_each(|(_, item)| lines_of(text, item, cuts));
}

/// The blank line that `add` puts before a table is removed with the table. A comment may be about something else, and stays.
fn start_of_gap(text: &str, table: usize) -> usize {
    let above = text[..table].split_inclusive('\n').next_back();
    table - above.filter(|line| line.trim().is_empty()).map_or(0, str::len)
}

fn whole_lines(text: &str, span: Range<usize>) -> Range<usize> {
    let first = text.len() - text.trim_start_matches('\u{feff}').len();
    let start = text[..span.start].rfind('\n').map_or(first, |at| at + 1);
    start..text[span.end..].find('\n').map_or(text.len(), |at| span.end + at + 1)
}

fn inline_entry(text: &str, plugins: &InlineTable, name: &str) -> Result<Range<usize>> {
    let (key, item) = plugins.get_key_value(name).context(BY_HAND)?;
    let end = item.span().context(BY_HAND)?.end;
    let after = text[end..].trim_start().strip_prefix(',');
    Ok(key.span().context(BY_HAND)?.start..after.map_or(end, |after| text.len() - after.len()))
}

fn parse(text: &str) -> Result<Document<&str>> {
    // `toml_edit`'s own message quotes the line, which may hold a secret.
    Document::parse(text).map_err(|error| {
        let line =
            text.bytes().take(error.span().unwrap_or_default().start).filter(|byte| *byte == b'\n').count();
        anyhow!("line {} of the config is not valid TOML: {}", line + 1, error.message())
    })
}

fn splice(text: &str, range: Range<usize>, new: &str) -> String {
    [&text[..range.start], new, &text[range.end..]].concat()
}
