//! The text that the end user wrote, in which the flow rules look for links and recipients.

use toolcell_wire::{Entry, Role};

/// How much of it a stored response keeps for the request that continues it.
const MAX_KEPT_BYTES: usize = 16 << 10;
/// What a text counts for beside its bytes, so that many short ones are bounded too.
const TEXT_OVERHEAD: usize = 4;
/// Claude Code puts files and its tools' output in a user's message, after this tag.
pub(super) const FROM_THE_CLIENT: &str = "<system-reminder>";

pub(super) fn written_in(entry: &Entry) -> impl Iterator<Item = &str> {
    let texts = if entry.role() == Role::User { entry.texts() } else { Vec::new() };
    texts.into_iter().filter_map(|text| text.kept()).map(before_tag)
}

/// The closing tag is not looked for, since a file could hold one.
fn before_tag(text: &str) -> &str {
    // `contains` is several times as fast as `split`.
    if text.contains(FROM_THE_CLIENT) { text.split(FROM_THE_CLIENT).next().unwrap_or_default() } else { text }
}

/// The newest part. A text is cut only at a space, since the end of a link or an address is another link or address.
pub(crate) fn newest(words: &[&str]) -> Vec<String> {
    let (mut kept, mut room) = (Vec::new(), MAX_KEPT_BYTES);
    for text in words.iter().rev() {
        let Some(left) = room.checked_sub(text.len() + TEXT_OVERHEAD) else {
            let end = &text[text.ceil_char_boundary(text.len().saturating_sub(room))..];
            kept.extend(end.split_once(char::is_whitespace).map(|(_, whole_words)| whole_words.to_owned()));
            break;
        };
        kept.push((*text).to_owned());
        room = left;
    }
    kept.reverse();
    kept
}

#[test]
fn the_newest_words_are_kept_whole() {
    let long = format!("{}b@example.com c@example.com", "é".repeat(MAX_KEPT_BYTES));
    assert_eq!(newest(&["old", &long, "new"]), ["c@example.com", "new"]);
    assert!(newest(&[""; MAX_KEPT_BYTES]).len() <= MAX_KEPT_BYTES / TEXT_OVERHEAD);
}
