//! What flow rules know of each conversation. It is not in the journal, since marks must never be evicted.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use sha2::{Digest, Sha256};

use crate::{Owner, Result, StoreError};

/// The most digests that are kept for one owner in one conversation.
pub(crate) const MAX_DIGESTS: usize = 1000;
/// Past this size, a caller's oldest lists of digests are dropped. That is safe: what is not known is held.
pub(crate) const MAX_KNOWN_BYTES: i64 = 256 << 20;
const DIGEST_DIGITS: usize = 32;

/// A conversation's marks. Each that is up has the text of its cause, which is empty once that has expired or been erased.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StoredMarks {
    /// The conversation has seen something that could be an attack.
    pub untrusted: Option<String>,
    /// The conversation has seen something that could be a secret.
    pub private: Option<String>,
}

/// Marks to add to a conversation's.
#[derive(Clone, Debug)]
pub struct Raise {
    /// Marks belong to the caller's conversation, whichever user raised them. A cause is erased with its user.
    pub owner: Owner,
    /// The conversation's id.
    pub conversation: Arc<str>,
    /// The marks, with their causes.
    pub marks: StoredMarks,
    /// Whether the conversation's marks never expire. No later raise takes that back.
    pub is_lasting: bool,
    /// Whether to wait for the disk. Any raise survives a killed process, but only a durable one a power cut.
    pub is_durable: bool,
    /// The most conversations with marks that the caller may have.
    pub max_conversations: u64,
}

/// A database's conversations.
#[async_trait]
pub trait Conversations: Send + Sync {
    /// The id of the owner's own conversation if that was used within `idle`, and otherwise `fresh`, which then
    /// takes its place. This counts as a use. Of several that ask at once, all get the same id.
    async fn current_conversation(&self, owner: &Owner, fresh: &str, idle: Duration) -> Result<String>;

    /// Adds marks, and renews the conversation's time. A mark that has a cause keeps it.
    ///
    /// Gives false, and changes nothing, if the caller would have more than `max_conversations`.
    async fn raise_marks(&self, raise: Raise) -> Result<bool>;

    /// The marks of one of a caller's conversations.
    async fn marks(&self, caller: &str, conversation: &str) -> Result<StoredMarks>;

    /// Adds digests of links and recipients, of 32 hex digits each, and keeps the newest 1,000. This renews the
    /// conversation's time, and does not wait for the disk.
    async fn learn(&self, owner: &Owner, conversation: &str, digests: Vec<String>) -> Result<()>;

    /// The digests that this owner has learnt in this conversation, oldest first.
    async fn known(&self, owner: &Owner, conversation: &str) -> Result<Vec<String>>;

    /// Ends owners' own conversations that have gone unused for `idle`. Of any other conversation that has had no
    /// write for `keep`, it removes what was learnt, the causes, and the marks unless they are lasting.
    async fn expire_conversations(&self, keep: Duration, idle: Duration) -> Result<()>;
}

/// What a conversation is stored under. It is a hash, since marks outlast a user's erasure and an id can name a person.
pub(crate) fn conversation_key(caller: &str, conversation: &str) -> String {
    hex::encode(Sha256::new().chain_update(caller).chain_update("/").chain_update(conversation).finalize())
}

pub(crate) fn check_digests(digests: &[String]) -> Result<()> {
    let is_digest =
        |it: &String| it.len() == DIGEST_DIGITS && it.bytes().all(|byte| byte.is_ascii_hexdigit());
    if digests.iter().all(is_digest) {
        Ok(())
    } else {
        Err(StoreError::Query("a digest to learn must be 32 hex digits".into()))
    }
}

/// The stored list of the last [`MAX_DIGESTS`] different digests.
pub(crate) fn join_newest<'a>(digests: impl DoubleEndedIterator<Item = &'a str>) -> String {
    let mut seen = HashSet::new();
    let mut newest: Vec<_> = digests.rev().filter(|digest| seen.insert(*digest)).take(MAX_DIGESTS).collect();
    newest.reverse();
    newest.join(",")
}

/// The digests in a stored list.
pub(crate) fn split(list: &str) -> impl DoubleEndedIterator<Item = &str> {
    list.split_terminator(',')
}
