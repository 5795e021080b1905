//! The text that the end user wrote, in which the flow rules look for links and recipients.

use super::recall::Segment;
use crate::api::entry::texts;

/// How much of it a stored response keeps for the request that continues it.
const MAX_KEPT_BYTES: usize = 16 << 10;
/// What a text counts for beside its bytes, so that many short ones are bounded too.
const TEXT_OVERHEAD: usize = 4;
/// Claude Code puts files and its tools' output in a user's message, after this tag.
pub(super) const FROM_THE_CLIENT: &str = "<system-reminder>";

/// Oldest first. It is read before hidden rounds are restored, since those hold the host's own instructions.
pub(crate) fn gather(segments: &[Segment]) -> Vec<String> {
    let earlier =
        segments.iter().filter_map(Segment::record).flat_map(|record| record.user_words.iter().cloned());
    let written = segments.iter().filter(|it| !it.is_reply()).flat_map(|it| &it.entries);
    let said =
        written.filter(|entry| entry["role"] == "user").flat_map(|entry| texts(std::slice::from_ref(entry)));
    // The closing tag is not looked for, since a file could hold one.
    let before_tag = |text: &str| text.split(FROM_THE_CLIENT).next().unwrap_or_default().to_owned();
    earlier.chain(said.map(before_tag)).collect()
}

/// The newest part. A text is cut only at a space, since the end of a link or an address is another link or address.
pub(crate) fn newest(words: &[String]) -> Vec<String> {
    let (mut kept, mut room) = (Vec::new(), MAX_KEPT_BYTES);
    for text in words.iter().rev() {
        let Some(left) = room.checked_sub(text.len() + TEXT_OVERHEAD) else {
            let end = &text[text.ceil_char_boundary(text.len().saturating_sub(room))..];
            kept.extend(end.split_once(char::is_whitespace).map(|(_, whole_words)| whole_words.to_owned()));
            break;
        };
        kept.push(text.clone());
        room = left;
    }
    kept.reverse();
    kept
}

#[test]
fn the_newest_words_are_kept_whole() {
    let long = format!("{}b@example.com c@example.com", "é".repeat(MAX_KEPT_BYTES));
    assert_eq!(newest(&["old".to_owned(), long, "new".to_owned()]), ["c@example.com", "new"]);
    assert!(newest(&vec![String::new(); MAX_KEPT_BYTES]).len() <= MAX_KEPT_BYTES / TEXT_OVERHEAD);
}
