//! The text that the end user wrote, in which the flow rules look for links and recipients.

use serde_json::Value;

use crate::api::entry::texts;
use crate::json::Loose;

/// How much of it a stored response keeps for the request that continues it.
const MAX_KEPT_BYTES: usize = 16 << 10;
/// What a text counts for beside its bytes, so that many short ones are bounded too.
const TEXT_OVERHEAD: usize = 4;
/// Claude Code puts files and its tools' output in a user's message, after this tag.
pub(super) const FROM_THE_CLIENT: &str = "<system-reminder>";

/// Where the user's words are in a history, which holds the host's own instructions too. Few requests need them,
/// so they are not copied unless their entry is about to change.
#[derive(Default)]
pub(super) struct UserTexts {
    copied: Vec<String>,
    /// The places of the entries that the client wrote after those.
    places: Vec<usize>,
}

impl UserTexts {
    /// Adds what a stored response has kept. That comes before any entry.
    pub(super) fn add_kept(&mut self, texts: Vec<String>) {
        self.copied.extend(texts);
    }

    /// Notes that the client wrote the entry at `place`.
    pub(super) fn note(&mut self, place: usize) {
        self.places.push(place);
    }

    /// Copies the words in `history`, and then those in the client's `next` entry.
    pub(super) fn copy(&mut self, history: &[Value], next: Option<&Value>) {
        let entries = self.places.drain(..).map(|place| &history[place]).chain(next);
        self.copied.extend(entries.flat_map(written_in).map(str::to_owned));
    }

    /// Oldest first, up to those in the client's `later` entries.
    pub(super) fn all<'a>(&'a self, history: &'a [Value], later: &'a [Value]) -> Vec<&'a str> {
        let entries = self.places.iter().map(|place| &history[*place]).chain(later);
        self.copied.iter().map(String::as_str).chain(entries.flat_map(written_in)).collect()
    }
}

fn written_in(entry: &Value) -> impl Iterator<Item = &str> {
    let said = texts(std::slice::from_ref(entry)).filter(|_| entry.field("role") == "user");
    said.map(before_tag)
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

#[test]
fn words_that_are_merged_into_a_users_entry_are_not_the_users() {
    let says = |text: &str| serde_json::json!({"role": "user", "content": text});
    let mut texts = UserTexts::default();
    texts.note(0);
    texts.note(2);
    texts.copy(&[says("one"), says("the host's"), says("two<system-reminder>a file")], Some(&says("three")));
    texts.note(3);
    let merged = [says("one"), says("the host's"), says("two, three and the host's"), says("four")];
    assert_eq!(texts.all(&merged, &[says("five")]), ["one", "two", "three", "four", "five"]);
}
