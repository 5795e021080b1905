//! Finds the record behind each reply in a client's history.
//!
//! A record's key is the hash of all that the client saw up to and including the reply. Two users of one caller
//! can have the same messages and reply, and differ only in the preamble: the system prompt and the tools'
//! `parameters`. So that is in the key too, unless something else tells them apart, since many a system prompt
//! changes with every request.

use http::StatusCode;
use serde_json::Value;
use toolcell_wire::{Format, JsonError, Unclear, parse_exact, parse_json};

use super::record::{ReplyRecord, response_key};
use super::{ApiClient, references};
use crate::api::dialect::Dialect;
use crate::api::entry::{calls, is_instruction, texts};
use crate::digest::{Key, KeyHasher};
use crate::failure::{Failure, Result};
use crate::json::Loose;
use crate::tools::offering::selected;

/// The vendors' call ids are longer than this, and random. Some other servers number their calls.
const SHORTEST_UNGUESSABLE_ID: usize = 20;
const MAX_REPLIES: usize = 10_000;

/// A stretch of a client's history: one reply as it was shown, or what the client wrote between two replies.
pub(crate) struct Segment {
    pub(super) entries: Vec<Value>,
    pub(super) is_reply: bool,
    /// If a reply has a record, that goes upstream in its place.
    pub(crate) record: Option<Box<ReplyRecord>>,
}

/// What the client has seen so far.
pub(crate) struct SeenHash {
    digest: KeyHasher,
    preamble: Key,
    has_end_user: bool,
}

impl SeenHash {
    /// Splits `entries` into segments, each reply with its record if there is one.
    pub(crate) async fn recall(
        client: &ApiClient,
        body: &Value,
        mut entries: Vec<Value>,
    ) -> Result<(Self, Vec<Segment>)> {
        let ApiClient { dialect, journal, .. } = client;
        references::expand(client, &mut entries).await?;
        let instructions = entries.iter().take_while(|entry| is_instruction(entry)).count();
        let mut seen = Self::begin(*dialect, body, &entries[..instructions]);
        let (mut entries, mut keys) = (entries.into_iter(), Vec::new());
        let segment = |entries, is_reply| Segment { entries, is_reply, record: None };
        let mut segments = vec![segment(entries.by_ref().take(instructions).collect(), false)];
        while entries.len() > 0 {
            let length = dialect.reply_length(entries.as_slice());
            if length > 0 {
                let shown: Vec<_> = entries.by_ref().take(length).collect();
                keys.push(seen.add_reply(&shown));
                segments.push(segment(shown, true));
            } else if let Some(entry) = entries.next() {
                seen.add_entry(&entry);
                match segments.last_mut().filter(|last| !last.is_reply) {
                    Some(last) => last.entries.push(entry),
                    None => segments.push(segment(vec![entry], false)),
                }
            }
        }
        check_count(keys.len())?;
        let (keys, older_keys): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
        let mut older = journal.read(older_keys.iter().flatten().cloned().collect()).await?.into_iter();
        let found = journal.read(keys).await?.into_iter().zip(older_keys);
        for (reply, (record, older_key)) in segments.iter_mut().filter(|it| it.is_reply).zip(found) {
            reply.record = record.or(older_key.and_then(|_| older.next()?));
        }
        Ok((seen, segments))
    }

    fn begin(dialect: &dyn Dialect, body: &Value, instructions: &[Value]) -> Self {
        let mut preamble = KeyHasher::of("preamble");
        preamble.content(&body["system"]);
        preamble.content(&body["instructions"]);
        instructions.iter().for_each(|entry| preamble.value(entry));
        preamble.value(&body["prompt"]);
        let selectors = body["tools"].items().iter().filter(|tool| selected(&tool["type"]).is_some());
        let parameters = selectors.map(|selector| &selector["parameters"]).filter(|given| !given.is_null());
        parameters.for_each(|given| preamble.value(given));
        let mut digest = KeyHasher::of("seen").with(dialect.format().path());
        let end_user = [&body["metadata"]["user_id"], &body["safety_identifier"], &body["user"]];
        end_user.into_iter().chain([&body["previous_response_id"]]).for_each(|value| digest.value(value));
        let has_end_user = end_user.iter().any(|name| !name.text().is_empty());
        Self { digest, preamble: preamble.key(), has_end_user }
    }

    fn add_entry(&mut self, entry: &Value) {
        // A Responses message may come with its type or without.
        self.digest.object_without(entry, if entry["role"].is_null() { &[] } else { &["type"] });
    }

    /// Gives the key of the reply's record and, for a history with a -0, the key that the first release used.
    ///
    /// Only a reply's words and calls count: clients drop its thinking, and join or split its blocks.
    pub(crate) fn add_reply(&mut self, shown: &[Value]) -> (Key, Option<Key>) {
        self.digest.text(&texts(shown).map(without_whitespace).collect::<String>());
        let mut is_told_apart = self.has_end_user;
        for call in calls(shown) {
            is_told_apart |= call.id.len() >= SHORTEST_UNGUESSABLE_ID;
            self.digest.text(call.id);
            let text = call.input.as_str().map(|text| if text.trim().is_empty() { "{}" } else { text });
            self.digest.value(text.and_then(parse_arguments).as_ref().unwrap_or(call.input));
        }
        let under = (!is_told_apart).then(|| self.digest.clone().with("under").with(&self.preamble));
        let digest = under.as_ref().unwrap_or(&self.digest);
        digest.unsigned_key().map_or_else(|| (digest.key(), None), |key| (key, Some(digest.key())))
    }

    /// Hashes the whole request: this history, and the `rest` of the body.
    pub(crate) fn request_hash(&self, rest: &Value) -> KeyHasher {
        let mut digest = self.digest.clone().with("request").with(&self.preamble);
        digest.object_without(rest, &["stream", "stream_options"]);
        digest
    }
}

/// Renames a request's `previous_response_id` for the upstream, and puts that response's record before the history.
pub(crate) async fn continue_response(
    client: &ApiClient,
    body: &mut Value,
    segments: &mut Vec<Segment>,
) -> Result<()> {
    let id = &body["previous_response_id"];
    if client.dialect.format() != Format::OpenAiResponses || id.is_null() {
        return Ok(());
    }
    let Some(record) = client.journal.read_one::<Box<ReplyRecord>>(&response_key(id.text())).await? else {
        let message = format!(
            "Previous response with id '{:.128}' not found. It has expired, was not stored, or did not come from \
             this host. Send the whole history instead.",
            id.text()
        );
        return Err(Failure::new(StatusCode::BAD_REQUEST, "previous_response_not_found", message));
    };
    body.set("previous_response_id", record.upstream_id.clone());
    // Results must come before any message, a system one too.
    segments.insert(0, Segment { entries: Vec::new(), is_reply: true, record: Some(record) });
    Ok(())
}

/// If a key is given twice, a client keeps the last value. Other unclear arguments count as text.
fn parse_arguments(text: &str) -> Option<Value> {
    match parse_exact(text.as_bytes()) {
        Err(JsonError::Unclear(Unclear::KeyTwice(_))) => parse_json(text.as_bytes()).ok(),
        parsed => parsed.ok(),
    }
}

pub(crate) fn check_count(count: usize) -> Result<()> {
    if count <= MAX_REPLIES {
        return Ok(());
    }
    let message = format!("The history holds over {MAX_REPLIES} replies. Leave the oldest out.");
    Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message))
}

fn without_whitespace(text: &str) -> String {
    if !text.is_ascii() {
        return text.split_whitespace().collect();
    }
    // The loop has no branch, since the CPU cannot predict where the spaces are.
    let (mut kept, mut length) = (vec![0; text.len()], 0);
    for byte in text.bytes() {
        kept[length] = byte;
        length += usize::from(!matches!(byte, b' ' | b'\t'..=b'\r'));
    }
    kept.truncate(length);
    String::from_utf8(kept).unwrap_or_default()
}

#[test]
fn ascii_loses_the_same_whitespace_as_other_text() {
    let ascii: String = (0..128u8).map(char::from).collect();
    assert_eq!(without_whitespace(&ascii) + "é", without_whitespace(&(ascii + "\u{a0}é")));
}
