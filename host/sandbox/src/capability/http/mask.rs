//! Overwrites a plugin's secrets with `*` in what it is about to read.
//!
//! The length stays the same, so `Content-Length` still holds.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use toolcell_policy::Secret;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The fastest kind of automaton takes a kilobyte for each byte of its patterns, which is too much for a long token.
const MAX_BYTES_FOR_TABLE: usize = 2048;

#[derive(Clone, Default)]
pub(super) struct Mask(Vec<AhoCorasick>);

/// The last bytes received of a body, which are held back because a secret may start in them.
#[derive(Default)]
pub(super) struct Held {
    original: Vec<u8>,
    masked: Vec<u8>,
}

impl Held {
    pub(super) fn release(&mut self) -> Bytes {
        std::mem::take(self).masked.into()
    }
}

impl Mask {
    pub(super) fn new<'a>(secrets: impl Iterator<Item = &'a str>) -> Self {
        let secrets =
            secrets.flat_map(|secret| basic_credentials(secret).into_iter().chain([secret.to_owned()]));
        let spellings: BTreeSet<String> = secrets.flat_map(|secret| spellings(&secret)).collect();
        let is_large = spellings.iter().map(String::len).sum::<usize>() > MAX_BYTES_FOR_TABLE;
        let kind = is_large.then_some(AhoCorasickKind::ContiguousNFA);
        let build = || AhoCorasick::builder().ascii_case_insensitive(true).kind(kind).build(&spellings);
        let built =
            (!spellings.is_empty()).then(|| build().expect("secrets are far below the automaton's limits"));
        Self(Vec::from_iter(built))
    }

    pub(super) fn and(mut self, other: &Self) -> Self {
        self.0.extend_from_slice(&other.0);
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn overwrite(&self, original: &[u8], masked: &mut [u8]) {
        for found in self.0.iter().flat_map(|patterns| patterns.find_overlapping_iter(original)) {
            masked[found.range()].fill(b'*');
        }
    }

    /// Takes the next chunk of a body, and gives what is now safe to read.
    ///
    /// It holds back a fixed number of bytes. Holding back only what resembles a secret would tell a guest, byte
    /// by byte, whether an echoed guess is right. No secret has a line break, so a stream's whole lines never wait.
    pub(super) fn pass(&self, held: &mut Held, chunk: &[u8]) -> Bytes {
        held.original.extend_from_slice(chunk);
        held.masked.extend_from_slice(chunk);
        self.overwrite(&held.original, &mut held.masked);
        let longest = self.0.iter().map(AhoCorasick::max_pattern_len).max().unwrap_or(1);
        let mut safe = held.masked.len().saturating_sub(longest - 1);
        safe += held.original[safe..].iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        held.original.drain(..safe);
        held.masked.drain(..safe).collect()
    }

    pub(super) fn headers(&self, headers: &HeaderMap) -> HeaderMap {
        let masked = headers
            .iter()
            .filter(|(name, _)| !self.0.iter().any(|it| it.is_match(name.as_str())))
            .filter_map(|(name, value)| {
                let mut masked = value.as_bytes().to_vec();
                self.overwrite(value.as_bytes(), &mut masked);
                Some((name.clone(), HeaderValue::from_bytes(&masked).ok()?))
            });
        masked.collect()
    }
}

/// The confidential half of `Basic` credentials, decoded, since a server may echo it that way.
fn basic_credentials(secret: &str) -> Option<String> {
    let (_, encoded) = secret.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let pair = String::from_utf8(STANDARD_NO_PAD.decode(encoded.trim().trim_end_matches('=')).ok()?).ok()?;
    let (user, password) = pair.split_once(':')?;
    // Some APIs take their key as the user, with a password such as `X` or none.
    [password.trim(), user].into_iter().find(|half| half.len() >= Secret::MIN_BYTES).map(str::to_owned)
}

/// The encodings in which servers commonly echo a value.
fn spellings(secret: &str) -> Vec<String> {
    let json = serde_json::Value::from(secret).to_string();
    let json = &json[1..json.len() - 1];
    let in_url = utf8_percent_encode(secret, RESERVED).to_string();
    let mut spellings = vec![
        secret.to_owned(),
        json.to_owned(),
        json.replace('/', "\\/"),
        json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"),
        secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;"),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        in_url.replace("%2F", "/"),
        in_url,
        hex::encode(secret),
    ];
    // Inside longer base64, a value has one form for each offset modulo 3. Partial groups are left out.
    for skip in 0..3 {
        let whole = &secret.as_bytes()[skip..];
        let whole = &whole[..whole.len() / 3 * 3];
        if whole.len() >= 6 {
            spellings.extend([STANDARD_NO_PAD.encode(whole), URL_SAFE_NO_PAD.encode(whole)]);
        }
    }
    spellings
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stream(mask: &Mask, body: &[u8], mut next_size: impl FnMut() -> usize) -> String {
        let (mut held, mut seen, mut rest) = (Held::default(), Vec::new(), body);
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(next_size().min(rest.len()));
            seen.extend(mask.pass(&mut held, chunk));
            rest = after;
        }
        seen.extend(held.release());
        String::from_utf8(seen).unwrap()
    }

    #[test]
    fn a_secret_is_masked_wherever_the_chunks_are_cut() {
        let mask = Mask::new(["abab-abab", "b-abab-c"].into_iter());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let seen = stream(&mask, b"x abab-abab-abab-c y abab-aba abab-abab", || random.usize(1..12));
            assert_eq!(seen, "x **************** y abab-aba *********");
        }
    }

    #[test]
    fn common_encodings_of_a_secret_are_masked() {
        let secret = "k3y/with+odd=chars&more";
        let mask = Mask::new([secret].into_iter());
        for echo in
            [r"k3y\/with+odd=chars&more", "k3y%2fwith%2Bodd%3Dchars%26more", "K3Y/with+odd=chars&amp;more"]
        {
            assert_eq!(stream(&mask, echo.as_bytes(), || 5), "*".repeat(echo.len()));
        }
        for before in ["", "a", "ab"] {
            let encoded = STANDARD_NO_PAD.encode(format!("{before}{secret}!"));
            assert!(stream(&mask, encoded.as_bytes(), || 5).contains(&"*".repeat(24)), "{encoded}");
        }
    }

    #[test]
    fn a_long_token_holds_back_no_whole_line() {
        let (token, mut held) = ("t0ken".repeat(400), Held::default());
        let mask = Mask::new(["other-secret"].into_iter()).and(&Mask::new([&*token].into_iter()));
        let line = mask.pass(&mut held, format!("data: {token} other-secret\n\n{token:.9}").as_bytes());
        assert_eq!(line, format!("data: {} ************\n\n", "*".repeat(2000)));
        assert_eq!(mask.pass(&mut held, format!("{}\n", &token[9..]).as_bytes()), "*".repeat(2000) + "\n");
    }

    #[test]
    fn what_is_held_back_does_not_depend_on_a_guess_being_close() {
        let mask = Mask::new(["secret-value"].into_iter());
        let released =
            |guess: &str| mask.pass(&mut Held::default(), format!("{:40}{guess}", "").as_bytes()).len();
        assert_eq!(released("secr"), released("zzzz"));
    }
}
