//! Finds the record behind each reply in a client's history.
//!
//! A record's key is the hash of all that the client saw up to and including the reply. Two users of one caller
//! can have the same messages and reply, and differ only in the preamble: the system prompt and the tools'
//! `parameters`. So that is in the key too, unless something else tells them apart, since many a system prompt
//! changes with every request.

use http::StatusCode;
use serde_json::Value;
use toolcell_policy::Caller;
use toolcell_wire::{JsonError, Unclear, parse_exact, parse_json};

use crate::dialect::Dialect;
use crate::digest::{Digest, Key};
use crate::entry::{calls, is_instruction, texts};
use crate::failure::Failure;
use crate::journal::{Journal, Record};
use crate::json::Loose;
use crate::offering::selected;
use crate::references;

/// The vendors' ids are longer, and random. Some other servers count theirs.
const SHORTEST_UNGUESSABLE_ID: usize = 20;
const MAX_REPLIES: usize = 10_000;

/// A stretch of a client's history.
pub(crate) enum Span {
    Theirs(Vec<Value>),
    Reply { shown: Vec<Value>, record: Option<Box<Record>> },
}

impl Span {
    pub(crate) fn reply(shown: Vec<Value>, record: Option<Record>) -> Self {
        Self::Reply { shown, record: record.map(Box::new) }
    }

    /// The entries that go upstream as the client wrote them.
    pub(crate) fn forwarded(&self) -> &[Value] {
        match self {
            Self::Theirs(entries) | Self::Reply { shown: entries, record: None } => entries,
            Self::Reply { .. } => &[],
        }
    }
}

/// Where a reply's record is.
pub(crate) struct ReplyKey {
    pub(crate) key: Key,
    /// Older records of a history with a -0 are here.
    signed: Option<Key>,
}

/// What the client has seen so far.
pub(crate) struct Seen {
    digest: Digest,
    preamble: Key,
    has_end_user: bool,
}

impl Seen {
    /// Splits `entries` into spans, each reply with its record if there is one.
    pub(crate) async fn recall(
        dialect: &dyn Dialect,
        caller: &Caller,
        journal: &Journal,
        body: &Value,
        mut entries: Vec<Value>,
    ) -> Result<(Self, Vec<Span>), Failure> {
        references::expand(caller, journal, &mut entries).await?;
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
            spans.push(Span::reply(shown, None));
        }
        check_count(keys.len())?;
        let (keys, signed): (Vec<_>, Vec<_>) = keys.into_iter().map(|it| (it.key, it.signed)).unzip();
        let mut older = journal.read::<Record>(signed.iter().flatten().cloned().collect()).await?.into_iter();
        let mut records = journal.read::<Record>(keys).await?.into_iter().zip(signed);
        for span in &mut spans {
            if let Span::Reply { record, .. } = span
                && let Some((found, signed)) = records.next()
            {
                *record = found.or(signed.and_then(|_| older.next()?)).map(Box::new);
            }
        }
        Ok((seen, spans))
    }

    fn begin(dialect: &dyn Dialect, body: &Value, instructions: &[Value]) -> Self {
        let mut preamble = Digest::of("preamble");
        preamble.content(&body["system"]);
        preamble.content(&body["instructions"]);
        instructions.iter().for_each(|entry| preamble.value(entry));
        preamble.value(&body["prompt"]);
        let selectors = body["tools"].items().iter().filter(|tool| selected(&tool["type"]).is_some());
        selectors
            .map(|selector| &selector["parameters"])
            .filter(|given| !given.is_null())
            .for_each(|given| preamble.value(given));
        let mut digest = Digest::of("seen").with(dialect.format().path());
        let end_user = [&body["metadata"]["user_id"], &body["safety_identifier"], &body["user"]];
        end_user.into_iter().chain([&body["previous_response_id"]]).for_each(|value| digest.value(value));
        Self {
            digest,
            preamble: preamble.key(),
            has_end_user: end_user.iter().any(|name| !name.text().is_empty()),
        }
    }

    fn add_entry(&mut self, entry: &Value) {
        // A Responses message may come with its type or without.
        self.digest.object_without(entry, if entry["role"].is_null() { &[] } else { &["type"] });
    }

    /// Counts only a reply's words and calls: clients drop its thinking, and join or split its blocks.
    pub(crate) fn add_reply(&mut self, shown: &[Value]) -> ReplyKey {
        self.digest.text(&texts(shown).map(without_whitespace).collect::<String>());
        let mut is_told_apart = self.has_end_user;
        for call in calls(shown) {
            is_told_apart |= call.id.len() >= SHORTEST_UNGUESSABLE_ID;
            self.digest.text(call.id);
            let text = call.input.as_str().map(|text| if text.trim().is_empty() { "{}" } else { text });
            self.digest.value(text.and_then(parse_arguments).as_ref().unwrap_or(call.input));
        }
        let under = (!is_told_apart).then(|| self.digest.clone().with("under").with(&self.preamble.0));
        let digest = under.as_ref().unwrap_or(&self.digest);
        match digest.unsigned_key() {
            Some(key) => ReplyKey { key, signed: Some(digest.key()) },
            None => ReplyKey { key: digest.key(), signed: None },
        }
    }

    /// Names the whole request: this history, and `rest`.
    pub(crate) fn request_digest(&self, rest: &Value) -> Digest {
        let mut digest = self.digest.clone().with("request").with(&self.preamble.0);
        digest.object_without(rest, &["stream", "stream_options"]);
        digest
    }
}

/// Of a key that is given twice, a client keeps the last. Other unclear arguments count as text.
fn parse_arguments(text: &str) -> Option<Value> {
    match parse_exact(text.as_bytes()) {
        Err(JsonError::Unclear(Unclear::KeyTwice(_))) => parse_json(text.as_bytes()).ok(),
        parsed => parsed.ok(),
    }
}

pub(crate) fn check_count(count: usize) -> Result<(), Failure> {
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
    // With no branch, since spaces fall where none could be predicted.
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
