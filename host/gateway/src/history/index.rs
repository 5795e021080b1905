//! Lists every reply that the host has given under how it looks, so that replies which look alike are found together.
//!
//! Most lists have one reply. For words such as "Done.", a full list spills into narrower ones:
//!
//! ```text
//! the reply's key ──► and its question ──► and its whole history
//!                                      └─► and its conversation
//! ```
//!
//! A writer replaces the first list by compare-and-swap or, once that is full, the question's, even if it adds to
//! another. So of two look-alikes that are recorded at once, on any replicas, neither hides the other.

use std::borrow::Cow;
use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};
use toolcell_policy::Marks;
use toolcell_store::{ScopedJournal, WriteBatch};

use super::ApiClient;
use super::seen::{Look, SeenReply};
use crate::digest::{Fingerprint, Key, KeyHasher};
use crate::failure::Result;

const MAX_LISTED: usize = 8;

/// What is known of a reply without its record.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The key of its record. None if that did not fit, or is an earlier release's.
    pub(crate) record: Option<Key>,
    pub(crate) conversation: Option<String>,
    pub(crate) attempt: Option<String>,
    /// The reply before it, if the host knew which that was.
    pub(crate) parent: Option<Parent>,
    /// Whether it has hidden rounds, or calls of the host's that wait or were refused.
    pub(crate) hides: bool,
    pub(crate) marks: Marks,
    /// Set if its record is only this text. A client that sends that text back then saves the read of the record.
    pub(crate) bare_text: Option<Fingerprint>,
}

/// Names a reply's record, and says how that reply looked.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Parent {
    pub(super) record: Key,
    pub(super) question: Fingerprint,
    pub(super) reply: Fingerprint,
}

/// A listed reply, which one in a client's history may be.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Candidate {
    pub(super) look: Look,
    pub(super) origin: Origin,
    /// It stands for any number of replies that a full list had no room for, and has only what they share.
    pub(super) is_summary: bool,
}

impl Candidate {
    /// `look` has what the list's replies share, beside their question. A summary's `depth` is the greatest of theirs.
    fn summary(&self, look: Look, conversation: Option<&str>) -> Self {
        let Origin { hides, marks, .. } = self.origin;
        let origin =
            Origin { hides, marks, conversation: conversation.map(str::to_owned), ..Origin::default() };
        Self { look: Look { question: self.look.question, ..look }, origin, is_summary: true }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct List {
    /// Random, so that every write changes the bytes that a rival compares.
    version: u64,
    candidates: Vec<Candidate>,
}

impl List {
    fn is_full(&self) -> bool {
        self.candidates.iter().filter(|it| !it.is_summary).count() >= MAX_LISTED
    }

    /// The oldest reply makes room, since trimmed histories keep the newest.
    fn add(&mut self, candidate: Candidate, summarise: impl Fn(&Candidate) -> Candidate) {
        if let Some(oldest) = self.candidates.iter().position(|it| !it.is_summary).filter(|_| self.is_full())
        {
            let oldest = self.candidates.remove(oldest);
            self.add_summary(summarise(&oldest));
        }
        self.candidates.push(candidate);
    }

    fn add_summary(&mut self, summary: Candidate) {
        match self.candidates.iter_mut().find(|it| it.is_summary && it.origin == summary.origin) {
            Some(earlier) => earlier.look.depth = earlier.look.depth.max(summary.look.depth),
            None => self.candidates.push(summary),
        }
    }
}

/// Users who have no name may differ only in the preamble, so with `by_preamble` each has a list of their own.
fn history_key(reply: &SeenReply, by_preamble: bool) -> Key {
    let preamble = by_preamble.then_some(reply.look.preamble);
    KeyHasher::of("by history").with_all(preamble.into_iter().chain([reply.look.history])).key()
}

fn conversation_key(reply: &SeenReply, conversation: &str) -> Key {
    KeyHasher::of("by conversation").with(&reply.question_key).with(conversation).key()
}

/// The lists that some replies could be in.
#[derive(Default)]
pub(super) struct Index<'a> {
    lists: HashMap<Cow<'a, str>, Arc<List>, RandomState>,
    conversation: Option<&'a str>,
}

impl<'a> Index<'a> {
    pub(super) async fn read(
        journal: &ScopedJournal,
        replies: &'a [Arc<SeenReply>],
        conversation: Option<&'a str>,
    ) -> Result<Self> {
        let mut index = Self {
            lists: HashMap::with_capacity_and_hasher(2 * replies.len(), RandomState::default()),
            conversation,
        };
        index.read_lists(journal, &Vec::from_iter(replies.iter().map(Arc::as_ref))).await.map(|()| index)
    }

    /// Each read shows which lists are full, and so which to read next.
    async fn read_lists(&mut self, journal: &ScopedJournal, replies: &[&'a SeenReply]) -> Result<()> {
        self.read_missing(journal, replies.iter().map(|reply| Cow::from(&reply.key)).collect()).await?;
        let mut spilled = Vec::from_iter(replies.iter().filter(|reply| self.is_full(&reply.key)));
        self.read_missing(journal, spilled.iter().map(|reply| Cow::from(&reply.question_key)).collect())
            .await?;
        spilled.retain(|reply| self.is_full(&reply.question_key));
        let narrowest =
            spilled.into_iter().flat_map(|reply| self.narrowest_keys(reply)).map(Cow::from).collect();
        self.read_missing(journal, narrowest).await
    }

    async fn read_missing(&mut self, journal: &ScopedJournal, mut keys: Vec<Cow<'a, str>>) -> Result<()> {
        let empty = Arc::<List>::default();
        keys.retain(|key| match self.lists.entry(key.clone()) {
            Entry::Vacant(place) => {
                place.insert(Arc::clone(&empty));
                true
            }
            Entry::Occupied(_) => false,
        });
        let lists = journal.read_shared::<List>(&Vec::from_iter(keys.iter().map(Cow::as_ref))).await?;
        self.lists.extend(keys.into_iter().zip(lists).filter_map(|(key, list)| Some((key, list?))));
        Ok(())
    }

    fn list_mut(&mut self, key: &str) -> &mut List {
        Arc::make_mut(self.lists.entry(key.to_owned().into()).or_default())
    }

    pub(super) fn is_full(&self, key: &str) -> bool {
        self.lists.get(key).is_some_and(|list| list.is_full())
    }

    fn listed(&self, key: &str) -> &[Candidate] {
        self.lists.get(key).map_or(&[], |list| &list.candidates)
    }

    /// The lists that a question's full list spills into.
    fn narrowest_keys(&self, reply: &SeenReply) -> Vec<Key> {
        let mut keys = vec![history_key(reply, false), history_key(reply, true)];
        keys.extend(self.conversation.map(|conversation| conversation_key(reply, conversation)));
        keys
    }

    pub(super) fn candidates(&self, reply: &SeenReply) -> Vec<&Candidate> {
        let Some(first) = self.lists.get(reply.key.as_str()) else { return Vec::new() };
        let second = first.is_full().then(|| self.lists.get(reply.question_key.as_str())).flatten();
        let mut found =
            Vec::from_iter(first.candidates.iter().chain(second.map_or(&[][..], |it| &it.candidates)));
        if second.is_some_and(|list| list.is_full()) {
            // A reply is in both of the narrowest lists, and never in two of the first.
            for candidate in self.narrowest_keys(reply).iter().flat_map(|key| self.listed(key)) {
                if !found.contains(&candidate) {
                    found.push(candidate);
                }
            }
        }
        found
    }

    /// Gives the keys of the lists that it changed.
    fn place(&mut self, reply: &SeenReply, candidate: Candidate, has_user: bool) -> Vec<Key> {
        let question = reply.question_key.clone();
        if let Some(key) = [&reply.key, &question].into_iter().find(|key| !self.is_full(key)) {
            self.list_mut(key).candidates.push(candidate);
            return vec![key.clone()];
        }
        // A history that was trimmed down to this exchange looks like one that began with it.
        let summary = candidate.summary(Look { depth: candidate.look.depth.min(1), ..Look::default() }, None);
        self.list_mut(&question).add_summary(summary);

        let by_history = history_key(reply, candidate.origin.hides && !has_user);
        let summarise =
            |it: &Candidate| it.summary(Look { history: it.look.history, ..Look::default() }, None);
        self.list_mut(&by_history).add(candidate.clone(), summarise);

        let Some(conversation) = candidate.origin.conversation.clone() else {
            return vec![question, by_history];
        };
        let by_conversation = conversation_key(reply, &conversation);
        let summarise = |it: &Candidate| {
            it.summary(Look { depth: it.look.depth, ..Look::default() }, Some(&conversation))
        };
        self.list_mut(&by_conversation).add(candidate, summarise);
        vec![question, by_history, by_conversation]
    }
}

/// Adds to `batch` what lists `reply`. The batch gives `Changed` if a look-alike is listed before it is written.
pub(crate) async fn list(
    client: &ApiClient,
    reply: &SeenReply,
    origin: &Origin,
    batch: &mut WriteBatch,
) -> Result<()> {
    // The question's list is read in case the first is full, which saves a second trip to the database.
    let (mut stored, released) =
        client.read_with_released(vec![reply.key.clone(), reply.question_key.clone()], reply).await?;
    let (second, first) = (stored.pop().flatten(), stored.pop().flatten());
    let parse =
        |stored: &Option<Vec<u8>>| stored.as_deref().and_then(ScopedJournal::parse).unwrap_or_default();
    let mut index = Index { conversation: origin.conversation.as_deref(), ..Index::default() };
    index.lists.insert(Cow::from(&reply.key), parse(&first));
    if index.is_full(&reply.key) {
        index.lists.insert(Cow::from(&reply.question_key), parse(&second));
    }
    index.read_lists(&client.journal, &[reply]).await?;

    // An earlier release listed nothing, so its record of a look-alike is listed now.
    let released = released.map(|record| Candidate {
        look: Look { detail: None, ..reply.look.clone() },
        origin: Origin { hides: record.hides(), ..Origin::default() },
        is_summary: false,
    });
    let released = released.filter(|released| !index.candidates(reply).contains(&released));
    let ours = Candidate { look: reply.look.clone(), origin: origin.clone(), is_summary: false };

    // If a retry repeats its attempt's reply, that is still one reply.
    let is_ours =
        |it: &Candidate| it.origin.attempt == origin.attempt && it.origin.conversation == origin.conversation;
    for list in index.lists.values_mut().filter(|list| list.candidates.iter().any(is_ours)) {
        Arc::make_mut(list).candidates.retain(|it| !is_ours(it));
    }
    let has_spilled = index.is_full(&reply.key);
    let (guarded, expected) = if has_spilled { (&reply.question_key, second) } else { (&reply.key, first) };
    let mut changed = vec![guarded.clone()];
    for candidate in [ours].into_iter().chain(released) {
        index.read_lists(&client.journal, &[reply]).await?;
        changed.extend(index.place(reply, candidate, client.user.is_some()));
    }
    for (key, list) in index.lists.into_iter().filter(|(key, _)| changed.iter().any(|it| it == key)) {
        batch.put(key, &List { version: rand::random(), ..Arc::unwrap_or_clone(list) });
    }
    // This counts as a use of the first list, which must not be evicted before those that it spills into.
    batch.release.extend(has_spilled.then(|| reply.key.clone()));
    batch.guard = Some((guarded.clone(), expected));
    Ok(())
}
