//! Turns text that a person cannot see into escapes that they can, such as `\u{202E}`.
//!
//! A model reads what a reviewer misses. Characters that real writing needs stay as they are.

// Shared with the SDK, whose own escapes must cover all that the host would escape.
#[path = "../../../sdk/rust/src/escapes/hidden.rs"]
mod hidden;

use std::borrow::Cow;
use std::fmt::Write;

use serde_json::Value;
use toolcell_policy::Access;

use self::hidden::{Piece, is_hidden, pieces};

/// `text` with every hidden character as an escape.
pub fn escape_hidden(text: &str) -> Cow<'_, str> {
    if is_plain(text) { Cow::Borrowed(text) } else { Cow::Owned(escape_within(text, usize::MAX).0) }
}

/// Like [`escape_hidden`], on one line.
pub fn escape_line(text: &str) -> String {
    escape_hidden(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The first `bytes` of anybody's text, on a line that is safe to print.
pub(crate) fn cut_line(text: &str, bytes: usize) -> String {
    // Most are paths, and a search logs thousands of them.
    if text.len() <= bytes && text.bytes().all(|byte| byte.is_ascii_graphic()) {
        return text.to_owned();
    }
    let start = &text[..text.floor_char_boundary(bytes)];
    escape_line(start) + if start.len() < text.len() { "…" } else { "" }
}

/// `value` as JSON with every hidden character as its `\u` escape, so that it is safe to show and still exact.
pub fn escape_json(value: &Value, is_pretty: bool) -> String {
    let json = if is_pretty { format!("{value:#}") } else { value.to_string() };
    let mut shown = String::with_capacity(json.len());
    for character in json.chars() {
        if is_hidden(character) {
            character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(shown, "\\u{unit:04x}"));
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Escapes as much of `text` as fits in `limit` bytes, and also returns how many bytes of `text` that was.
pub(crate) fn escape_within(text: &str, limit: usize) -> (String, usize) {
    let head = &text[..text.floor_char_boundary(limit)];
    if is_plain(head) {
        return (head.to_owned(), head.len());
    }
    let (mut shown, mut used) = (String::with_capacity(head.len()), 0);
    for piece in pieces(text) {
        let before = shown.len();
        let length = match piece {
            Piece::Visible(text) => {
                shown.push_str(text);
                text.len()
            }
            Piece::Hidden(character) => {
                _ = write!(shown, "\\u{{{:X}}}", u32::from(character));
                character.len_utf8()
            }
        };
        if shown.len() > limit {
            shown.truncate(before);
            break;
        }
        used += length;
    }
    (shown, used)
}

/// Escapes the hidden characters in every string and key of `value`, and returns whether there were any.
pub fn escape_hidden_in(value: &mut Value) -> bool {
    match value {
        Value::String(text) if !is_plain(text) => {
            let length = text.len();
            *text = escape_hidden(text).into_owned();
            text.len() != length
        }
        Value::Array(items) => items.iter_mut().fold(false, |any, item| any | escape_hidden_in(item)),
        Value::Object(fields) => {
            let is_renamed = fields.keys().any(|key| escape_hidden(key) != *key);
            if is_renamed {
                for (index, (key, value)) in std::mem::take(fields).into_iter().enumerate() {
                    // One key may hold a character and another its escape. Both values must stay.
                    let mut key = escape_hidden(&key).into_owned();
                    while fields.contains_key(&key) {
                        _ = write!(key, " ({})", index + 1);
                    }
                    fields.insert(key, value);
                }
            }
            fields.values_mut().fold(is_renamed, |any, field| any | escape_hidden_in(field))
        }
        _ => false,
    }
}

/// Puts each setting's name in place of its value. A guest never has a secret, but it can repeat a key from its settings.
pub(crate) fn hide_settings<'a>(text: &'a str, access: Option<&Access>) -> Cow<'a, str> {
    // A shorter setting is no credential, and would be found inside ordinary words.
    const MIN_HIDDEN_BYTES: usize = 8;
    let mut text = Cow::Borrowed(text);
    let settings = access.into_iter().flat_map(|access| access.env().chain(access.config()));
    for (name, value) in settings.filter(|(_, value)| value.len() >= MIN_HIDDEN_BYTES) {
        if text.contains(value) {
            text = text.replace(value, &format!("[{name}]")).into();
        }
    }
    text
}

fn is_plain(text: &str) -> bool {
    hidden::is_plain(text.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_text_becomes_escapes() {
        for (text, shown) in [
            ("a\u{E0041}\u{E0042}", r"a\u{E0041}\u{E0042}"),
            ("\u{202E}gnp.exe", r"\u{202E}gnp.exe"),
            ("\u{1b}[2J\u{9b}0m\0", r"\u{1B}[2J\u{9B}0m\u{0}"),
            ("over\rwritten", r"over\u{D}written"),
            ("pass\u{200D}word\u{200B}\u{FEFF}", r"pass\u{200D}word\u{200B}\u{FEFF}"),
            ("😀\u{FE0F}\u{FE0F}\u{E0155}", "😀\u{FE0F}\\u{FE0F}\\u{E0155}"),
            ("क\u{200D}\u{200C}\u{200D} ", "क\u{200D}\\u{200C}\\u{200D} "),
            ("🏴\u{E0068}\u{E0069}\u{E007F}", r"🏴\u{E0068}\u{E0069}\u{E007F}"),
        ] {
            assert_eq!(escape_hidden(text), shown);
        }
    }

    #[test]
    fn real_writing_stays_intact() {
        let scotland = "🏴\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}";
        for text in [
            "a\r\nb\tc\n",
            "क्\u{200D}ष और क्\u{200C}ष",
            "می\u{200C}خواهم PDF\u{200C}ها",
            "👨\u{200D}👩\u{200D}👧 ❤\u{FE0F}\u{200D}🔥 👩🏽\u{200D}💻 🏳\u{FE0F}\u{200D}🌈 1\u{FE0F}\u{20E3} 🇮🇳",
            "שלום\u{200F}! 葛\u{E0100}城",
            scotland,
        ] {
            assert_eq!(escape_hidden(text), text);
        }
    }

    #[test]
    fn a_cut_never_splits_a_character_or_an_escape_nor_passes_the_limit() {
        let alphabet: Vec<char> = "aé€😀\u{202E}\u{200D}\r\n🏴\u{E0067}".chars().collect();
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..2000 {
            let text: String =
                (0..random.usize(..20)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
            let limit = random.usize(..40);
            let (shown, used) = escape_within(&text, limit);
            assert!(shown.len() <= limit && escape_hidden(&text).starts_with(&shown), "{text:?}");
            assert_eq!(used == text.len(), escape_hidden(&text).len() <= limit, "{text:?}");
            assert_eq!(shown.matches('{').count(), shown.matches('}').count());
        }
    }
}
