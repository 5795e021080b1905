//! An outbound request, normalised so that what is matched is what is sent.

use std::fmt::{self, Write};

use percent_encoding::percent_decode_str;
use url::Url;

use super::Origin;

const MAX_URL_BYTES: usize = 16 * 1024;
const MAX_METHOD_BYTES: usize = 32;

/// Where a guest wants to send a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub(crate) method: String,
    pub(crate) origin: Origin,
    pub(crate) path: String,
    query: Option<String>,
}

/// Why no grant can allow a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TargetError {
    /// `CONNECT` opens a tunnel, and `TRACE` echoes credentials.
    #[error("CONNECT, TRACE and methods that are not plain words are never allowed")]
    Method,
    /// The URL has a user name, a bad port or a bad host.
    #[error("the URL must be http or https, with a valid host and port and no user name")]
    Origin,
    /// The URL is over 16 KiB.
    #[error("the URL is longer than 16 KiB")]
    TooLong,
}

impl Target {
    /// Normalises the parts of a request as the guest gave them.
    pub fn new(
        method: &str,
        scheme: &str,
        authority: &str,
        path_and_query: &str,
    ) -> Result<Self, TargetError> {
        if authority.len() + path_and_query.len() > MAX_URL_BYTES {
            return Err(TargetError::TooLong);
        }
        let method = parse_method(method).ok_or(TargetError::Method)?;
        let origin = Origin::new(scheme, authority).ok_or(TargetError::Origin)?;
        let (path, query) = match path_and_query.split_once('?') {
            Some((path, query)) => (path, Some(query.to_owned())),
            None => (path_and_query, None),
        };
        Ok(Self { method, origin, path: normalise_path(path), query })
    }

    /// The method, in upper case.
    pub fn method(&self) -> &str {
        &self.method
    }

    /// The origin, such as `https://example.com`.
    pub fn origin(&self) -> String {
        self.origin.to_string()
    }

    /// Whether its host is the name `localhost`.
    pub fn is_localhost(&self) -> bool {
        self.origin.is_localhost()
    }

    /// The URL to send, without its query.
    pub fn url(&self) -> String {
        format!("{}{}", self.origin, self.path)
    }

    /// The query, as the guest gave it.
    pub fn query(&self) -> Option<&str> {
        self.query.as_deref()
    }

    /// Whether some server could read the path as leaving the directory that it seems to be in.
    ///
    /// Servers differ on `%2F`, on decoding twice, on `\`, on `;` and on Unicode, so every reading counts.
    pub(crate) fn has_ambiguous_path(&self) -> bool {
        let mut path = self.path.clone();
        for _ in 0..4 {
            // A lax decoder reads the overlong `%C0%AE` as a dot.
            let Ok(decoded) = percent_decode_str(&path).decode_utf8() else { return true };
            let decoded = fold_lookalikes(&decoded);
            if decoded == path {
                return path.split(['/', '\\', ';', '?', '#']).any(climbs)
                    || path.contains(|c: char| c.is_ascii_control())
                    || has_utf16_escape(&path);
            }
            path = decoded;
        }
        true
    }
}

/// Whether a server could read `segment` as more than one.
pub(crate) fn hides_separator(segment: &str) -> bool {
    let decode = |text: &String| Some(fold_lookalikes(&percent_decode_str(text).decode_utf8_lossy()));
    segment.contains('%')
        && std::iter::successors(Some(segment.to_owned()), decode).take(5).any(|it| it.contains(['/', '\\']))
}

/// Whether a server could read `segment` as `..`.
///
/// Windows drops the dots and spaces that end a name, and a form decoder reads `+` as a space.
fn climbs(segment: &str) -> bool {
    segment.contains("..") && segment.chars().all(|c| c == '.' || c == '+' || c.is_whitespace())
}

/// Replaces the characters that Unicode's compatibility mapping turns into dots, separators and escapes.
fn fold_lookalikes(path: &str) -> String {
    let mut folded = String::with_capacity(path.len());
    for c in path.chars() {
        match c {
            '\u{2024}' | '\u{fe52}' => folded.push('.'),
            '\u{2025}' | '\u{fe30}' => folded.push_str(".."),
            '\u{fe68}' => folded.push('\\'),
            '\u{fe6a}' => folded.push('%'),
            '\u{ff01}'..='\u{ff5e}' => folded.push(char::from((u32::from(c) - 0xfee0) as u8)),
            c => folded.push(c),
        }
    }
    folded
}

/// Whether `path` has an escape such as `%u002e`, which IIS and JavaScript's `unescape` decode.
fn has_utf16_escape(path: &str) -> bool {
    let is_escape =
        |bytes: &[u8]| bytes[..2].eq_ignore_ascii_case(b"%u") && bytes[2..].iter().all(u8::is_ascii_hexdigit);
    path.as_bytes().windows(6).any(is_escape)
}

/// The method and the URL, without the query, which may hold anything.
impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.method, self.origin, self.path)
    }
}

pub(crate) fn parse_method(text: &str) -> Option<String> {
    let is_word = (1..=MAX_METHOD_BYTES).contains(&text.len())
        && text.bytes().all(|b| b.is_ascii_alphabetic() || b == b'-');
    let method = is_word.then(|| text.to_ascii_uppercase())?;
    (!matches!(method.as_str(), "CONNECT" | "TRACE" | "TRACK")).then_some(method)
}

/// Resolves `.` and `..`, and gives each character one spelling.
pub(crate) fn normalise_path(path: &str) -> String {
    let mut url = Url::parse("http://host").expect("the base is a URL");
    url.set_path(path);
    let mut pieces = url.path().split('%');
    let mut normal = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let digits = piece.get(..2).filter(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()));
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => normal.push(byte.into()),
            Some(byte) => _ = write!(normal, "%{byte:02X}"),
            // A bare `%` could join the characters after it into a new escape.
            None => normal.push_str("%25"),
        }
        normal.push_str(if digits.is_some() { &piece[2..] } else { piece });
    }
    normal
}
