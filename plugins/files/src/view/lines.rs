//! Shows a range of lines from a file of any size, holding one buffer of it at a time.

use std::io::{BufRead, Read};
use std::ops::RangeInclusive;
use std::path::Path;

use toolcell_sdk::{Error, Result};

use crate::budget::Budget;
use crate::failure::At;
use crate::page::{Page, char_start, counted, excerpt, numbered, without_ending};

const LINE_BYTES: usize = 2000;
/// For a line that was asked for alone. It fits a page even if each byte becomes a U+FFFD.
const LONE_LINE_BYTES: usize = 20_000;
const FUEL_PER_SKIPPED_BYTE: u64 = 20;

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

pub(super) fn show(
    reader: &mut dyn BufRead,
    path: &Path,
    range: RangeInclusive<usize>,
    max_characters: usize,
    budget: Budget,
) -> Result<String> {
    let (first, last) = (*range.start(), *range.end());
    let width = if first == last { LONE_LINE_BYTES } else { LINE_BYTES };
    let mut lines = Lines { reader, path, budget };
    let out_of_reach = "lies further into the file than one call can read. Ask for the file to be split.";
    let Some(skipped) = lines.skip(first - 1)? else {
        return Err(Error::new(format!("Line {first} {out_of_reach}")));
    };

    let mut page = Page::for_reading();
    let (mut any_cut, mut any_invalid) = (false, false);
    let mut room = max_characters;
    for number in range {
        // Room for a CRLF, so that a line of exactly `width` bytes is whole.
        let Some(raw) = lines.read_start(width + 2)? else { break };
        let line = without_ending(&raw);
        let text = String::from_utf8_lossy(&line[..char_start(line, line.len().min(width))]);
        let length = text.chars().count();
        if number == first && length > room {
            // Whole lines are easier to go on from, but the first must show something.
            _ = page.push(&numbered(number, &(text.chars().take(room).collect::<String>() + "…[cut]")));
            page.note(&format!(
                "A view shows at most {max_characters} characters. Any further lines start at {}.",
                number + 1
            ));
            break;
        }
        if length.max(1) > room || page.push(&numbered(number, &excerpt(line, 0, width))).is_err() {
            let last = if last == usize::MAX { -1 } else { last as i64 };
            page.note(&format!("The result is full. Continue with view_range [{number}, {last}]."));
            break;
        }
        room = room.saturating_sub(length + 1);
        any_cut |= line.len() > width;
        any_invalid |= str::from_utf8(&line[..char_start(line, line.len().min(width))]).is_err();
        if number < last && !raw.ends_with(b"\n") && lines.skip(1)?.is_none() {
            page.note(&format!("The end of line {number} {out_of_reach}"));
            break;
        }
    }

    if page.is_empty() && first > 1 {
        return Err(Error::invalid_input(format!(
            "{} has {}, so there is no line {first}. Start view_range earlier.",
            path.display(),
            counted(skipped, "line")
        )));
    }
    if page.is_empty() {
        page.note("The file is empty.");
    }
    if any_cut {
        let alone = if first == last { "" } else { "A view_range of one line shows more of it. " };
        page.note(&format!(
            "Long lines were cut at {width} bytes. {alone}The search tool shows the part around a match."
        ));
    }
    if any_invalid {
        page.note("The file is not UTF-8: invalid bytes are shown as \u{fffd}, and it cannot be edited.");
    }
    Ok(page.finish())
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
