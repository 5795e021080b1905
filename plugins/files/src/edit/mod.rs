//! The tools that change files.

mod document;
mod occurrences;
mod save;

use std::io::ErrorKind;
use std::iter;

use toolcell_sdk::{Error, Result, tool};

use self::document::{Document, with_lf};
use crate::failure::{explain, require_regular};
use crate::page::counted;
use crate::paths;

/// Writes a whole file, exactly as given, and makes any missing parent directories. A file that exists
/// is overwritten, so view it first. Use it for new files and full rewrites. To change part of a file,
/// use the replace or insert tool instead.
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
    let verb = match path.metadata() {
        Ok(metadata) => {
            require_regular(&metadata, &path)?;
            save::overwrite(&path, file_text.as_bytes())?;
            "Overwrote"
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            save::create(&path, file_text.as_bytes())?;
            "Created"
        }
        Err(error) => return Err(explain(&error, &path)),
    };
    Ok(format!("{verb} {} ({}).", path.display(), counted(file_text.lines().count(), "line")))
}

/// Replaces exact text in a UTF-8 file, and shows the lines around the change. `old_str` must occur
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
    let document = Document::open(paths::for_writing(&path)?)?;
    let (old, new) = (with_lf(&old_str), with_lf(&new_str.unwrap_or_default()));
    let count = occurrences::count(document.text(), &old, replace_all.unwrap_or(false))?;
    let starts = document.text().match_indices(&old).map(|(start, _)| start);
    let snippet = document.splice(starts, old.len(), &new)?;
    let shown = if count == 1 { "It now reads" } else { "The first now reads" };
    Ok(format!(
        "Replaced {} in {}. {shown}:\n{snippet}",
        counted(count, "occurrence"),
        document.path().display()
    ))
}

/// Inserts whole lines into a UTF-8 file after a given line, and shows the lines around them. The file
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
    let (text, name) = (document.text(), document.path().display());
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
    let given = with_lf(&insert_text);
    let lines = given.strip_suffix('\n').unwrap_or(&given);
    let addition = if text.is_empty() && !given.is_empty() {
        given.clone()
    } else if offset > 0 && !text[..offset].ends_with('\n') {
        format!("\n{lines}\n")
    } else {
        format!("{lines}\n")
    };
    let snippet = document.splice(iter::once(offset), 0, &addition)?;
    let count = counted(lines.split('\n').count(), "line");
    Ok(format!("Inserted {count} in {name}. It now reads:\n{snippet}"))
}
