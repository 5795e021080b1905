//! Small rules about text that readers and writers share.

/// Whether an API could take `text` for empty. Languages disagree on what white space is, so this is generous.
pub(crate) fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || c.is_control() || matches!(c, '\u{200b}' | '\u{feff}'))
}

/// `text`, unless it is blank.
pub(crate) fn non_blank(text: &str) -> Option<&str> {
    (!is_blank(text)).then_some(text)
}

/// At most `bytes` of `text`, ending on a character boundary.
pub(crate) fn prefix(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Enough of a client's string to recognise it in an error message.
pub(crate) fn excerpt(text: &str) -> String {
    let start = prefix(text, 200);
    if start.len() < text.len() { format!("{start}…") } else { start.to_owned() }
}

/// A random id, which is valid as a call's id in every API if `prefix` has up to 15 letters.
pub fn mint_id(prefix: &str) -> String {
    format!("{prefix}_{:024x}", rand::random::<u128>() >> 32)
}

/// The SHA-256 of `text`, as 64 hex digits.
pub(crate) fn hashed(text: &str) -> String {
    hex::encode(<sha2::Sha256 as sha2::Digest>::digest(text))
}

/// Whether every API takes `word` as a name or an id of up to `length` characters.
pub(crate) fn is_plain_word(word: &str, length: usize) -> bool {
    (1..=length).contains(&word.len()) && word.chars().all(is_word_character)
}

pub(crate) fn is_word_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '_' | '-')
}
