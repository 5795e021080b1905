//! A text file as the model sees it, with no BOM and only LF, and the way back to its bytes.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use toolcell_sdk::fs::{Changes, CommitError, Expected};
use toolcell_sdk::{Error, Result, escapes};

use crate::encoding::{Encoding, by_byte};
use crate::failure::{At, require_regular};
use crate::page::{Page, excerpt, numbered};
use crate::paths::shown;
use crate::sniff::{Format, sniff};

/// An edit holds several copies of the file and passes over it several times.
const MAX_BYTES: usize = 6 * 1024 * 1024;

const SNIPPET_CONTEXT: usize = 3;
const SNIPPET_LINES: usize = 30;
const SNIPPET_LINE_BYTES: usize = 200;

pub(super) struct Document {
    path: PathBuf,
    encoding: Encoding,
    /// The file after its BOM. What an edit does not touch is copied from here, so mixed endings survive.
    body: String,
    text: String,
}

impl Document {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let metadata = path.metadata().at(&path)?;
        require_regular(&metadata, &path)?;
        let refuse = |cause: &str, advice: &str| {
            Error::new(format!("{} {cause}, so it cannot be edited. {advice}", shown(&path)))
        };
        if metadata.len() > MAX_BYTES as u64 {
            return Err(refuse(&format!("is over {MAX_BYTES} bytes"), "Ask for it to be split."));
        }
        let bytes = fs::read(&path).at(&path)?;
        if !matches!(sniff(&bytes), Format::Text | Format::Utf16) {
            return Err(refuse("is binary", "Edit the source that it was made from."));
        }
        let convert = "Ask for it to be converted to UTF-8, or overwrite it with the create tool.";
        let (encoding, body) =
            Encoding::decode(bytes).ok_or_else(|| refuse("is not valid UTF-16", convert))?;
        Ok(Self { text: with_lf(&body), path, encoding, body })
    }

    pub(super) fn name(&self) -> String {
        shown(&self.path)
    }

    /// What the model wrote, in the form that `text` has.
    pub(super) fn read_input(&self, given: &str) -> Result<String> {
        let given = with_lf(given);
        if !self.encoding.is_unknown() {
            return Ok(escapes::read_text(&given)?.into_owned());
        }
        // A character that the file does not hold as UTF-8 would give it two encodings.
        let bytes = escapes::read(&given);
        let wanted = beyond_ascii(&bytes);
        if !wanted.is_empty()
            && let Some(new) = wanted.difference(&beyond_ascii(&self.encoding.as_viewed(&self.text))).min()
        {
            return Err(Error::invalid_input(format!(
                "{} is not UTF-8, so the bytes for {new:?} in it are not known. Write them as a view shows \
                 them, such as ‹0xE9›, or rewrite the file as UTF-8 with the create tool.",
                self.name()
            )));
        }
        Ok(by_byte(&bytes))
    }

    /// The number of the first line that a view shows with an escape.
    pub(super) fn first_escaped_line(&self) -> Option<usize> {
        let is_escaped = |line| escapes::any_in(&escapes::show(&self.encoding.as_viewed(line)));
        self.text.split('\n').position(|line| !line.is_empty() && is_escaped(line)).map(|index| index + 1)
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Puts `new` in place of the `old_len` bytes of `text` at each of the ascending `starts`, and
    /// gives the new body with the lines around the first change.
    pub(super) fn splice(
        &self,
        starts: impl Iterator<Item = usize>,
        old_len: usize,
        new: &str,
    ) -> Result<(String, String)> {
        let ending = self.usual_ending();
        let mut starts = starts.peekable();
        let first_line = line_at(&self.text, starts.peek().copied().unwrap_or(0));

        let mut edited = String::with_capacity(self.body.len() + new.len());
        let (mut rest, mut passed) = (self.body.as_str(), 0);
        for start in starts {
            edited.push_str(take(&mut rest, start - passed));
            // Where endings are mixed, each new line takes that of the line in its place.
            let mut old_lines = take(&mut rest, old_len).split_inclusive('\n');
            passed = start + old_len;
            for line in new.split_inclusive('\n') {
                let old = old_lines.next().unwrap_or_default();
                let ending = ["\r\n", "\n"].into_iter().find(|it| old.ends_with(it)).unwrap_or(ending);
                edited.extend(line.strip_suffix('\n').map_or([line, ""], |bare| [bare, ending]));
            }
            if edited.len() > 2 * MAX_BYTES {
                let limit = 2 * MAX_BYTES;
                return Err(Error::new(format!(
                    "The file would grow past {limit} bytes. Make a smaller edit."
                )));
            }
        }
        edited.push_str(rest);
        self.keep_final_newline(&mut edited, ending);
        if edited == self.body {
            return Err(Error::invalid_input(
                "This edit would change nothing. Give different text; to change only line endings or the \
                 final newline, rewrite the file with the create tool.",
            ));
        }
        let snippet = snippet(&edited, self.encoding, first_line, new.lines().count());
        Ok((edited, snippet))
    }

    /// Writes `body`, unless the file has changed since it was read.
    pub(super) fn save(&self, body: &str) -> Result<(), CommitError> {
        let read = Expected::Contents(self.encoding.encode(&self.body).into());
        Changes::new().write(&self.path, self.encoding.encode(body), read).commit()
    }

    fn usual_ending(&self) -> &'static str {
        let (crlf, all) = (self.body.len() - self.text.len(), line_at(&self.text, self.text.len()) - 1);
        if 2 * crlf > all { "\r\n" } else { "\n" }
    }

    fn keep_final_newline(&self, edited: &mut String, ending: &str) {
        if self.body.is_empty() || edited.is_empty() {
            return;
        }
        match (self.body.ends_with('\n'), edited.strip_suffix("\r\n").or(edited.strip_suffix('\n'))) {
            (true, None) => edited.push_str(ending),
            (false, Some(bare)) => edited.truncate(bare.len()),
            _ => {}
        }
    }
}

fn beyond_ascii(bytes: &[u8]) -> HashSet<char> {
    bytes.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).filter(|it| !it.is_ascii()).collect()
}

fn with_lf(text: &str) -> String {
    text.replace("\r\n", "\n")
}

/// The number of the line that holds `offset`.
pub(super) fn line_at(text: &str, offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count() + 1
}

/// Takes `length` bytes off the front of `body`, counting each CRLF as one.
fn take<'a>(body: &mut &'a str, length: usize) -> &'a str {
    let mut end = 0;
    for _ in 0..length {
        end += if matches!(body.as_bytes()[end..], [b'\r', b'\n', ..]) { 2 } else { 1 };
    }
    let taken;
    (taken, *body) = body.split_at(end);
    taken
}

fn snippet(text: &str, encoding: Encoding, first_changed: usize, changed_lines: usize) -> String {
    let first = first_changed.saturating_sub(SNIPPET_CONTEXT).max(1);
    let end = first_changed + changed_lines + SNIPPET_CONTEXT;
    let mut page = Page::for_findings();
    for (number, line) in (first..end).zip(text.lines().skip(first - 1)) {
        let line = numbered(number, &excerpt(&encoding.as_viewed(line), 0, SNIPPET_LINE_BYTES));
        if number - first == SNIPPET_LINES || page.push(&line).is_err() {
            page.note(&format!("View from line {number} for the rest."));
            break;
        }
    }
    if text.is_empty() {
        page.note("The file is empty.");
    }
    page.finish()
}
