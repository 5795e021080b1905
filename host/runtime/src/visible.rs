//! Turns text that a person cannot see into escapes that they can, such as `\u{202E}`.
//!
//! A model reads what a reviewer misses. Characters that real writing needs stay as they are.

use std::borrow::Cow;
use std::fmt::Write;

use serde_json::Value;

const BLACK_FLAG: char = '\u{1F3F4}';

/// England, Scotland and Wales: the only tag sequences that are drawn. Any other can hide a message.
const FLAG_TAGS: [&str; 3] = [
    "\u{E0067}\u{E0062}\u{E0065}\u{E006E}\u{E0067}\u{E007F}",
    "\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}",
    "\u{E0067}\u{E0062}\u{E0077}\u{E006C}\u{E0073}\u{E007F}",
];

/// `text` with everything hidden made visible.
pub fn visible(text: &str) -> Cow<'_, str> {
    if is_plain(text) { Cow::Borrowed(text) } else { Cow::Owned(visible_within(text, usize::MAX).0) }
}

/// Like [`visible`], on one line.
pub fn visible_line(text: &str) -> String {
    visible(text).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// `value` as JSON with every hidden character as its `\u` escape, so that it is safe to show and still exact.
pub fn visible_json(value: &Value, is_pretty: bool) -> String {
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

/// At most `limit` bytes of visible text, and how many bytes of `text` they stand for.
pub(crate) fn visible_within(text: &str, limit: usize) -> (String, usize) {
    let head = &text[..text.floor_char_boundary(limit)];
    if is_plain(head) {
        return (head.to_owned(), head.len());
    }
    let (mut shown, mut rest) = (String::with_capacity(head.len()), text);
    let mut previous = ' ';
    while let Some(character) = rest.chars().next() {
        let (before, mut after) = (shown.len(), &rest[character.len_utf8()..]);
        if is_hidden(character) && !is_needed(previous, character, after) {
            _ = write!(shown, "\\u{{{:X}}}", u32::from(character));
            previous = ' ';
        } else {
            shown.push(character);
            previous = character;
        }
        if let Some(tags) = FLAG_TAGS.iter().find(|tags| character == BLACK_FLAG && after.starts_with(**tags))
        {
            shown.push_str(tags);
            after = &after[tags.len()..];
        }
        if shown.len() > limit {
            shown.truncate(before);
            break;
        }
        rest = after;
    }
    (shown, text.len() - rest.len())
}

/// Makes every string and key in `value` visible.
pub(crate) fn make_visible(value: &mut Value) {
    match value {
        Value::String(text) if !is_plain(text) => *text = visible(text).into_owned(),
        Value::Array(items) => items.iter_mut().for_each(make_visible),
        Value::Object(fields) => {
            if !fields.keys().all(|key| is_plain(key)) {
                let entries = std::mem::take(fields).into_iter();
                *fields = entries.map(|(key, value)| (visible(&key).into_owned(), value)).collect();
            }
            fields.values_mut().for_each(make_visible);
        }
        _ => {}
    }
}

fn is_plain(text: &str) -> bool {
    text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t'))
}

/// Controls, line separators, annotation marks, and Unicode's default-ignorable characters.
fn is_hidden(character: char) -> bool {
    (character.is_control() && !matches!(character, '\n' | '\t'))
        || matches!(character,
            '\u{AD}' | '\u{34F}' | '\u{61C}' | '\u{115F}' | '\u{1160}' | '\u{17B4}' | '\u{17B5}'
            | '\u{180B}'..='\u{180F}' | '\u{200B}'..='\u{200F}' | '\u{2028}'..='\u{202E}'
            | '\u{2060}'..='\u{206F}' | '\u{3164}' | '\u{FE00}'..='\u{FE0F}' | '\u{FEFF}' | '\u{FFA0}'
            | '\u{FFF0}'..='\u{FFFB}' | '\u{1BCA0}'..='\u{1BCA3}' | '\u{1D173}'..='\u{1D17A}'
            | '\u{E0000}'..='\u{E0FFF}')
}

/// Each exception leans on a visible neighbour, so that none can be strung into a hidden message.
fn is_needed(previous: char, character: char, after: &str) -> bool {
    let next = after.chars().next().unwrap_or(' ');
    let follows_visible = !is_hidden(previous);
    match character {
        '\r' => next == '\n',
        '\u{200D}' if is_emoji(next) => is_emoji(previous) || previous == '\u{FE0F}',
        '\u{200C}' | '\u{200D}' => follows_visible && (is_shaped(previous) || is_shaped(next)),
        '\u{200E}' | '\u{200F}' | '\u{61C}' => {
            follows_visible && (is_right_to_left(previous) || is_right_to_left(next))
        }
        // Thai, Lao, Burmese and Khmer mark the breaks between words with it.
        '\u{200B}' => follows_visible && matches!(previous, '\u{E00}'..='\u{109F}' | '\u{1780}'..='\u{17FF}'),
        '\u{FE0E}' | '\u{FE0F}' => is_emoji(previous) || (follows_visible && next == '\u{20E3}'),
        '\u{180B}'..='\u{180F}' => follows_visible && matches!(previous, '\u{1820}'..='\u{18AF}'),
        // The registered variants of ideographs, as in Japanese names.
        '\u{FE00}'..='\u{FE02}' | '\u{E0100}'..='\u{E011F}' => {
            matches!(previous, '\u{3400}'..='\u{9FFF}' | '\u{F900}'..='\u{FAFF}' | '\u{20000}'..='\u{323AF}')
        }
        _ => false,
    }
}

fn is_emoji(character: char) -> bool {
    matches!(character,
        '©' | '®' | '\u{203C}' | '\u{2049}' | '\u{2122}'..='\u{2BFF}' | '\u{3030}' | '\u{303D}' | '\u{3297}'
        | '\u{3299}' | '\u{1F000}'..='\u{1FAFF}')
}

fn is_right_to_left(character: char) -> bool {
    !is_hidden(character)
        && matches!(character, '\u{590}'..='\u{8FF}' | '\u{FB1D}'..='\u{FDFF}' | '\u{FE70}'..='\u{FEFC}')
}

/// A letter of a script in which joiners change how letters are drawn.
fn is_shaped(character: char) -> bool {
    is_right_to_left(character)
        || (!is_hidden(character) && matches!(character, '\u{900}'..='\u{109F}' | '\u{1780}'..='\u{18AF}'))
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
            assert_eq!(visible(text), shown);
        }
    }

    #[test]
    fn real_writing_stays_intact() {
        let scotland = format!("🏴{}", FLAG_TAGS[1]);
        for text in [
            "a\r\nb\tc\n",
            "क्\u{200D}ष और क्\u{200C}ष",
            "می\u{200C}خواهم PDF\u{200C}ها",
            "👨\u{200D}👩\u{200D}👧 ❤\u{FE0F}\u{200D}🔥 👩🏽\u{200D}💻 🏳\u{FE0F}\u{200D}🌈 1\u{FE0F}\u{20E3} 🇮🇳",
            "שלום\u{200F}! 葛\u{E0100}城",
            &scotland,
        ] {
            assert_eq!(visible(text), text);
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
            let (shown, used) = visible_within(&text, limit);
            assert!(shown.len() <= limit && visible(&text).starts_with(&shown), "{text:?}");
            assert_eq!(used == text.len(), visible(&text).len() <= limit, "{text:?}");
            assert_eq!(shown.matches('{').count(), shown.matches('}').count());
        }
    }
}
