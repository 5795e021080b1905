//! Shows a note or a directory.

use std::collections::BTreeMap;

use toolcell_sdk::{Error, Result, escapes};

use crate::notes::{self, Notes};
use crate::path::NotePath;

const PAGE_BYTES: usize = 64 * 1024;
/// The longest that a line may be once it is escaped. It still fits the default output limit.
const LINE_BYTES: usize = 120_000;
const MAX_ENTRIES: usize = 500;

pub(crate) fn view(path: &NotePath, range: Option<[i64; 2]>, skip_bytes: usize) -> Result<String> {
    let notes = Notes::load()?;
    if notes.is_directory(path) {
        listing(&notes, path, range)
    } else {
        page(path, &notes.read(path)?, range, skip_bytes)
    }
}

fn page(path: &NotePath, text: &str, range: Option<[i64; 2]>, skip_bytes: usize) -> Result<String> {
    let ([first, last], count) = (range.unwrap_or([1, -1]), text.lines().count());
    if count == 0 {
        return Ok(format!("{path} is empty."));
    }
    if !(1..=count as i64).contains(&first) || (last != -1 && last < first) {
        return Err(Error::invalid_input(format!(
            "view_range [{first}, {last}] does not fit {path}. Give a first line from 1 to {count}, and a last \
             line that is no smaller, or -1 for the end."
        )));
    }
    let mut page = format!("{path}, {}:", counted(count, "line"));
    let end = usize::try_from(last).unwrap_or(count).min(count);
    for (line, number) in lines(text).zip(1..=end).skip(first as usize - 1) {
        let is_first = number as i64 == first;
        let start = if is_first { line.floor_char_boundary(skip_bytes) } else { 0 };
        if start > 0 && start == line.len() {
            return Err(Error::invalid_input(format!(
                "Line {number} has only {start} bytes. Give a smaller skip_bytes, or leave it out."
            )));
        }
        let (shown, used) = numbered(number, &line[start..], LINE_BYTES);
        if !is_first && page.len() + shown.len() > PAGE_BYTES {
            return Ok(format!("{page}\n[The result is full. Continue with view_range [{number}, {last}].]"));
        }
        page += &shown;
        if start + used < line.len() {
            return Ok(format!(
                "{page}\n[The result is full. Continue with view_range [{number}, {last}] and skip_bytes {}.]",
                start + used
            ));
        }
    }
    Ok(page)
}

enum Entry {
    Note(u64),
    /// A directory, with the number of notes in it at any depth.
    Directory(usize),
}

/// `range` counts entries, and only its start matters.
fn listing(notes: &Notes, path: &NotePath, range: Option<[i64; 2]>) -> Result<String> {
    // A long listing loses its second level first, since cutting it would hide the later top-level entries.
    let (entries, depth) = match entries(notes, path, 2) {
        deep if deep.len() <= MAX_ENTRIES => (deep, "2 levels"),
        _ => (entries(notes, path, 1), "1 level"),
    };
    if entries.is_empty() {
        return Ok(format!("{path} is empty. Create a file in it to remember something."));
    }
    let mut listing = format!("{path}, {depth} deep:");
    let first = range.and_then(|[first, _]| usize::try_from(first).ok());
    let skipped = first.filter(|first| (1..=entries.len()).contains(first)).map_or(0, |first| first - 1);
    let mut next = skipped;
    for (rest, entry) in entries.iter().skip(skipped).take(MAX_ENTRIES) {
        if listing.len() > 3 * PAGE_BYTES {
            break;
        }
        next += 1;
        let size = match entry {
            Entry::Note(number) => counted(notes::text(*number)?.map_or(0, |text| text.len()), "byte"),
            Entry::Directory(count) => counted(*count, "file"),
        };
        listing += &format!("\n{size}\t{path}{}", escapes::show(*rest));
    }
    if next < entries.len() {
        let more = entries.len() - next;
        listing += &format!("\n[And {more} more. Continue with view_range [{}, -1].]", next + 1);
    }
    Ok(listing)
}

fn entries<'a>(notes: &'a Notes, path: &'a NotePath, depth: usize) -> BTreeMap<&'a str, Entry> {
    let mut entries = BTreeMap::new();
    for (rest, number) in notes.under(path) {
        for (slash, _) in rest.match_indices('/').skip(1).take(depth) {
            if let Entry::Directory(count) = entries.entry(&rest[..=slash]).or_insert(Entry::Directory(0)) {
                *count += 1;
            }
        }
        if rest.matches('/').count() <= depth {
            entries.insert(rest, Entry::Note(number));
        }
    }
    entries
}

/// Where only some lines end in CRLF, they keep their CR, so that the model can see and copy it.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = &str> {
    let ending = if uses_crlf(text) { "\r\n" } else { "\n" };
    text.split_terminator(ending)
}

pub(crate) fn uses_crlf(text: &str) -> bool {
    text.contains('\n') && text.matches("\r\n").count() == text.matches('\n').count()
}

/// A newline, and then up to `width` bytes of a line as `cat -n` shows it. Also gives how many bytes of
/// the line that is.
pub(crate) fn numbered(number: usize, line: &str, width: usize) -> (String, usize) {
    let mut part = &line[..line.floor_char_boundary(width)];
    while escapes::show(part).len() > width {
        part = &part[..part.floor_char_boundary(part.len() / 2)];
    }
    let mark = if part.len() < line.len() { "…[cut]" } else { "" };
    (format!("\n{number:>6}\t{}{mark}", escapes::show(part)), part.len())
}

/// A count with its noun, such as "1 line" or "3 lines".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
