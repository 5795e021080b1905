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
