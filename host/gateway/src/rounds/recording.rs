//! Stores what a later request needs of a reply, and marks the attempt as answered.

use serde_json::Value;
use toolcell_store::{WriteBatch, Written};
use toolcell_wire::Format;

use super::journal::{require_room, warn_of_loss};
use super::{Prompt, ToolLoop};
use crate::api::entry::last_thinking;
use crate::failure::Result;
use crate::history::index::{self, Origin};
use crate::history::record::{ReplyRecord, response_key};
use crate::history::seen::bare_text;
use crate::history::{references, user_words};
use crate::json::{Loose, mint_id};

impl ToolLoop<'_> {
    /// The entries of `record` go after the rounds.
    pub(super) async fn record(&mut self, reply: &Value, mut record: ReplyRecord) -> Result<()> {
        let Prompt { client, body, tools, seen, last_reply, history, .. } = &mut self.prompt;
        let (format, shown) = (client.dialect.format(), client.dialect.as_seen(reply));
        let behind_id = (format == Format::OpenAiResponses && body["store"] != false).then(|| ReplyRecord {
            user_words: user_words::newest(&history.user_texts(&[])),
            ..record.clone()
        });
        let mut origin = Origin {
            record: Some(mint_id("reply")),
            conversation: record.conversation.clone(),
            attempt: Some(self.attempt.id().to_owned()),
            parent: last_reply.take(),
            hides: self.rounds > 0 || record.deferred.is_some() || !record.entries.is_empty(),
            marks: record.marks.unwrap_or_default(),
            bare_text: None,
        };
        record.showed_thinking = last_thinking(&shown).is_some();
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
            behind_id.iter().for_each(|record| batch.put(response_key(reply["id"].text()), record));
            if let Some(key) = &origin.record {
                references::note(client, body, reply, &shown, &mut batch);
                batch.put(key, &record);
                record.deferred.iter().for_each(|deferred| batch.put(&deferred.key, &Value::Null));
            }
            index::list(client, &seen, &origin, &mut batch).await?;
            match self.attempt.finish(batch).await? {
                Written::Changed => {}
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
