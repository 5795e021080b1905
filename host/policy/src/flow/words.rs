//! What the end user wrote, which is the one part of a conversation that no attacker chose.

use std::collections::HashSet;
use std::sync::OnceLock;

use super::links::{Link, Piece, pieces};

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
        Self { text: texts.into_iter().collect::<Vec<_>>().join("\n"), ..Self::default() }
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
            // Markdown and HTML follow `//host/path`, and a scheme may be written with entities.
            Piece::Words(words) => {
                words.split("//").skip(1).any(|rest| rest.starts_with(|c: char| !c.is_whitespace()))
            }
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
            !before.trim_end_matches('.').ends_with(joins_a_word)
                && !after.trim_start_matches('.').starts_with(joins_a_word)
        })
    }
}

fn joins_a_word(c: char) -> bool {
    c.is_alphanumeric() || "_-+@".contains(c)
}
