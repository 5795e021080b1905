//! The commands that change part of a note.

use std::iter;

use toolcell_sdk::{Error, Result, escapes, kv};

use crate::notes::{self, Notes};
use crate::path::NotePath;
use crate::view::{counted, lines, numbered, uses_crlf};

const CONTEXT_LINES: usize = 2;
const SHOWN_BYTES: usize = 200;
const LISTED_MATCHES: usize = 10;

pub(crate) struct Edited {
    text: String,
    /// The number of the first line that changed.
    line: usize,
}

pub(crate) fn apply(path: &NotePath, edit: impl Fn(&str) -> Result<Edited>) -> Result<String> {
    let Edited { text, line } = kv::transaction(|store| {
        let number = Notes::load_in(store)?.number_of(path)?;
        let edited = edit(&notes::read_in(store, number, path)?)?;
        notes::write_in(store, number, &edited.text).map(|()| edited)
    })
    .map_err(notes::with_advice)?;
    let around = lines(&text).zip(1..=line + CONTEXT_LINES).skip(line.saturating_sub(CONTEXT_LINES + 1));
    let shown: String = around.map(|(line, number)| numbered(number, line, SHOWN_BYTES).0).collect();
    Ok(format!("Edited {path} at line {line}.{shown}"))
}

pub(crate) fn replace(text: &str, old: &str, new: &str) -> Result<Edited> {
    if old.is_empty() {
        return Err(Error::invalid_input("old_str is empty. Give the text to replace, or use insert."));
    }
    // A view hides the CRs, so the model cannot copy them.
    let with_crlf = |given: &str| given.replace("\r\n", "\n").replace('\n', "\r\n");
    let (old, new) =
        if uses_crlf(text) { (with_crlf(old), with_crlf(new)) } else { (old.to_owned(), new.to_owned()) };
    let (old, new) = (escapes::read_text(&old)?, escapes::read_text(&new)?);
    // Overlapping matches are ambiguous too, so each search starts one character after the last.
    let starts = iter::successors(text.find(&*old), |&last| {
        let from = text.ceil_char_boundary(last + 1);
        text[from..].find(&*old).map(|start| from + start)
    });
    let line_at = |start: usize| text[..start].matches('\n').count() + 1;
    match starts.take(LISTED_MATCHES).collect::<Vec<_>>()[..] {
        [] => Err(Error::invalid_input(
            "old_str is not in the file. View it, and copy the text exactly, with any escapes and without \
             line numbers.",
        )),
        [start] => Ok(Edited { text: text.replacen(&*old, &new, 1), line: line_at(start) }),
        ref starts => Err(Error::invalid_input(format!(
            "old_str occurs more than once, including at lines {}. Add surrounding text to make it unique.",
            starts.iter().map(|&start| line_at(start).to_string()).collect::<Vec<_>>().join(", ")
        ))),
    }
}

pub(crate) fn insert(text: &str, after: usize, new: &str) -> Result<Edited> {
    let count = text.lines().count();
    if after > count {
        return Err(Error::invalid_input(format!(
            "The file has {}. Give an insert_line from 0 (the start) to {count} (the end).",
            counted(count, "line")
        )));
    }
    let (head, tail) = text.split_at(text.split_inclusive('\n').take(after).map(str::len).sum());
    let ending = if uses_crlf(text) { "\r\n" } else { "\n" };
    let gap = if head.is_empty() || head.ends_with('\n') { "" } else { ending };
    let new = new.lines().collect::<Vec<_>>().join(ending);
    Ok(Edited { text: [head, gap, &escapes::read_text(&new)?, ending, tail].concat(), line: after + 1 })
}
