//! Puts the hidden rounds back into a client's history.

use std::collections::HashMap;

use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use toolcell_policy::Marks;

use super::exposure::{RESTORED, UNKNOWN_REPLY};
use super::recall::{Segment, Source};
use super::record::{Deferred, DeferredResults, ReplyRecord};
use super::references::Dropped;
use super::{ApiClient, History, cache_marks};
use crate::api::entry::{add_calls, calls, last_thinking};
use crate::digest::Key;
use crate::failure::Result;
use crate::json::Loose;

/// What became of the replies in a client's history, and what is left to do about their deferred calls.
#[derive(Default)]
pub(crate) struct Restored {
    /// The last reply's calls that have yet to run, and the entries that go after their answers.
    pub(crate) waiting: Option<(Deferred, Vec<Value>)>,
    /// Calls that never ran although the model has spoken since, with the answers that stand for them.
    pub(crate) passed: Vec<(Deferred, DeferredResults)>,
    /// The client has answered calls of a reply that the host does not know, which may have had deferred calls too.
    pub(crate) may_have_lost_calls: bool,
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
                        && calls(&entries).next().is_some()
                        && holds_only_results(segments.as_slice());
                    self.push_reply(self.as_sent(entries, has_offers, &mut restored.dropped));
                    None
                }
                Source::Plain(_) => {
                    restored.found += 1;
                    self.push_reply(self.as_sent(entries, has_offers, &mut restored.dropped));
                    None
                }
                Source::Edited(deferred) => {
                    restored.missing += 1;
                    let mut entries = self.as_sent(entries, true, &mut restored.dropped);
                    add_calls(&mut entries, self.dialect.entries(&deferred.reply), &deferred.call_ids);
                    self.push_reply(entries);
                    Some(deferred)
                }
                Source::Recorded(record) => {
                    restored.found += 1;
                    self.replay(&entries, *record, &mut restored.dropped)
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
                    let results = deferred.interrupted(self.dialect.format(), self.room)?;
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
    fn as_sent(&self, reply: Vec<Value>, has_offers: bool, dropped: &mut Dropped) -> Vec<Value> {
        if has_offers { dropped.count(reply, |reply| self.dialect.without_thinking(reply)) } else { reply }
    }

    fn replay(&mut self, shown: &[Value], record: ReplyRecord, dropped: &mut Dropped) -> Option<Deferred> {
        let ReplyRecord { mut entries, start, showed_thinking, room, deferred, user_words, .. } = record;
        self.user_texts.add_kept(user_words);
        let client_dropped_it = showed_thinking && last_thinking(shown).is_none();
        if last_thinking(&entries).is_some() && (client_dropped_it || !self.is_at(&start)) {
            dropped.thinking += usize::from(!client_dropped_it);
            entries = self.dialect.without_thinking(entries);
        }
        cache_marks::carry_over(shown, &mut entries);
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
        let found = client.journal_of(group[0]).read(keys.clone()).await?;
        stored.extend(keys.into_iter().zip(found).filter_map(|(key, found)| Some((key, found?))));
    }
    Ok(stored)
}

/// Whether the client has answered, and the model has not spoken since.
fn holds_only_results(segments: &[Segment]) -> bool {
    const RESULT_IDS: [&str; 4] = ["tool_use_id", "tool_call_id", "call_id", "approval_request_id"];
    let is_result = |part: &Value| RESULT_IDS.iter().any(|key| part[key].is_string());
    let has_result = |entry: &Value| is_result(entry) || entry["content"].items().iter().any(is_result);
    !segments.iter().any(Segment::is_reply) && segments.iter().flat_map(|it| &it.entries).any(has_result)
}
