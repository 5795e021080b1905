//! URLs in text, in the one spelling in which they are compared.

use http::HeaderMap;
use linkify::{LinkFinder, LinkKind};
use url::{Host, Position, Url};

use crate::origins::Target;

/// Each header that cannot carry a guest's data, with the only values that it may have.
const PLAIN_HEADERS: [(&str, &[&str]); 4] = [
    ("accept", &["*/*", "application/json", "text/html", "text/plain", "text/markdown"]),
    ("accept-encoding", &["identity", "gzip", "gzip, deflate", "gzip, deflate, br"]),
    ("accept-language", &["*"]),
    ("content-length", &["0"]),
];

/// The finder scans a word again from each `.`, `:` and `@`. A word with more than this is taken as one link, unread.
const MAX_LINK_STARTS: usize = 64;

/// All of a URL that goes to its server, as the host would send it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Link(String);

impl Link {
    /// Where a request goes.
    pub fn of(target: &Target) -> Self {
        Self(target.url() + &target.query().map(|query| format!("?{query}")).unwrap_or_default())
    }

    /// None unless `url` is an HTTP URL with no user name.
    pub fn parse(url: &str) -> Option<Self> {
        Self::from_url(&Url::parse(url).ok()?)
    }

    /// Like [`Link::parse`], for a URL that others will send as it is spelt. It must be in the host's own spelling.
    pub fn parse_exact(written: &str) -> Option<Self> {
        let with_scheme = if has_scheme(written) { written } else { &format!("https://{written}") };
        let url = Url::parse(with_scheme).ok()?;
        Self::from_url(&url).filter(|link| link.0 == url[..Position::AfterQuery])
    }

    /// Where a `location` header in the response to this link leads.
    pub fn join(&self, location: &str) -> Option<Self> {
        Self::from_url(&Url::parse(&self.0).ok()?.join(location).ok()?)
    }

    /// The URL.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn from_url(url: &Url) -> Option<Self> {
        let path_and_query = &url[Position::BeforePath..Position::AfterQuery];
        Target::new("GET", url.scheme(), url.authority(), path_and_query).ok().map(|target| Self::of(&target))
    }

    /// What a link in prose may stand for. With no scheme, it stands for `https` and then `http`.
    pub(super) fn readings(written: &str) -> Vec<Self> {
        if has_scheme(written) {
            return Self::parse(written).into_iter().collect();
        }
        ["https", "http"].iter().filter_map(|scheme| Self::parse(&format!("{scheme}://{written}"))).collect()
    }
}

fn has_scheme(written: &str) -> bool {
    written.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?', '#']))
}

/// A stretch of prose.
pub(super) enum Piece<'a> {
    /// A URL, or a host that a mail or chat client would turn into one.
    Link(&'a str),
    /// Anything else, e-mail addresses included.
    Words(&'a str),
}

pub(super) fn pieces(text: &str) -> impl Iterator<Item = Piece<'_>> {
    let mut finder = LinkFinder::new();
    finder.url_must_have_scheme(false);
    text.split(|c: char| c.is_whitespace() || "\"<>".contains(c)).flat_map(move |word| {
        let is_tangled = word.bytes().filter(|byte| b".:@".contains(byte)).count() > MAX_LINK_STARTS;
        let spans = finder.spans(if is_tangled { "" } else { word }).map(|span| match span.as_str() {
            link if span.kind() == Some(&LinkKind::Url) && (has_scheme(link) || names_a_host(link)) => {
                Piece::Link(link)
            }
            words => Piece::Words(words),
        });
        spans.chain(is_tangled.then_some(Piece::Link(word)))
    })
}

/// Tells `example.com` from `report.txt`.
pub(super) fn names_a_host(written: &str) -> bool {
    match Url::parse(&format!("https://{written}")).as_ref().map(Url::host) {
        Ok(Some(Host::Domain(name))) => psl::suffix(name.as_bytes()).is_some_and(|suffix| suffix.is_known()),
        parsed => parsed.is_ok(),
    }
}

/// Whether a request's headers can tell its origin no more than a few bits.
pub fn has_plain_headers(headers: &HeaderMap) -> bool {
    headers.len() == headers.keys_len()
        && headers.iter().all(|(name, value)| {
            PLAIN_HEADERS.iter().any(|(plain, values)| name == plain && values.iter().any(|it| value == it))
        })
}
