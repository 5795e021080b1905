//! What a plugin's bytes must satisfy before they run: a pin, and a signature.

use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::{Digest, Lock, Pin, Source};
use crate::reader::{Node, Result, Table};

/// What OpenSSH puts before the 32 bytes of an Ed25519 key.
const KEY_PREFIX: &[u8] = b"\0\0\0\x0bssh-ed25519\0\0\0\x20";

/// An Ed25519 public key, written on one line as OpenSSH does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TrustedKey(pub [u8; 32]);

impl TrustedKey {
    pub(crate) fn read_all(node: &Node<'_>) -> Result<Vec<Self>> {
        // An empty list looks as if it trusted nobody, but would trust anybody.
        let if_empty = "is empty; list a key, or remove it to require no signature";
        node.filled_list(|node| node.parsed(str::parse), if_empty)
    }
}

impl std::str::FromStr for TrustedKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut words = text.split_whitespace();
        let is_one_key = words.next() == Some("ssh-ed25519") && !text.trim().contains('\n');
        let bytes = words.next().filter(|_| is_one_key).and_then(|word| BASE64_STANDARD.decode(word).ok());
        let key = bytes.and_then(|bytes| bytes.strip_prefix(KEY_PREFIX)?.try_into().ok());
        key.map(Self)
            .ok_or_else(|| "expected the line in a .pub file, which starts with `ssh-ed25519`".into())
    }
}

impl fmt::Display for TrustedKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ssh-ed25519 {}", BASE64_STANDARD.encode([KEY_PREFIX, &self.0].concat()))
    }
}

/// The checks on one plugin's bytes. A built-in has none: it is part of the host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Provenance {
    /// Its `source`, with `${NAME}` left in place.
    pub written_source: String,
    /// Its entry in the lock file, which may be for an earlier `source`.
    pub pin: Option<Pin>,
    /// One of these must have signed it, if there are any.
    pub trusted_keys: Vec<TrustedKey>,
}

impl Provenance {
    pub(crate) fn read(name: &str, table: &Table<'_>, lock: &Lock, host_keys: &[TrustedKey]) -> Result<Self> {
        let source = table.required("source", "\"tool.wasm\" or \"builtin:files\"")?;
        match (Source::read(source)?, table.get("trusted_keys")) {
            (Source::Builtin(_), Some(keys)) => Err(keys.error("a built-in is not signed; remove this key")),
            (Source::Builtin(_), None) => Ok(Self::default()),
            (kind, keys) => Ok(Self {
                written_source: source.written()?.to_owned(),
                pin: lock.pin_for(name, &kind, source.written()?).cloned(),
                trusted_keys: keys.map_or_else(|| Ok(host_keys.to_vec()), TrustedKey::read_all)?,
            }),
        }
    }

    /// The digest that its present `source` is pinned to.
    pub fn pinned_digest(&self) -> Option<Digest> {
        self.pin.as_ref().filter(|pin| pin.source == self.written_source).map(|pin| pin.digest)
    }

    /// Whether it accepts every signer that `earlier` did.
    pub fn trusts_all_of(&self, earlier: &Self) -> bool {
        let (now, earlier) = (&self.trusted_keys, &earlier.trusted_keys);
        now.is_empty() || (!earlier.is_empty() && earlier.iter().all(|key| now.contains(key)))
    }
}
