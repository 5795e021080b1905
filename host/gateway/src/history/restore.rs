//! Puts the hidden rounds back into a client's history.

use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use toolcell_store::ScopedJournal;

use super::recall::Segment;
use super::record::{Deferred, DeferredResults, ReplyRecord};
use super::references::Dropped;
use super::{History, cache_marks};
use crate::api::entry::last_thinking;
use crate::failure::Result;
use crate::json::Loose;

/// What became of the replies in a client's history, and what is left to do about their deferred calls.
#[derive(Default)]
pub(crate) struct Restored {
    /// The last reply's calls that have yet to run, and the entries that go after their answers.
    pub(crate) waiting: Option<(Deferred, Vec<Value>)>,
    /// Calls that never ran although the model has spoken since, with the answers that stand for them.
    pub(crate) passed: Vec<(Deferred, DeferredResults)>,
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
        journal: &ScopedJournal,
        segments: Vec<Segment>,
        dropped: Dropped,
        has_offers: bool,
    ) -> Result<Restored> {
        let deferred = segments.iter().filter_map(|it| it.record.as_ref()?.deferred.as_ref());
        let keys = deferred.map(|deferred| deferred.key.clone()).collect();
        let mut all_stored = journal.read::<Option<DeferredResults>>(keys).await?.into_iter();
        let (mut restored, mut segments) =
            (Restored { dropped, ..Restored::default() }, segments.into_iter());
        while let Some(Segment { mut entries, is_reply, record }) = segments.next() {
            let Some(record) = record else {
                restored.missing += usize::from(is_reply);
                // An unknown reply may have had hidden rounds, to which its thinking is bound.
                if is_reply && has_offers {
                    entries = restored.dropped.count(entries, |reply| self.dialect.without_thinking(reply));
                }
                self.push_theirs(entries);
                continue;
            };
            restored.found += 1;
            let Some(deferred) = self.replay(&entries, *record, &mut restored.dropped) else { continue };
            let stored = all_stored.next().flatten();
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
                    if is_waiting && segments.as_slice().iter().any(|later| later.is_reply) {
                        restored.passed.push((deferred, results.clone()));
                    }
                    self.push_results(results);
                }
            }
        }
        Ok(restored)
    }

    fn replay(&mut self, shown: &[Value], record: ReplyRecord, dropped: &mut Dropped) -> Option<Deferred> {
        let ReplyRecord { mut entries, start, showed_thinking, room, deferred, .. } = record;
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
        self.push_ours(results.answers);
        self.room = results.room;
    }
}

/// Whether the client has answered, and the model has not spoken since.
fn holds_only_results(segments: &[Segment]) -> bool {
    const RESULT_IDS: [&str; 4] = ["tool_use_id", "tool_call_id", "call_id", "approval_request_id"];
    let is_result = |part: &Value| RESULT_IDS.iter().any(|key| part[key].is_string());
    let has_result = |entry: &Value| is_result(entry) || entry["content"].items().iter().any(is_result);
    !segments.iter().any(|it| it.is_reply) && segments.iter().flat_map(|it| &it.entries).any(has_result)
}
