//! The operator's token, which opens the console and `/admin`.

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::caller::{self, Caller};
use crate::reader::{Node, Result};

/// Guesses are not rate limited, so a token must be too long to guess.
const MIN_LENGTH: usize = 16;

/// The operator's token, of which only the digest is kept.
#[derive(Clone)]
pub struct OperatorToken([u8; 32]);

impl OperatorToken {
    /// Reads a token. The error says what a token must be, and does not quote `text`.
    pub fn parse(text: &str) -> Result<Self, String> {
        match caller::hash_key(text) {
            Ok(digest) if text.len() >= MIN_LENGTH => Ok(Self(digest)),
            _ => Err(format!(
                "a token is at least {MIN_LENGTH} visible ASCII characters, such as `openssl rand -hex 32` prints"
            )),
        }
    }

    /// Whether `offered` is the token, in constant time.
    pub fn matches(&self, offered: &[u8]) -> bool {
        self.0.ct_eq(&<[u8; 32]>::from(Sha256::digest(offered))).into()
    }

    /// Reads the `[admin]` table.
    pub(crate) fn read(node: &Node<'_>, callers: &[Caller]) -> Result<Option<Self>> {
        let table = node.table(&["token", "token_sha256"])?;
        let token = match (table.get("token"), table.get("token_sha256")) {
            (None, None) => return Ok(None),
            (Some(token), None) => token.parsed_secret(Self::parse)?,
            (None, Some(digest)) => Self(digest.parsed_secret(caller::parse_digest)?),
            (Some(_), Some(_)) => return Err(node.error("takes only one of `token` and `token_sha256`")),
        };
        match callers.iter().find(|caller| caller.keys().contains(&token.0)) {
            Some(caller) => Err(node.error(format!(
                "the token is also the key of caller `{}`, which could then approve its own calls; give each its own",
                caller.name()
            ))),
            None => Ok(Some(token)),
        }
    }
}

impl std::fmt::Debug for OperatorToken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("OperatorToken").finish_non_exhaustive()
    }
}
