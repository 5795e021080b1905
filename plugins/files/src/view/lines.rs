//! Shows a range of lines from a file of any size, holding one buffer of it at a time.

use std::io::{BufRead, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use toolcell_sdk::{Error, Result, escapes};

use crate::budget::Budget;
use crate::failure::At;
use crate::page::{Page, char_start, counted, numbered, without_ending};
use crate::paths::shown;

const LINE_BYTES: usize = 2000;
/// The most that is shown of a line when it is the only one asked for.
const LONE_LINE_BYTES: usize = 20_000;
/// The longest that a line may be once it is escaped, so that it fits a page.
const SHOWN_LINE_BYTES: usize = 60_000;
const FUEL_PER_SKIPPED_BYTE: u64 = 20;

const OUT_OF_REACH: &str = "lies further into the file than one call can read. Ask for the file to be split.";

pub(super) fn range(view_range: Option<[i64; 2]>) -> Result<RangeInclusive<usize>> {
    let line = |number: i64| usize::try_from(number).unwrap_or(usize::MAX);
    match view_range.unwrap_or([1, -1]) {
        [first, last] if first >= 1 && (last == -1 || last >= first) => Ok(line(first)..=line(last)),
        [first, last] => Err(Error::invalid_input(format!(
            "view_range [{first}, {last}] is not a range. Give a first line of 1 or more, and a last line \
             that is no smaller, or -1 for the end."
        ))),
    }
}

pub(super) struct Request {
    pub(super) range: RangeInclusive<usize>,
    /// How many bytes of the first line to leave out.
    pub(super) skip_bytes: usize,
    pub(super) max_characters: usize,
}

pub(super) fn show(
    reader: &mut dyn BufRead,
    path: &Path,
    request: Request,
    budget: Budget,
) -> Result<String> {
    let Request { range, skip_bytes, max_characters } = request;
    let (first, last) = (*range.start(), *range.end());
    let width = if first == last { LONE_LINE_BYTES } else { LINE_BYTES };
    let mut lines = Lines { reader, path, budget };
    let Some(skipped) = lines.skip(first - 1)? else {
        return Err(Error::new(format!("Line {first} {OUT_OF_REACH}")));
    };
    lines.skip_within(first, skip_bytes)?;

    let mut page = Page::for_reading();
    let (mut first_cut, mut room) = (None, max_characters);
    for number in range {
        // Two more bytes leave room for a CRLF, so that a line of exactly `width` bytes is read whole.
        let Some(raw) = lines.read_start(width + 2)? else { break };
        let line = without_ending(&raw);
        // Only the first line is cut to fit the page. A later one that does not fit starts the next page.
        let (start, most) = if number == first { (skip_bytes, room) } else { (0, usize::MAX) };
        let part = part_that_fits(line, width, most);
        let (length, is_cut) = (character_lengths(part).count(), part.len() < line.len());
        let (before, after) = (if start > 0 { "[cut]…" } else { "" }, if is_cut { "…[cut]" } else { "" });
        let text = numbered(number, &[before, &escapes::show(part), after].concat());
        if length.max(1) > room || page.push(&text).is_err() {
            let last = if last == usize::MAX { -1 } else { last as i64 };
            page.note(&format!("The result is full. Continue with view_range [{number}, {last}]."));
            break;
        }
        room = room.saturating_sub(length + 1);
        first_cut = first_cut.or(is_cut.then_some((number, start + part.len())));
        if number < last && !raw.ends_with(b"\n") && lines.skip(1)?.is_none() {
            page.note(&format!("The end of line {number} {OUT_OF_REACH}"));
            break;
        }
    }

    if page.is_empty() && first > 1 {
        return Err(Error::invalid_input(format!(
            "{} has {}, so there is no line {first}. Start view_range earlier.",
            shown(path),
            counted(skipped, "line")
        )));
    }
    if page.is_empty() {
        page.note("The file is empty.");
    }
    if let Some((number, bytes)) = first_cut {
        page.note(&format!(
            "Long lines were cut. To read on in line {number}, give view_range [{number}, {number}] and \
             skip_bytes {bytes}. The search tool shows the part around a match."
        ));
    }
    Ok(page.finish())
}

/// The start of `line`, within `width` bytes and `characters`.
fn part_that_fits(line: &[u8], width: usize, characters: usize) -> &[u8] {
    let mut part = &line[..char_start(line, line.len().min(width))];
    while escapes::show(part).len() > SHOWN_LINE_BYTES {
        part = &part[..char_start(part, part.len() / 2)];
    }
    &part[..character_lengths(part).take(characters).sum()]
}

/// The length in bytes of each character. A byte that is not UTF-8 counts as one character.
fn character_lengths(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes
        .utf8_chunks()
        .flat_map(|chunk| chunk.valid().chars().map(char::len_utf8).chain(chunk.invalid().iter().map(|_| 1)))
}

struct Lines<'a> {
    reader: &'a mut dyn BufRead,
    path: &'a Path,
    budget: Budget,
}

impl Lines<'_> {
    /// The next line with its ending, or the first `limit` bytes of it.
    fn read_start(&mut self, limit: usize) -> Result<Option<Vec<u8>>> {
        let mut line = Vec::new();
        (&mut self.reader).take(limit as u64).read_until(b'\n', &mut line).at(self.path)?;
        Ok((!line.is_empty()).then_some(line))
    }

    /// Passes the first `count` bytes of the next line, whose number is `number`.
    fn skip_within(&mut self, number: usize, count: usize) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        if self.budget.spend(count, FUEL_PER_SKIPPED_BYTE).is_err() {
            return Err(Error::new(format!("Byte {count} of line {number} {OUT_OF_REACH}")));
        }
        let mut left = count;
        loop {
            let buffer = self.reader.fill_buf().at(self.path)?;
            // The line must also have a byte after those that are passed.
            if buffer.is_empty() || buffer[..buffer.len().min(left + 1)].contains(&b'\n') {
                return Err(Error::invalid_input(format!(
                    "Line {number} has no more than {count} bytes. Give a smaller skip_bytes, or leave it out."
                )));
            }
            let (used, is_done) = (buffer.len().min(left), buffer.len() > left);
            self.reader.consume(used);
            left -= used;
            if is_done {
                return Ok(());
            }
        }
    }

    /// Passes up to `count` lines and says how many there were, or `None` if the budget ran out.
    fn skip(&mut self, count: usize) -> Result<Option<usize>> {
        let (mut skipped, mut inside_line) = (0, false);
        while skipped < count {
            let buffer = self.reader.fill_buf().at(self.path)?;
            if buffer.is_empty() {
                return Ok(Some(skipped + usize::from(inside_line)));
            }
            if self.budget.spend(buffer.len(), FUEL_PER_SKIPPED_BYTE).is_err() {
                return Ok(None);
            }
            inside_line = !buffer.ends_with(b"\n");
            let wanted = count - skipped;
            let found = memchr::memchr_iter(b'\n', buffer).count().min(wanted);
            let end = (found == wanted).then(|| memchr::memchr_iter(b'\n', buffer).nth(wanted - 1));
            let used = end.flatten().map_or(buffer.len(), |newline| newline + 1);
            self.reader.consume(used);
            skipped += found;
        }
        Ok(Some(skipped))
    }
}
