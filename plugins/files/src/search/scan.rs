//! Streams files through a window, and prints their matches with context.

use std::io::{self, Read};
use std::path::Path;

use memchr::{memchr, memchr_iter, memrchr, memrchr_iter};

use super::matcher::{Hit, Matcher};
use crate::budget::{Budget, Stop};
use crate::page::{Page, excerpt, without_ending};
use crate::sniff::{BOM, Format, HEAD_BYTES, sniff};

/// A line longer than this is searched in pieces.
const WINDOW_BYTES: usize = 1024 * 1024;
const LINE_BYTES: usize = 400;

const FUEL_PER_SEARCHED_BYTE: u64 = 26;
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
}

impl Scanner {
    pub(super) fn new(matcher: Matcher, context: usize) -> Self {
        Self { matcher, context, window: vec![0; WINDOW_BYTES], page: Page::for_findings() }
    }

    pub(super) fn into_page(self) -> Page {
        self.page
    }

    pub(super) fn scan(
        &mut self,
        file: &mut dyn Read,
        path: &Path,
        budget: &mut Budget,
    ) -> Result<(), ScanError> {
        let Self { matcher, context, window, page } = self;
        // One read is enough to turn down a binary, and holds the whole of most source files.
        let mut filled = file.read(&mut window[..16 * HEAD_BYTES]).map_err(ScanError::Io)?;
        budget.spend(filled.min(HEAD_BYTES), FUEL_PER_SNIFFED_BYTE)?;
        if sniff(&window[..filled]) != Format::Text {
            return Err(ScanError::NotText);
        }
        if window[..filled].starts_with(BOM.as_bytes()) {
            window.copy_within(BOM.len()..filled, 0);
            filled -= BOM.len();
        }

        let mut printer =
            Printer { page, path, context: *context, offset: 0, number: 1, printed: 0, owed: 0 };
        loop {
            filled += fill(file, &mut window[filled..]).map_err(ScanError::Io)?;
            let at_end = filled < window.len();
            let whole_lines = || memrchr(b'\n', &window[printer.offset..]).map(|at| printer.offset + at + 1);
            let text = &window[..if at_end { filled } else { whole_lines().unwrap_or(filled) }];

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
            let keep_from = Some(lines_back(text, *context)).filter(|&start| start > WINDOW_BYTES / 2);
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
            self.page.push(&format!("{gap}{}", self.path.display()))?;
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
