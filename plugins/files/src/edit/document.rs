//! A text file as the model sees it, with no BOM and only LF, and the way back to its bytes.

use std::fs;
use std::path::{Path, PathBuf};

use toolcell_sdk::{Error, Result};

use super::save;
use crate::failure::{At, require_regular};
use crate::page::{Page, excerpt, numbered};
use crate::sniff::{BOM, Format, sniff};

/// An edit holds several copies of the file and passes over it several times.
const MAX_BYTES: usize = 6 * 1024 * 1024;

const SNIPPET_CONTEXT: usize = 3;
const SNIPPET_LINES: usize = 30;
const SNIPPET_LINE_BYTES: usize = 200;

pub(super) struct Document {
    path: PathBuf,
    bom: &'static str,
    /// The file after its BOM. What an edit does not touch is copied from here, so mixed endings survive.
    body: String,
    text: String,
}

impl Document {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let metadata = path.metadata().at(&path)?;
        require_regular(&metadata, &path)?;
        let refuse = |cause: &str, advice: &str| {
            Error::new(format!("{} {cause}, so it cannot be edited. {advice}", path.display()))
        };
        if metadata.len() > MAX_BYTES as u64 {
            return Err(refuse(&format!("is over {MAX_BYTES} bytes"), "Ask for it to be split."));
        }
        let bytes = fs::read(&path).at(&path)?;
        let convert = "Ask for it to be converted to UTF-8, or overwrite it with the create tool.";
        let mut body = match sniff(&bytes) {
            Format::Text => String::from_utf8(bytes).map_err(|_| refuse("is not UTF-8", convert))?,
            Format::Utf16 => return Err(refuse("is UTF-16", convert)),
            _ => return Err(refuse("is binary", "Edit the source that it was made from.")),
        };
        let bom = if body.starts_with(BOM) { BOM } else { "" };
        body.drain(..bom.len());
        Ok(Self { text: with_lf(&body), path, bom, body })
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Puts `new` in place of the `old_len` bytes of `text` at each of the ascending `starts`, saves
    /// the file, and returns the lines around the first change.
    pub(super) fn splice(
        &self,
        starts: impl Iterator<Item = usize>,
        old_len: usize,
        new: &str,
    ) -> Result<String> {
        let ending = self.usual_ending();
        let replacement = new.replace('\n', ending);
        let mut starts = starts.peekable();
        let first_line = line_at(&self.text, starts.peek().copied().unwrap_or(0));

        let mut edited = String::with_capacity(self.body.len() + replacement.len());
        let (mut rest, mut passed) = (self.body.as_str(), 0);
        for start in starts {
            edited.push_str(take(&mut rest, start - passed));
            take(&mut rest, old_len);
            passed = start + old_len;
            edited.push_str(&replacement);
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
        // Saving comes last, so that a call that runs out of fuel has changed nothing.
        let snippet = snippet(&edited, first_line, new.lines().count());
        save::overwrite(&self.path, [self.bom, &edited].concat().as_bytes())?;
        Ok(snippet)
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

pub(super) fn with_lf(text: &str) -> String {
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

fn snippet(text: &str, first_changed: usize, changed_lines: usize) -> String {
    let first = first_changed.saturating_sub(SNIPPET_CONTEXT).max(1);
    let end = first_changed + changed_lines + SNIPPET_CONTEXT;
    let mut page = Page::for_findings();
    for (number, line) in (first..end).zip(text.lines().skip(first - 1)) {
        let line = numbered(number, &excerpt(line.as_bytes(), 0, SNIPPET_LINE_BYTES));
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
