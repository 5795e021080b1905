//! A conversation's name, which either its client or the host chose.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

const MAX_BYTES: usize = 256;
const PREFIX: &str = "conv_";
/// How far one replica's clock may be ahead of another's.
const CLOCK_SKEW: Duration = Duration::from_hours(24);

/// Names a conversation among those of one caller.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ConversationId(Arc<str>);

impl ConversationId {
    /// The error says what an id must be.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() || text.len() > MAX_BYTES || text.contains(char::is_control) {
            return Err("a conversation's id is 1 to 256 bytes of text, with no control characters".into());
        }
        Ok(Self(text.into()))
    }

    /// A new id. It holds the time, so that the host can tell a new conversation from one whose marks have expired.
    pub fn mint() -> Self {
        let (seconds, random) = (since_1970().as_secs(), rand::random::<u128>() >> 40);
        Self(format!("{PREFIX}{seconds:010x}{random:022x}").into())
    }

    /// The id, which may be a client's text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// How long ago the host minted it. None if a client chose it.
    pub(super) fn age(&self) -> Option<Duration> {
        let digits = self.0.strip_prefix(PREFIX).filter(|digits| digits.len() == 32)?;
        let minted = Duration::from_secs(u64::from_str_radix(digits.get(..10)?, 16).ok()?);
        (minted < since_1970() + CLOCK_SKEW).then(|| since_1970().saturating_sub(minted))
    }
}

fn since_1970() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl fmt::Display for ConversationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
