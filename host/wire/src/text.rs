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

/// Whether a call's id is random, as the vendors' are. A long one may still be a name and a count: `functions.get_weather:0`.
pub fn is_random_id(id: &str) -> bool {
    let is_count = |end: &str| end.len() <= 3 && end.bytes().all(|byte| byte.is_ascii_digit());
    id.len() >= 20 && !id.rsplit([':', '_', '-', '.']).next().is_some_and(is_count)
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

#[test]
fn a_numbered_call_id_is_not_random_however_long_it_is() {
    let minted = mint_id("call");
    assert!(
        ["toolu_01Xk3Vb7Qe9Lm2Zp5Rt8Wn4c", "0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0", &minted]
            .into_iter()
            .all(is_random_id)
    );
    assert!(!["call_0", "functions.get_weather:0", "call_get_the_weather_12"].into_iter().any(is_random_id));
}
