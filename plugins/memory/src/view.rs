//! Shows a note or a directory.

use std::collections::BTreeMap;

use toolcell_sdk::{Error, Result};

use crate::notes::{self, Notes};
use crate::path::NotePath;

const PAGE_BYTES: usize = 64 * 1024;
/// At four bytes each, a line still fits the default output limit.
const LINE_CHARS: usize = 60_000;
const MAX_ENTRIES: usize = 500;

pub(crate) fn view(path: &NotePath, range: Option<[i64; 2]>) -> Result<String> {
    let notes = Notes::load()?;
    if notes.is_directory(path) { listing(&notes, path) } else { page(path, &notes.read(path)?.1, range) }
}

fn page(path: &NotePath, text: &str, range: Option<[i64; 2]>) -> Result<String> {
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
    for (line, number) in text.lines().zip(1..=end).skip(first as usize - 1) {
        if number as i64 > first && page.len() + line.len() > PAGE_BYTES {
            return Ok(format!("{page}\n[The result is full. Continue with view_range [{number}, {last}].]"));
        }
        page += &numbered(number, line, LINE_CHARS);
    }
    Ok(page)
}

enum Entry {
    Note(u64),
    /// With how many notes, at any depth.
    Directory(usize),
}

fn listing(notes: &Notes, path: &NotePath) -> Result<String> {
    // Depth goes before breadth: a cut at full depth would hide the later top-level entries.
    let (entries, depth) = match entries(notes, path, 2) {
        deep if deep.len() <= MAX_ENTRIES => (deep, "2 levels"),
        _ => (entries(notes, path, 1), "1 level"),
    };
    if entries.is_empty() {
        return Ok(format!("{path} is empty. Create a file in it to remember something."));
    }
    let mut listing = format!("{path}, {depth} deep:");
    for (rest, entry) in entries.iter().take(MAX_ENTRIES) {
        let size = match entry {
            Entry::Note(number) => counted(notes::text(*number)?.map_or(0, |text| text.len()), "byte"),
            Entry::Directory(count) => counted(*count, "file"),
        };
        listing += &format!("\n{size}\t{path}{rest}");
    }
    if entries.len() > MAX_ENTRIES {
        let more = entries.len() - MAX_ENTRIES;
        listing +=
            &format!("\n[And {more} more. Move some into directories, or delete some, to see the rest.]");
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

/// A newline, and then up to `width` characters of a line as `cat -n` shows it.
pub(crate) fn numbered(number: usize, line: &str, width: usize) -> String {
    match line.char_indices().nth(width) {
        Some((end, _)) => format!("\n{number:>6}\t{}…[cut]", &line[..end]),
        None => format!("\n{number:>6}\t{line}"),
    }
}

/// Such as "1 line" or "3 lines".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
