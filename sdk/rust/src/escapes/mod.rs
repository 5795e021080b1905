//! Shows text so that a model can copy it back exactly, for tools that view and then edit.
//!
//! The host shows a hidden character in a result as `\u{1B}`. Source code holds that text too, so a tool
//! that gets it back cannot tell which is meant. [`show`] writes `‹U+001B›` instead, and [`read`] undoes
//! that, whatever the text held.
//!
//! ```
//! use toolcell_sdk::escapes;
//!
//! let line = "\u{1B}[1m is written \\u{1B}[1m";
//! let shown = escapes::show(line);
//! assert_eq!(shown, r"‹U+001B›[1m is written \u{1B}[1m");
//! assert_eq!(escapes::read_text(&shown).unwrap(), line);
//! ```

mod hidden;

use std::borrow::Cow;
use std::fmt::Write;

use self::hidden::{Piece, is_plain, pieces};
use crate::{Error, Result};

const OPEN: char = '‹';
const CLOSE: char = '›';

/// Tells a model what escapes mean.
pub const NOTE: &str = "‹U+…› stands for one hidden character, and ‹0x…› for one byte that is not UTF-8. \
                        Write them the same way in paths, patterns and edits. A backslash escape is only text.";

/// One line or one name, with an escape for each hidden character, line break and byte that is not UTF-8.
///
/// Where the text itself looks like an escape, its `‹` is escaped.
pub fn show<T: AsRef<[u8]> + ?Sized>(line: &T) -> Cow<'_, str> {
    let line = line.as_ref();
    if is_plain(line) && !line.contains(&b'\n') {
        return String::from_utf8_lossy(line);
    }
    let mut shown = String::with_capacity(line.len());
    for chunk in line.utf8_chunks() {
        let mut rest = chunk.valid();
        for piece in pieces(rest) {
            let (length, escaped) = match piece {
                Piece::Hidden(character) => (character.len_utf8(), true),
                Piece::Visible(text) => (text.len(), matches!(text, "\r" | "\n") || parse(rest).is_some()),
            };
            let text;
            (text, rest) = rest.split_at(length);
            if escaped {
                text.chars().for_each(|it| _ = write!(shown, "{OPEN}U+{:04X}{CLOSE}", u32::from(it)));
            } else {
                shown.push_str(text);
            }
        }
        chunk.invalid().iter().for_each(|byte| _ = write!(shown, "{OPEN}0x{byte:02X}{CLOSE}"));
    }
    Cow::Owned(shown)
}

/// The bytes that `text` stands for. All but its escapes is kept as it is.
pub fn read(text: &str) -> Cow<'_, [u8]> {
    let (mut bytes, mut copied) = (Vec::new(), 0);
    for (start, _) in text.match_indices(OPEN) {
        let Some((escape, length)) = parse(&text[start..]) else { continue };
        bytes.extend_from_slice(&text.as_bytes()[copied..start]);
        match escape {
            Escape::Character(it) => bytes.extend_from_slice(it.encode_utf8(&mut [0; 4]).as_bytes()),
            Escape::Byte(byte) => bytes.push(byte),
        }
        copied = start + length;
    }
    if copied == 0 {
        return Cow::Borrowed(text.as_bytes());
    }
    bytes.extend_from_slice(&text.as_bytes()[copied..]);
    Cow::Owned(bytes)
}

/// Like [`read`], where only UTF-8 will do.
pub fn read_text(text: &str) -> Result<Cow<'_, str>> {
    let Cow::Owned(bytes) = read(text) else { return Ok(Cow::Borrowed(text)) };
    String::from_utf8(bytes).map(Cow::Owned).map_err(|error| {
        let byte = error.as_bytes()[error.utf8_error().valid_up_to()];
        Error::invalid_input(format!(
            "{OPEN}0x{byte:02X}{CLOSE} is a byte that is not UTF-8, and only UTF-8 can be used here. Write the \
             character that it stands for."
        ))
    })
}

/// Whether `text` holds an escape.
pub fn any_in(text: &str) -> bool {
    text.match_indices(OPEN).any(|(start, _)| parse(&text[start..]).is_some())
}

/// `result`, and after it [`NOTE`] if it holds an escape.
pub fn explained(result: String) -> String {
    if any_in(&result) { format!("{result}\n[{NOTE}]") } else { result }
}

enum Escape {
    Character(char),
    Byte(u8),
}

/// The escape that `text` starts with, and its length.
fn parse(text: &str) -> Option<(Escape, usize)> {
    let (kind, rest) = text.strip_prefix(OPEN)?.split_at_checked(2)?;
    let digits = rest.bytes().take(6).take_while(u8::is_ascii_hexdigit).count();
    let after = rest[digits..].strip_prefix(CLOSE)?;
    let number = u32::from_str_radix(&rest[..digits], 16).ok()?;
    let escape = match (kind, digits) {
        ("U+", _) => Escape::Character(char::from_u32(number)?),
        ("0x", 2) => Escape::Byte(u8::try_from(number).ok().filter(|byte| !byte.is_ascii())?),
        _ => return None,
    };
    Some((escape, text.len() - after.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_cannot_be_seen_or_would_be_misread_is_escaped() {
        for (line, shown) in [
            ("a\tb \\u{1B} ‹quoted› ‹0x41› ‹U+D800›".as_bytes(), "a\tb \\u{1B} ‹quoted› ‹0x41› ‹U+D800›"),
            ("می\u{200C}خواهم ❤\u{FE0F}".as_bytes(), "می\u{200C}خواهم ❤\u{FE0F}"),
            ("co\u{AD}op\r\n\u{E0041}".as_bytes(), "co‹U+00AD›op‹U+000D›‹U+000A›‹U+E0041›"),
            (b"Caf\xE9", "Caf‹0xE9›"),
            ("‹U+001B›".as_bytes(), "‹U+2039›U+001B›"),
        ] {
            assert_eq!(show(line), shown);
        }
        assert!(read_text("Caf‹0xE9›").unwrap_err().message().starts_with("‹0xE9› is a byte"));
    }

    #[test]
    fn any_line_is_read_back_exactly_and_leaves_the_host_nothing_to_escape() {
        let texts = ["‹", "U+", "0x", "E9", "›", "\u{1B}", "\r", "\n", "\u{200D}", "\u{FE0F}", "ی", "❤"];
        let parts: Vec<&[u8]> = texts.iter().map(|text| text.as_bytes()).chain([&b"\xE2"[..]]).collect();
        for number in 0..parts.len().pow(4) {
            let part = |place| parts[number / parts.len().pow(place) % parts.len()];
            let line = (0..4).map(part).collect::<Vec<_>>().concat();
            let shown = show(&line);
            assert_eq!(read(&shown), line, "{shown}");
            assert!(pieces(&shown).all(|piece| matches!(piece, Piece::Visible(_))), "{shown}");
        }
    }
}
