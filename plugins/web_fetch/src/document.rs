//! A fetched document, and the part of it that one result shows.

use toolcell_sdk::{Error, Result, escapes};
use url::Url;

use crate::html::Extent;

/// The most that is read of a response, before and after decompression.
pub(crate) const MAX_BYTES: usize = 8 << 20;

/// The most bytes of one part, once its hidden characters are escaped. This leaves room for the heading and
/// the notes within the host's default output limit.
const MAX_PART_BYTES: usize = 240 << 10;
const MAX_TITLE_CHARS: usize = 300;

pub(crate) struct Document {
    /// The URL after any redirects.
    pub(crate) url: Url,
    pub(crate) title: String,
    pub(crate) text: String,
    /// Whether the source goes on past what could be read.
    pub(crate) is_cut: bool,
    /// Notes about the whole document, which are shown with its first part.
    pub(crate) notes: Vec<String>,
}

impl Document {
    /// The text alone, for a program to parse.
    pub(crate) fn whole(self) -> Result<String> {
        if self.is_cut {
            return Err(Error::new(
                "The document is too large to read whole. Give `offset` 0 to read it in parts.",
            ));
        }
        Ok(self.text)
    }

    /// `offset` and `size` are in characters.
    pub(crate) fn part(&self, offset: usize, size: usize, extent: Extent) -> Result<String> {
        let total = self.text.chars().count();
        if offset > 0 && offset >= total {
            return Err(Error::invalid_input(format!(
                "The document has only {total} characters. Give a smaller `offset`, or leave it out."
            )));
        }
        let part = first_part(&self.text[byte_index(&self.text, offset)..], size);
        let end = offset + part.chars().count();

        let title = one_line(&self.title, MAX_TITLE_CHARS);
        let mut shown = if title.is_empty() { title } else { format!("Title: {title}\n") };
        shown += &format!("URL: {}\n\n{part}", self.url);
        if offset == 0 {
            shown.extend(self.notes.iter().map(|note| format!("\n\n[{note}]")));
        }
        let range = format!("Characters {offset} to {end} of {total}");
        let note = if end < total {
            // Each extent gives another text, so the next call must ask for the same one for the offset to
            // hold.
            let same = extent.argument().map(|name| format!("{name} true and ")).unwrap_or_default();
            format!("{range}. To go on, call again with {same}offset {end}.")
        } else if self.is_cut {
            format!("{range}. The rest is too large or complex to read. Look for a shorter version.")
        } else if offset > 0 {
            format!("{range}. This is the end.")
        } else if part.trim().is_empty() && self.notes.is_empty() {
            "The page has no text. It may need JavaScript or a sign-in. Use another source.".into()
        } else {
            return Ok(shown);
        };
        Ok(format!("{shown}\n\n[{note}]"))
    }
}

/// Shortens a server's own words to one line, so that a message can quote them.
pub(crate) fn one_line(text: &str, max_chars: usize) -> String {
    text[..byte_index(text, max_chars)].split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Ends after a line or a word, if that gives up little.
fn first_part(text: &str, size: usize) -> &str {
    let mut most = &text[..byte_index(text, size).min(text.floor_char_boundary(MAX_PART_BYTES))];
    // The host's escapes are no longer than the SDK's.
    while most.split('\n').map(|line| escapes::show(line).len() + 1).sum::<usize>() > MAX_PART_BYTES + 1 {
        most = &most[..most.floor_char_boundary(most.len() / 3 * 2)];
    }
    if most.len() == text.len() {
        return most;
    }
    let late = |separator| most.rfind(separator).filter(|&at| at >= most.len() / 5 * 4);
    late('\n').or_else(|| late(' ')).map_or(most, |at| &most[..=at])
}

fn byte_index(text: &str, chars: usize) -> usize {
    let mut rest = text.chars();
    if let Some(last) = chars.checked_sub(1) {
        rest.nth(last);
    }
    text.len() - rest.as_str().len()
}
