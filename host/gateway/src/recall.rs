//! Finds the record behind each reply in a client's history.
//!
//! A record's key is the hash of all that the client saw up to and including the reply. The system prompt is
//! left out, since many change with every request. But then two users of one caller could have the same
//! messages and reply, and differ only there. When that happens the first record is marked as contested, the
//! second goes under a key that includes the system prompt, and neither is restored under any other.

use http::StatusCode;
use serde_json::Value;

use crate::dialect::Dialect;
use crate::digest::{Digest, Key};
use crate::entry::{calls, is_instruction, texts};
use crate::failure::Failure;
use crate::journal::{Journal, Record, Writes, item_key};
use crate::json::Loose;

const MAX_REPLIES: usize = 10_000;

/// A stretch of a client's history.
pub(crate) enum Span {
    Theirs(Vec<Value>),
    Reply { shown: Vec<Value>, record: Option<Box<Record>> },
}

/// What the client has seen so far.
pub(crate) struct Seen {
    digest: Digest,
    preamble: Key,
}

impl Seen {
    /// Splits `entries` into spans, each reply with its record if there is one.
    pub(crate) async fn recall(
        dialect: &dyn Dialect,
        journal: &Journal<'_>,
        body: &Value,
        mut entries: Vec<Value>,
    ) -> Result<(Self, Vec<Span>), Failure> {
        expand_references(journal, &mut entries).await?;
        let instructions = entries.iter().take_while(|entry| is_instruction(entry)).count();
        let mut seen = Self::begin(dialect, body, &entries[..instructions]);
        let mut entries = entries.into_iter();
        let (mut spans, mut keys) =
            (vec![Span::Theirs(entries.by_ref().take(instructions).collect())], Vec::new());
        while entries.len() > 0 {
            let shown: Vec<_> = match dialect.reply_length(entries.as_slice()) {
                0 => {
                    let entry = entries.next().unwrap_or_default();
                    seen.add_entry(&entry);
                    match spans.last_mut() {
                        Some(Span::Theirs(earlier)) => earlier.push(entry),
                        _ => spans.push(Span::Theirs(vec![entry])),
                    }
                    continue;
                }
                length => entries.by_ref().take(length).collect(),
            };
            keys.push(seen.add_reply(&shown));
            spans.push(Span::Reply { shown, record: None });
        }
        check_count(keys.len())?;
        let mut records = seen.find(journal, keys).await?.into_iter();
        for span in &mut spans {
            if let Span::Reply { record, .. } = span {
                *record = records.next().flatten().map(Box::new);
            }
        }
        Ok((seen, spans))
    }

    fn begin(dialect: &dyn Dialect, body: &Value, instructions: &[Value]) -> Self {
        let mut preamble = Digest::of("preamble");
        preamble.content(&body["system"]);
        preamble.content(&body["instructions"]);
        instructions.iter().for_each(|entry| preamble.value(entry));
        let mut digest = Digest::of("seen").with(dialect.path());
        let end_user = [&body["metadata"]["user_id"], &body["safety_identifier"], &body["user"]];
        end_user.into_iter().chain([&body["previous_response_id"]]).for_each(|value| digest.value(value));
        Self { digest, preamble: preamble.key() }
    }

    fn add_entry(&mut self, entry: &Value) {
        // A Responses message may come with its type or without.
        self.digest.object_without(entry, if entry["role"].is_null() { &[] } else { &["type"] });
    }

    /// Counts only a reply's words and calls: clients drop its thinking, and join or split its blocks.
    fn add_reply(&mut self, shown: &[Value]) -> Key {
        self.digest.text(&texts(shown).flat_map(str::split_whitespace).collect::<String>());
        for call in calls(shown) {
            self.digest.text(call.id);
            match call.input.as_str().map(|text| toolcell_wire::parse_json(text.as_bytes())) {
                Some(Ok(input)) => self.digest.value(&input),
                _ => self.digest.value(call.input),
            }
        }
        self.digest.key()
    }

    async fn find(&self, journal: &Journal<'_>, keys: Vec<Key>) -> Result<Vec<Option<Record>>, Failure> {
        let mut records: Vec<Option<Record>> = journal.read(keys.clone()).await?;
        let is_anothers = |record: &Record| record.is_contested && record.preamble != self.preamble;
        let contested: Vec<_> =
            (0..keys.len()).filter(|at| records[*at].as_ref().is_some_and(is_anothers)).collect();
        let own = journal.read(contested.iter().map(|at| self.own_key(&keys[*at])).collect()).await?;
        for (at, record) in contested.into_iter().zip(own) {
            records[at] = record;
        }
        Ok(records)
    }

    fn own_key(&self, key: &Key) -> Key {
        Digest::of("contested").with(&key.0).with(&self.preamble.0).key()
    }

    /// Names the whole request: this history, and `rest`.
    pub(crate) fn request_digest(&self, rest: &Value) -> Digest {
        let mut digest = self.digest.clone().with("request").with(&self.preamble.0);
        digest.value(rest);
        digest
    }

    /// Adds the record of the reply that the client is about to see.
    pub(crate) async fn remember(
        &mut self,
        journal: &Journal<'_>,
        shown: &[Value],
        mut record: Record,
        writes: &mut Writes,
    ) -> Result<(), Failure> {
        let key = self.add_reply(shown);
        record.preamble = self.preamble.clone();
        match journal.read_one::<Record>(&key).await? {
            Some(other) if other.preamble != self.preamble => {
                writes.put(&key, &Record { is_contested: true, ..other });
                writes.put(&self.own_key(&key), &record);
            }
            earlier => {
                record.is_contested = earlier.is_some_and(|earlier| earlier.is_contested);
                writes.put(&key, &record);
            }
        }
        Ok(())
    }
}

/// Some clients send a stored Responses item back as its id alone.
async fn expand_references(journal: &Journal<'_>, entries: &mut [Value]) -> Result<(), Failure> {
    let references: Vec<_> = entries.iter_mut().filter(|entry| entry["type"] == "item_reference").collect();
    check_count(references.len())?;
    let items = journal.read(references.iter().map(|entry| item_key(entry["id"].text())).collect()).await?;
    for (reference, item) in references.into_iter().zip(items) {
        *reference = item.unwrap_or_else(|| reference.take());
    }
    Ok(())
}

fn check_count(count: usize) -> Result<(), Failure> {
    if count <= MAX_REPLIES {
        return Ok(());
    }
    let message = format!("The history holds over {MAX_REPLIES} replies. Leave the oldest out.");
    Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message))
}
