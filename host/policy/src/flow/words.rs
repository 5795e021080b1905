//! What the end user wrote, which is the one part of a conversation that no attacker chose.

use std::collections::HashSet;
use std::sync::OnceLock;

use super::links::{Link, Piece, pieces};

/// Only the newest part of longer messages is searched. A longer input counts as having a foreign link.
pub(super) const MAX_TEXT_BYTES: usize = 1 << 20;

/// The text of the user's own messages.
#[derive(Debug, Default)]
pub struct UserWords {
    text: String,
    // Most requests never need these.
    lower_case: OnceLock<String>,
    links: OnceLock<Links>,
}

#[derive(Debug, Default)]
struct Links {
    sent: HashSet<Link>,
    /// Those that have a fragment, as written.
    with_fragment: HashSet<String>,
}

impl UserWords {
    /// Takes each of the user's messages.
    pub fn new<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let text = texts.into_iter().collect::<Vec<_>>().join("\n");
        let newest = &text[text.ceil_char_boundary(text.len().saturating_sub(MAX_TEXT_BYTES))..];
        // The end of a word that was cut is not something that the user wrote.
        let whole_words =
            newest.trim_start_matches(|c: char| newest.len() < text.len() && !c.is_whitespace());
        Self { text: whole_words.to_owned(), ..Self::default() }
    }

    fn links(&self) -> &Links {
        self.links.get_or_init(|| {
            let mut links = Links::default();
            for piece in pieces(&self.text) {
                if let Piece::Link(written) = piece {
                    links.sent.extend(Link::readings(written));
                    links.with_fragment.extend(written.contains('#').then(|| written.to_owned()));
                }
            }
            links
        })
    }

    /// Whether the user wrote exactly this URL.
    pub fn has_link(&self, link: &Link) -> bool {
        self.links().sent.contains(link)
    }

    /// Whether `text` has a link that the user did not write.
    pub(super) fn lacks_a_link_of(&self, text: &str) -> bool {
        pieces(text).any(|piece| match piece {
            Piece::Link(written) if written.contains('#') => !self.links().with_fragment.contains(written),
            Piece::Link(written) => !Link::readings(written).iter().any(|link| self.has_link(link)),
            Piece::Words(words) => may_hide_a_link(words),
        })
    }

    /// Whether the user wrote `name`, which is in lower case, other than as a part of a longer word or address.
    pub(super) fn has_word(&self, name: &str) -> bool {
        let text = self.lower_case.get_or_init(|| self.text.to_lowercase());
        text.match_indices(name).any(|(at, _)| {
            let (before, after) = (&text[..at], &text[at + name.len()..]);
            // A chat name may be written `@name`.
            let before = before.strip_suffix('@').unwrap_or(before);
            // A full stop ends the word, unless the word goes on after it.
            let goes_on = |next: &mut dyn Iterator<Item = char>| {
                next.take(4).find(|c| *c != '.').is_some_and(joins_a_word)
            };
            !goes_on(&mut before.chars().rev()) && !goes_on(&mut after.chars())
        })
    }
}

fn joins_a_word(c: char) -> bool {
    c.is_alphanumeric() || "_-+@".contains(c)
}

/// Markdown and HTML also follow `//host` and `http:/host`, and any of it may be written with entities.
fn may_hide_a_link(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let goes_on_after = |start| word.split_once(start).is_some_and(|(_, rest)| !rest.is_empty());
    let is_part_of_a_url = |entity: &str| {
        let (digits, radix) = entity.strip_prefix('x').map_or((entity, 10), |digits| (digits, 16));
        let digits = digits.split(|c: char| !c.is_digit(radix)).next().unwrap_or_default();
        u8::from_str_radix(digits, radix)
            .is_ok_and(|byte| byte.is_ascii_alphanumeric() || b".:/\\".contains(&byte))
    };
    ["//", "http:", "https:", "&colon;", "&sol;", "&period;"].into_iter().any(goes_on_after)
        || word.split("&#").skip(1).any(is_part_of_a_url)
}
