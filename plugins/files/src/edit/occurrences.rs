//! Checks that `old_str` picks out what the model meant, and says how to fix it if not.

use std::iter;

use toolcell_sdk::{Error, Result, escapes};

use super::document::{Document, line_at};

const LISTED_MATCHES: usize = 20;

/// How many times `old` will be replaced.
pub(super) fn count(document: &Document, old: &str, replace_all: bool) -> Result<usize> {
    let text = document.text();
    // Overlapping matches are ambiguous too, so each search starts one character after the last.
    let starts = iter::successors(text.find(old), |&last| {
        let from = text.ceil_char_boundary(last + 1);
        text[from..].find(old).map(|start| from + start)
    });
    let starts: Vec<_> = starts.take(LISTED_MATCHES + 1).collect();
    match starts.len() {
        0 => Err(missing(document, old)),
        1 => Ok(1),
        _ if replace_all => Ok(text.matches(old).count()),
        _ => Err(ambiguous(text, &starts)),
    }
}

fn missing(document: &Document, old: &str) -> Error {
    let mut message = format!("old_str is not in the file. {}", advice(document.text(), old));
    if let Some(line) = document.first_escaped_line() {
        message += &format!(" The file needs escapes, first in line {line}: {}", escapes::NOTE);
    }
    Error::invalid_input(message)
}

fn ambiguous(text: &str, starts: &[usize]) -> Error {
    let (mut line, mut from, mut lines) = (1, 0, Vec::new());
    for &start in starts.iter().take(LISTED_MATCHES) {
        line += line_at(&text[from..], start - from) - 1;
        from = start;
        lines.push(line.to_string());
    }
    let more = if starts.len() > LISTED_MATCHES { " and more" } else { "" };
    Error::invalid_input(format!(
        "old_str occurs more than once, at lines {}{more}. Add surrounding lines to make it unique, or \
         set replace_all.",
        lines.join(", ")
    ))
}

/// Points at the nearest thing to `old`. Most misses are whitespace, or one misremembered line.
fn advice(text: &str, old: &str) -> String {
    let dense = |text: &str| text.bytes().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>();
    let wanted = dense(old);
    let loose_match = memchr::memmem::find(&dense(text), &wanted).filter(|_| !wanted.is_empty());
    let mut visible = text.bytes().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
    if let Some((start, _)) = loose_match.and_then(|index| visible.nth(index)) {
        let line = line_at(text, start);
        return format!(
            "Line {line} starts the same text with other whitespace. View it and copy it exactly."
        );
    }
    let first_line = old.lines().map(str::trim).find(|line| !line.is_empty());
    match first_line.and_then(|line| text.find(line)) {
        Some(start) => format!(
            "Its first line is at line {}, but what follows differs. View from there and copy it exactly.",
            line_at(text, start)
        ),
        None => "View the file again and copy the text exactly, without line numbers, or find it with the \
                 search tool."
            .to_owned(),
    }
}
