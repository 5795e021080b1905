//! Streams files through a window, and prints their matches with context.

use std::io::{self, Read};
use std::mem;
use std::path::Path;

use memchr::{memchr, memchr_iter, memrchr, memrchr_iter};

use super::matcher::{Hit, Matcher};
use crate::budget::{Budget, Stop};
use crate::encoding::read_utf16;
use crate::gaps::{Gap, Gaps};
use crate::page::{Page, char_start, excerpt, without_ending};
use crate::paths::shown;
use crate::sniff::{BOM, Format, HEAD_BYTES, sniff};

/// A line longer than this is searched in pieces.
const WINDOW_BYTES: usize = 1024 * 1024;
const LINE_BYTES: usize = 400;

/// This includes the check that the text is UTF-8.
const FUEL_PER_SEARCHED_BYTE: u64 = 28;
const FUEL_PER_DECODED_BYTE: u64 = 120;
const FUEL_PER_COUNTED_BYTE: u64 = 20;
const FUEL_PER_SNIFFED_BYTE: u64 = 5;

pub(super) enum ScanError {
    NotText,
    Io(io::Error),
    Stopped(Stop),
}

impl From<Stop> for ScanError {
    fn from(stop: Stop) -> Self {
        Self::Stopped(stop)
    }
}

pub(super) struct Scanner {
    matcher: Matcher,
    context: usize,
    window: Vec<u8>,
    page: Page,
    any_cut: bool,
}

impl Scanner {
    pub(super) fn new(matcher: Matcher, context: usize) -> Self {
        Self { matcher, context, window: vec![0; WINDOW_BYTES], page: Page::for_findings(), any_cut: false }
    }

    pub(super) fn any_cut(&self) -> bool {
        self.any_cut
    }

    pub(super) fn into_page(self) -> Page {
        self.page
    }

    pub(super) fn scan(
        &mut self,
        file: &mut dyn Read,
        path: &Path,
        budget: &mut Budget,
        gaps: &mut Gaps,
    ) -> Result<(), ScanError> {
        // One read is enough to turn down a binary, and holds the whole of most source files.
        let mut filled = file.read(&mut self.window[..16 * HEAD_BYTES]).map_err(ScanError::Io)?;
        budget.spend(filled.min(HEAD_BYTES), FUEL_PER_SNIFFED_BYTE)?;
        let head = &self.window[..filled];
        match sniff(head) {
            Format::Text => {
                if head.starts_with(BOM.as_bytes()) {
                    self.window.copy_within(BOM.len()..filled, 0);
                    filled -= BOM.len();
                }
                self.scan_text(file, filled, path, budget, gaps)
            }
            Format::Utf16 => {
                let mut file = head.chain(file).take(u64::MAX);
                let text = read_utf16(&mut file).map_err(ScanError::Io)?;
                budget.spend((u64::MAX - file.limit()) as usize, FUEL_PER_DECODED_BYTE)?;
                self.scan_text(&mut text.ok_or(ScanError::NotText)?.as_bytes(), 0, path, budget, gaps)
            }
            _ => Err(ScanError::NotText),
        }
    }

    /// Scans a text file, whose first `filled` bytes are already in the window.
    fn scan_text(
        &mut self,
        file: &mut dyn Read,
        mut filled: usize,
        path: &Path,
        budget: &mut Budget,
        gaps: &mut Gaps,
    ) -> Result<(), ScanError> {
        let Self { matcher, context, window, page, any_cut } = self;
        let mut printer =
            Printer { page, any_cut, path, context: *context, offset: 0, number: 1, printed: 0, owed: 0 };
        let (mut is_utf8, mut has_whole_lines) = (true, true);
        loop {
            filled += fill(file, &mut window[filled..]).map_err(ScanError::Io)?;
            let at_end = filled < window.len();
            let end = match memrchr(b'\n', &window[printer.offset..filled]) {
                _ if at_end => filled,
                Some(newline) => printer.offset + newline + 1,
                // The context lines are dropped first, so that a line is split only if it fills the whole
                // window.
                None if printer.offset > 0 => printer.offset,
                None => {
                    if mem::take(&mut has_whole_lines) {
                        gaps.record(Gap::LongLine, path);
                    }
                    char_start(window, filled - 1)
                }
            };
            let (text, is_stalled) = (&window[..end], end == printer.offset);

            if is_utf8 && simdutf8::basic::from_utf8(text).is_err() {
                is_utf8 = false;
                gaps.record(Gap::NotUtf8, path);
            }
            budget.spend(text.len() - printer.offset, FUEL_PER_SEARCHED_BYTE)?;
            while let Some(hit) = matcher.next(text, printer.offset, budget)? {
                printer.advance(text, hit.line.start, budget)?;
                printer.print_hit(text, &hit)?;
            }
            if at_end {
                return Ok(printer.print_owed(text)?);
            }
            printer.advance(text, text.len(), budget)?;

            // The last lines stay, as context for a match at the start of the next window.
            let keep_from =
                Some(lines_back(text, *context)).filter(|&start| start > WINDOW_BYTES / 2 && !is_stalled);
            let keep_from = keep_from.unwrap_or(text.len());
            window.copy_within(keep_from..filled, 0);
            filled -= keep_from;
            printer.offset -= keep_from;
        }
    }
}

/// Prints one file's lines in order, each at most once.
struct Printer<'a> {
    page: &'a mut Page,
    any_cut: &'a mut bool,
    path: &'a Path,
    context: usize,
    /// Where in the window the next line starts, and its number.
    offset: usize,
    number: usize,
    /// The number of the last line printed, or 0.
    printed: usize,
    /// Lines of context still due after the last match.
    owed: usize,
}

impl Printer<'_> {
    /// Moves on to `offset`. Lines are counted only here, so a small file with no match is never counted.
    fn advance(&mut self, text: &[u8], offset: usize, budget: &mut Budget) -> Result<(), Stop> {
        self.print_owed(&text[..offset])?;
        budget.spend(offset - self.offset, FUEL_PER_COUNTED_BYTE)?;
        self.number += memchr_iter(b'\n', &text[self.offset..offset]).count();
        self.offset = offset;
        Ok(())
    }

    fn print_owed(&mut self, text: &[u8]) -> Result<(), Stop> {
        while self.owed > 0 && self.offset < text.len() {
            self.print_next(text, '-', 0)?;
            self.owed -= 1;
        }
        Ok(())
    }

    fn print_hit(&mut self, text: &[u8], hit: &Hit) -> Result<(), Stop> {
        let unprinted = self.number.saturating_sub(self.printed + 1);
        self.offset = lines_back(&text[..hit.line.start], self.context.min(unprinted));
        self.number -= memchr_iter(b'\n', &text[self.offset..hit.line.start]).count();
        if self.printed == 0 {
            let gap = if self.page.is_empty() { "" } else { "\n" };
            self.page.push(&format!("{gap}{}", shown(self.path)))?;
        } else if self.context > 0 && self.number > self.printed + 1 {
            self.page.push("--")?;
        }
        while self.offset < hit.line.start {
            self.print_next(text, '-', 0)?;
        }
        self.owed = self.context;
        self.print_next(text, ':', hit.column)
    }

    fn print_next(&mut self, text: &[u8], mark: char, focus: usize) -> Result<(), Stop> {
        let rest = &text[self.offset..];
        let line = &rest[..memchr(b'\n', rest).map_or(rest.len(), |newline| newline + 1)];
        self.page.push(&format!(
            "{}{mark}{}",
            self.number,
            excerpt(without_ending(line), focus, LINE_BYTES)
        ))?;
        *self.any_cut |= without_ending(line).len() > LINE_BYTES;
        self.printed = self.number;
        self.offset += line.len();
        self.number += usize::from(line.ends_with(b"\n"));
        Ok(())
    }
}

/// Where the last `count` lines of `text` start.
fn lines_back(text: &[u8], count: usize) -> usize {
    if count == 0 {
        return text.len();
    }
    memrchr_iter(b'\n', text).nth(count).map_or(0, |newline| newline + 1)
}

/// Reads until `buffer` is full or the file ends, and says how much came.
fn fill(file: &mut dyn Read, buffer: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read(&mut buffer[filled..])? {
            0 => break,
            count => filled += count,
        }
    }
    Ok(filled)
}
