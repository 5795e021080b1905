//! Puts the hidden rounds back into a client's history.

use std::collections::HashMap;

use http::{HeaderMap, HeaderValue};
use toolcell_policy::Marks;
use toolcell_wire::{Entry, Format};

use super::exposure::{RESTORED, UNKNOWN_REPLY};
use super::recall::{Segment, Source};
use super::record::{Deferred, DeferredResults, ReplyRecord};
use super::references::Dropped;
use super::seen::arguments::amend;
use super::{ApiClient, History, has_signed_thinking};
use crate::digest::Key;
use crate::failure::Result;
use crate::versions::Stored;

/// What became of the replies in a client's history, and what is left to do about their deferred calls.
#[derive(Default)]
pub(crate) struct Restored {
    /// The last reply's calls that have yet to run, and the entries that go after their answers.
    pub(crate) waiting: Option<(Deferred, Vec<Entry>)>,
    /// Calls that never ran although the model has spoken since, with the answers that stand for them.
    pub(crate) passed: Vec<(Deferred, DeferredResults)>,
    /// The client has answered calls of a reply that the host does not know, which may have had deferred calls too.
    pub(crate) may_have_lost_calls: bool,
    /// Each id that the client was given for a call, with the model's own, where the two differ.
    pub(crate) renamed_calls: Vec<(String, String)>,
    found: usize,
    missing: usize,
    dropped: Dropped,
}

impl Restored {
    /// Tells the client what became of the replies in its history.
    pub(crate) fn describe(&self, headers: &mut HeaderMap) {
        let Self { found, missing, dropped: Dropped { thinking, items }, .. } = *self;
        let mut counts = format!("restored={found}, missing={missing}, thinking-dropped={thinking}");
        if items > 0 {
            counts += &format!(", items-dropped={items}");
        }
        if let (Ok(counts), 1..) = (HeaderValue::try_from(counts), found + missing) {
            headers.insert("toolcell-history", counts);
        }
    }
}

impl History {
    /// Appends `segments`, with each reply's record in place of the reply.
    pub(crate) async fn restore(
        &mut self,
        client: &ApiClient,
        segments: Vec<Segment>,
        dropped: Dropped,
        has_offers: bool,
    ) -> Result<Restored> {
        let mut all_stored = read_deferred(client, &segments).await?;
        segments.iter().for_each(|segment| self.expose_to(segment));
        let (mut restored, mut segments) =
            (Restored { dropped, ..Restored::default() }, segments.into_iter());
        while let Some(Segment { entries, source }) = segments.next() {
            let deferred = match source {
                Source::Client => {
                    self.push_theirs(entries);
                    None
                }
                Source::Unknown => {
                    restored.missing += 1;
                    restored.may_have_lost_calls |= has_offers
                        && entries.iter().any(Entry::has_calls)
                        && holds_only_results(segments.as_slice());
                    let entries = self.as_sent(entries, has_offers, &mut restored.dropped);
                    self.entries.extend(entries);
                    None
                }
                Source::Plain(_) => {
                    restored.found += 1;
                    let entries = self.as_sent(entries, has_offers, &mut restored.dropped);
                    self.entries.extend(entries);
                    None
                }
                Source::Edited(deferred) => {
                    restored.missing += 1;
                    let mut entries = self.as_sent(entries, true, &mut restored.dropped);
                    deferred.reply.add_calls_to(&mut entries, &deferred.call_ids);
                    self.entries.extend(entries);
                    Some(deferred)
                }
                Source::Recorded(record) => {
                    restored.found += 1;
                    self.replay(&entries, *record, &mut restored)
                }
            };
            let Some(deferred) = deferred else { continue };
            let stored = all_stored.remove(&deferred.key);
            let is_waiting = deferred.is_waiting(&stored);
            match stored.flatten() {
                Some(results @ DeferredResults { runner: None, .. }) => self.push_results(results),
                // The loop reads their entry again, since another request may start or end the calls meanwhile.
                _ if holds_only_results(segments.as_slice()) => {
                    restored.waiting =
                        Some((deferred, segments.by_ref().flat_map(|it| it.entries).collect()));
                }
                Some(claim) => self.push_results(claim),
                None => {
                    let results = deferred.interrupted(self.room)?;
                    if is_waiting && segments.as_slice().iter().any(Segment::is_reply) {
                        restored.passed.push((deferred, results.clone()));
                    }
                    self.push_results(results);
                }
            }
        }
        Ok(restored)
    }

    fn expose_to(&mut self, segment: &Segment) {
        match &segment.source {
            Source::Client => self.exposure.add_from_client(&segment.entries),
            Source::Unknown | Source::Edited(_) => self.exposure.add(Marks::BOTH, UNKNOWN_REPLY),
            Source::Plain(marks) => {
                self.exposure.add(*marks, RESTORED);
                self.exposure.add_from_model(&segment.entries);
            }
            Source::Recorded(record) => self.exposure.add_restored(record.marks),
        }
    }

    /// A reply without its record. If there could have been hidden rounds, its thinking may be bound to those.
    fn as_sent(&self, reply: Vec<Entry>, has_offers: bool, dropped: &mut Dropped) -> Vec<Entry> {
        // Chat's reasoning is bound to nothing, and some servers want theirs back.
        let is_unbound =
            |entry: &Entry| self.upstream.1 == Format::OpenAiChat && entry.format() != Format::OpenAiChat;
        // Clients send back blank text and arguments that were cut off, which the APIs refuse.
        if has_offers && !reply.iter().all(|entry| is_unbound(entry) || entry.is_plain_text()) {
            dropped.count(reply, Entry::without_thinking)
        } else {
            reply
        }
    }

    fn replay(&mut self, shown: &[Entry], record: ReplyRecord, restored: &mut Restored) -> Option<Deferred> {
        let ReplyRecord {
            mut entries,
            start,
            upstream,
            showed_thinking,
            room,
            deferred,
            user_words,
            renamed_calls,
            ..
        } = record;
        self.earlier_words.extend(user_words);
        amend(&mut entries, shown, &renamed_calls);
        restored.renamed_calls.extend(renamed_calls);
        if showed_thinking && !has_signed_thinking(shown) && has_signed_thinking(&entries) {
            entries = Entry::without_thinking(entries);
        }
        let (mut entries, has_lost_thinking) = self.admit(entries, &start, upstream.as_deref());
        restored.dropped.thinking += usize::from(has_lost_thinking);
        Entry::carry_cache_marker(shown, &mut entries);
        self.push_ours(entries);
        self.room = room;
        deferred
    }

    pub(crate) fn push_results(&mut self, results: DeferredResults) {
        self.exposure.add_restored(results.marks);
        self.push_ours(results.answers);
        self.room = results.room;
    }
}

/// What the journal has under the key of each reply's deferred calls.
async fn read_deferred(
    client: &ApiClient,
    segments: &[Segment],
) -> Result<HashMap<Key, Option<DeferredResults>>> {
    let (released, own): (Vec<_>, Vec<_>) =
        segments.iter().filter_map(Segment::deferred).partition(|deferred| deferred.is_before_users);
    let mut stored = HashMap::new();
    for group in [released, own].into_iter().filter(|group| !group.is_empty()) {
        let keys: Vec<_> = group.iter().map(|deferred| deferred.key.clone()).collect();
        let found = client.journal_of(group[0]).read::<Option<Stored<_>>>(keys.clone()).await?;
        stored.extend(
            keys.into_iter()
                .zip(found)
                .filter_map(|(key, found)| Some((key, open_results(found, client.format)?))),
        );
    }
    Ok(stored)
}

/// What the journal has under the key of deferred calls: nothing, null while they wait, or their results.
pub(crate) fn open_results(
    stored: Option<Option<Stored<DeferredResults>>>,
    format: Format,
) -> Option<Option<DeferredResults>> {
    stored?.map_or(Some(None), |results| results.open(format).map(Some))
}

/// Whether the client has answered, and the model has not spoken since.
fn holds_only_results(segments: &[Segment]) -> bool {
    !segments.iter().any(Segment::is_reply)
        && segments.iter().flat_map(|it| &it.entries).any(Entry::has_results)
}
