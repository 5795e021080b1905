//! Stores what a later request needs of a reply, and marks the attempt as answered.

use toolcell_store::{WriteBatch, Written};
use toolcell_wire::{Reply, mint_id};

use super::journal::{require_room, warn_of_loss};
use super::{Prompt, ToolLoop};
use crate::failure::Result;
use crate::history::chain::input_key;
use crate::history::index::{self, Origin};
use crate::history::record::{ReplyRecord, response_key};
use crate::history::seen::bare_text;
use crate::history::{has_signed_thinking, references, user_words};

impl ToolLoop<'_> {
    /// Whether the reply has rounds or calls that the client does not see. `record` does not have the rounds yet.
    pub(super) fn hides(&self, record: &ReplyRecord) -> bool {
        self.rounds > 0 || record.deferred.is_some() || !record.entries.is_empty()
    }

    /// Whether `reply` may be sent before it is recorded. That is so if it is only text, which the client sends back,
    /// in a conversation that is found without it. Were the host killed in between, the next request would only
    /// take it for a stranger's, and raise both marks. Replicas cannot wait for each other's records.
    fn may_record_late(&self, reply: &Reply, record: &ReplyRecord) -> bool {
        let Prompt { sent, tools, is_conversation_named, is_conversation_continued, .. } = &self.prompt;
        !self.sink.assembler.is_streamed()
            && self.services.runtime.config().database.is_none()
            && (*is_conversation_named || *is_conversation_continued)
            && !self.hides(record)
            && matches!(&self.added[..], [only] if only.bare_text().is_some())
            && !self.prompt.asked().is_stored()
            && sent.container().or(reply.container()).is_none()
            && tools.new_offering.is_none()
            && self.held_results.is_none()
    }

    /// The entries of `record` go after the rounds.
    pub(super) async fn record(&mut self, reply: &Reply, mut record: ReplyRecord) -> Result<()> {
        let late = self.may_record_late(reply, &record).then(|| self.services.late_records.begin()).flatten();
        if late.is_some() {
            self.sink.answer_early(reply).await;
        }
        let hides = self.hides(&record);
        let Prompt { client, translation, sent, tools, seen, last_reply, history, chain_link, .. } =
            &mut self.prompt;
        let (asked, shown, key) = (translation.client(), reply.as_seen(), mint_id("reply"));
        record.chain = chain_link.as_ref().map(|link| link.chain_from(&key)).unwrap_or_default();
        let mut behind_id = asked.is_stored().then(|| ReplyRecord {
            user_words: user_words::newest(&history.user_texts(&[])),
            ..record.clone()
        });
        let mut origin = Origin {
            record: Some(key),
            conversation: record.conversation.clone(),
            attempt: Some(self.attempt.id().to_owned()),
            parent: last_reply.take(),
            hides,
            marks: record.marks.unwrap_or_default(),
            bare_text: None,
        };
        record.showed_thinking = has_signed_thinking(&shown);
        record.entries.splice(..0, std::mem::take(&mut self.added));
        origin.bare_text = bare_text(&record.entries).filter(|_| !origin.hides);

        let seen = seen.add_reply(&shown);
        let _lock = self.services.reply_locks.of((&client.journal.namespace.owner, &seen.key)).lock().await;
        loop {
            let mut batch = WriteBatch {
                is_durable: self.attempt.has_effects() || record.deferred.is_some(),
                release: Vec::from_iter(self.held_results.clone()),
                ..WriteBatch::default()
            };
            tools.new_offering.iter().for_each(|offering| batch.put(&tools.offering_key, offering));
            behind_id
                .iter()
                .for_each(|record| batch.put(response_key(reply.id().unwrap_or_default()), record));
            if let Some(key) = &origin.record {
                references::note(asked, sent, reply, &shown, &mut batch);
                batch.put(key, &record);
                record.deferred.iter().for_each(|deferred| batch.put(&deferred.key, &()));
                chain_link.iter().for_each(|link| batch.put(input_key(key), &link.input));
            }
            index::list(client, &seen, &origin, &mut batch).await?;
            match self.attempt.finish(batch).await? {
                Written::Changed => {}
                // The reply is worth more than the means to continue it on an upstream that keeps no state.
                Written::TooLarge | Written::Full if chain_link.take().is_some() => {
                    behind_id.iter_mut().chain([&mut record]).for_each(|record| record.chain.clear());
                }
                // No retry could store such a record either. The next request reports the reply as missing, as if evicted.
                Written::TooLarge if record.deferred.is_none() && origin.record.take().is_some() => {
                    warn_of_loss(
                        &client.journal,
                        "a conversation will go on without the hidden rounds of one reply",
                    );
                }
                written => return require_room(written).map(drop),
            }
        }
    }
}
