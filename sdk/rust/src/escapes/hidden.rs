//! Which characters a person cannot see. Those that real writing needs do not count.
//!
//! The host compiles this file too, so that it finds nothing to escape in what a plugin has escaped.

const BLACK_FLAG: char = '\u{1F3F4}';

/// England, Scotland and Wales: the only tag sequences that are drawn. Any other can hide a message.
const FLAG_TAGS: [&str; 3] = [
    "\u{E0067}\u{E0062}\u{E0065}\u{E006E}\u{E0067}\u{E007F}",
    "\u{E0067}\u{E0062}\u{E0073}\u{E0063}\u{E0074}\u{E007F}",
    "\u{E0067}\u{E0062}\u{E0077}\u{E006C}\u{E0073}\u{E007F}",
];

pub(crate) enum Piece<'a> {
    /// One character, or a flag with its tags.
    Visible(&'a str),
    Hidden(char),
}

/// All of `text`, in order.
pub(crate) fn pieces(text: &str) -> impl Iterator<Item = Piece<'_>> {
    let (mut rest, mut previous) = (text, ' ');
    std::iter::from_fn(move || {
        let character = rest.chars().next()?;
        let after = &rest[character.len_utf8()..];
        if is_hidden(character) && !is_needed(previous, character, after) {
            (rest, previous) = (after, ' ');
            return Some(Piece::Hidden(character));
        }
        let tags = FLAG_TAGS.iter().find(|tags| character == BLACK_FLAG && after.starts_with(**tags));
        let piece;
        (piece, rest) = rest.split_at(character.len_utf8() + tags.map_or(0, |tags| tags.len()));
        previous = character;
        Some(Piece::Visible(piece))
    })
}

/// A quick test that passes most text, and none that hides anything.
pub(crate) fn is_plain(text: &[u8]) -> bool {
    text.iter().all(|byte| matches!(byte, b' '..=b'~' | b'\n' | b'\t'))
}

/// Controls, line separators, annotation marks, and Unicode's default-ignorable characters.
pub(crate) fn is_hidden(character: char) -> bool {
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
