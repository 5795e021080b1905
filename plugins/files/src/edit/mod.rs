//! The tools that change files.

mod document;
mod occurrences;

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::iter;
use std::path::Path;

use toolcell_sdk::fs::{Changes, Expected};
use toolcell_sdk::{Error, Result, escapes, tool};

use self::document::Document;
use crate::failure::{explain, require_regular};
use crate::page::counted;
use crate::paths;
use crate::sniff::{BOM, Format, HEAD_BYTES, sniff};

/// How often an edit is tried, since another process may write a file between its read and the commit.
const MAX_ATTEMPTS: usize = 5;

/// Writes a whole file, exactly as given but for a view's escapes such as ‹U+001B›, and makes any missing
/// parent directories. A file that exists is overwritten, so view it first. Use it for new files and
/// full rewrites. To change part of a file, use the replace or insert tool instead.
#[tool(
    exclusive,
    answers = "text_editor.create",
    example = r##"{"path": "notes/plan.md", "file_text": "# Plan\n"}"##
)]
pub(crate) fn create(
    /// The file: absolute, or relative to a granted directory.
    path: String,
    /// Everything that the file will hold.
    file_text: String,
) -> Result<String> {
    if path.ends_with('/') {
        return Err(Error::invalid_input(
            "The path ends in `/`. Add a file name; its directories are made too.",
        ));
    }
    let path = paths::for_writing(&path)?;
    let content = escapes::read(&file_text);
    let (verb, expected, lost) = match path.metadata() {
        Ok(metadata) => {
            require_regular(&metadata, &path)?;
            ("Overwrote", Expected::Anything, unseen_differences(&path, &content))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => ("Created", Expected::Absent, Vec::new()),
        Err(error) => return Err(explain(&error, &path)),
    };
    Changes::new().write(&path, content, expected).commit()?;
    let mut report =
        format!("{verb} {} ({}).", paths::shown(&path), counted(file_text.lines().count(), "line"));
    if escapes::any_in(&file_text) {
        report += " Each escape was written as the character or byte that it stands for.";
    }
    if !lost.is_empty() {
        report += &format!(" Unlike the old file, it has no {}.", lost.join(" and no "));
    }
    Ok(report)
}

/// What the file has that a view does not show, and that `content` lacks.
fn unseen_differences(path: &Path, content: &[u8]) -> Vec<&'static str> {
    let mut head = Vec::new();
    // A file that cannot be read can still be overwritten.
    _ = File::open(path).and_then(|file| file.take(HEAD_BYTES as u64).read_to_end(&mut head));
    let lacks = |has: fn(&[u8]) -> bool| has(&head) && !has(content);
    let differences = [
        (lacks(|bytes| sniff(bytes) == Format::Utf16), "UTF-16 encoding (it is UTF-8)"),
        (lacks(|bytes| bytes.starts_with(BOM.as_bytes())), "byte order mark (‹U+FEFF› at its start)"),
        (
            lacks(|bytes| memchr::memmem::find(bytes, b"\r\n").is_some()),
            "CRLF line endings (‹U+000D› at the end of each line)",
        ),
    ];
    differences.into_iter().filter_map(|(is_lost, what)| is_lost.then_some(what)).collect()
}

/// Replaces exact text in a text file, and shows the lines around the change. `old_str` must occur
/// exactly once unless `replace_all` is set. The file keeps its line endings and its final newline, or
/// lack of one. Use it for most edits, after viewing the file. It takes no regular expressions; to
/// rewrite a whole file, use the create tool instead.
#[tool(
    exclusive,
    answers = "text_editor.str_replace",
    example = r#"{"path": "config.toml", "old_str": "retries = 3", "new_str": "retries = 5"}"#
)]
pub(crate) fn replace(
    /// The file: absolute, or relative to a granted directory.
    path: String,
    /// The text to replace, with its exact whitespace and without the view tool's line numbers.
    old_str: String,
    /// What takes its place. Default: nothing, which deletes it.
    new_str: Option<String>,
    /// Whether to replace every occurrence. Default: false.
    replace_all: Option<bool>,
) -> Result<String> {
    if old_str.is_empty() {
        return Err(Error::invalid_input(
            "old_str is empty. Give the text to replace, or add text with the insert tool.",
        ));
    }
    let (path, new_str, mut attempts) = (paths::for_writing(&path)?, new_str.unwrap_or_default(), 1);
    loop {
        let document = Document::open(path.clone())?;
        let (old, new) = (document.read_input(&old_str)?, document.read_input(&new_str)?);
        let count = occurrences::count(&document, &old, replace_all.unwrap_or(false))?;
        let starts = document.text().match_indices(&old).map(|(start, _)| start);
        let (edited, snippet) = document.splice(starts, old.len(), &new)?;
        match document.save(&edited) {
            Err(failure) if failure.is_conflict() && attempts < MAX_ATTEMPTS => attempts += 1,
            Err(failure) => return Err(failure.into()),
            Ok(()) => {
                let shown = if count == 1 { "It now reads" } else { "The first now reads" };
                let count = counted(count, "occurrence");
                return Ok(format!("Replaced {count} in {}. {shown}:\n{snippet}", document.name()));
            }
        }
    }
}

/// Inserts whole lines into a text file after a given line, and shows the lines around them. The file
/// keeps its line endings and its final newline, or lack of one. Use it to add text at a line number
/// that you have just seen; earlier edits move the numbers. To change text, use the replace tool instead.
#[tool(
    exclusive,
    answers = "text_editor.insert",
    example = r#"{"path": "main.py", "insert_line": 0, "insert_text": "import os\n"}"#
)]
pub(crate) fn insert(
    /// The file: absolute, or relative to a granted directory.
    path: String,
    /// The line after which the text goes. 0 is the start of the file.
    insert_line: u32,
    /// The lines to insert. The last needs no newline.
    insert_text: String,
) -> Result<String> {
    let document = Document::open(paths::for_writing(&path)?)?;
    let (text, name) = (document.text(), document.name());
    let line_ends = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some(*end)
    });
    let Some(offset) = iter::once(0).chain(line_ends).nth(insert_line as usize) else {
        let last = text.lines().count();
        return Err(Error::invalid_input(format!(
            "{name} has {}. Give an insert_line from 0 (the start) to {last} (the end).",
            counted(last, "line")
        )));
    };
    let given = document.read_input(&insert_text)?;
    let lines = given.strip_suffix('\n').unwrap_or(&given);
    let addition = if text.is_empty() && !given.is_empty() {
        given.clone()
    } else if offset > 0 && !text[..offset].ends_with('\n') {
        format!("\n{lines}\n")
    } else {
        format!("{lines}\n")
    };
    let (edited, snippet) = document.splice(iter::once(offset), 0, &addition)?;
    // An insert is not retried: after another writer's change, the line number may mean another place.
    document.save(&edited)?;
    let count = counted(lines.split('\n').count(), "line");
    Ok(format!("Inserted {count} in {name}. It now reads:\n{snippet}"))
}
