//! Hashes of what a client has seen: they are all that the host has to recognise its own replies by.

use serde::{Deserialize, Serialize};
use toolcell_wire::{Entry, Format, Json, Part, Request, ToolCall, ToolKind, parse_exact};
use toolcell_wire::{JsonError, Unclear};

use crate::digest::{Fingerprint, Key, KeyHasher};
use crate::tools::selector::Selector;

/// The vendors' call ids are longer than this, and random. Some other servers number their calls.
const SHORTEST_RANDOM_ID: usize = 20;
const MAX_RECENT: usize = 3;

/// How a reply and the history before it look to the client. An *exchange* is a question with its reply.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Look {
    /// Only the reply's words and calls count: clients drop its thinking, and join or split its blocks.
    pub(super) reply: Fingerprint,
    /// What the client wrote between the reply before and this one.
    pub(super) question: Fingerprint,
    /// Every exchange up to and including this one.
    pub(super) history: Fingerprint,
    /// How many exchanges came before.
    pub(super) depth: usize,
    /// The last few of those, newest first.
    pub(super) recent: Vec<Fingerprint>,
    /// The system prompt, the selectors' `parameters`, and the user's fields as they were written.
    pub(super) preamble: Fingerprint,
    /// The thinking's signature or an item's id, which only some clients send back.
    pub(super) detail: Option<Fingerprint>,
}

/// One reply in a history.
pub(crate) struct SeenReply {
    /// Replies share this key if they have the same call id or, without calls, the same words.
    /// Of several ids, the first random one counts, or else the first.
    pub(crate) key: Key,
    pub(super) look: Look,
    pub(super) has_calls: bool,
    pub(super) has_random_id: bool,
    pub(super) has_thinking: bool,
    /// The hash that earlier releases stored its record under.
    released: KeyHasher,
}

impl SeenReply {
    /// The second key is for a history with a -0, which the first release hashed with its sign.
    pub(super) fn released_keys(&self) -> Vec<Key> {
        self.released.unsigned_key().into_iter().chain([self.released.key()]).collect()
    }
}

/// What the client has seen so far.
pub(crate) struct SeenHash {
    format: Format,
    /// Requests, and the records of earlier releases, are stored under this hash, so its input must never change.
    whole: KeyHasher,
    preamble: Key,
    has_user_field: bool,
    question: KeyHasher,
    /// The fields of the next reply's look that do not depend on that reply.
    before: Look,
}

impl SeenHash {
    /// `instructions` are the system messages that the history begins with.
    pub(super) fn begin(body: &Request, instructions: &[Entry]) -> Self {
        let (format, given, mut preamble) = (body.format(), body.preamble(), KeyHasher::of("preamble"));
        preamble.content(given.system);
        preamble.content(given.instructions);
        instructions.iter().for_each(|entry| preamble.value(entry.json()));
        preamble.value(given.prompt);
        let tools = body.tools().unwrap_or_default();
        let parameters = tools.iter().filter_map(Selector::of).filter_map(|it| it.parameters().non_null());
        parameters.for_each(|given| preamble.value(given));

        let (user, previous) = (body.user_fields().map(|(_, value)| value), body.previous_response());
        let mut whole = KeyHasher::of("seen").with(format.path());
        user.into_iter().for_each(|value| whole.value(value));
        match previous {
            Some(id) => whole.text(id),
            None => whole.value(Default::default()),
        }
        let mut with_user = preamble.clone();
        user.into_iter().for_each(|value| with_user.value(value));
        let mut seen = Self {
            format,
            whole,
            preamble: preamble.key(),
            has_user_field: user.iter().any(|name| !name.text().is_empty()),
            question: KeyHasher::of("question"),
            before: Look { preamble: with_user.fingerprint(), ..Look::default() },
        };
        if let Some(id) = previous {
            seen.add_exchange(KeyHasher::of("previous").with(id).fingerprint());
        }
        seen
    }

    pub(super) fn add_entry(&mut self, entry: &Entry) {
        // A Responses message may come with its type or without.
        let ignored: &[&str] = if entry.is_item() { &[] } else { &["type"] };
        self.whole.object_without(entry.json(), ignored);
        self.question.object_without(entry.json(), ignored);
    }

    pub(crate) fn add_reply(&mut self, shown: &[Entry]) -> SeenReply {
        let (mut words, calls) = (Vec::new(), Vec::from_iter(shown.iter().flat_map(Entry::calls)));
        shown
            .iter()
            .flat_map(Entry::texts)
            .for_each(|text| push_without_whitespace(text.as_str(), &mut words));
        let mut reply = KeyHasher::of("reply").with(self.format.path());
        reply.text(&words);
        self.whole.text(&words);
        for call in &calls {
            let is_counted = matches!(call.kind, ToolKind::Function | ToolKind::Freeform);
            let input = if is_counted { call.input } else { Default::default() };
            let parsed = input
                .as_str()
                .and_then(|text| parse_arguments(if text.trim().is_empty() { "{}" } else { text }));
            for digest in [&mut self.whole, &mut reply] {
                digest.text(call.id);
                digest.value(parsed.as_ref().map_or(input, Json::node));
            }
        }
        let question = std::mem::replace(&mut self.question, KeyHasher::of("question")).fingerprint();
        let (detail, has_thinking) = detail_of(shown);
        let mut look = Look { reply: reply.fingerprint(), question, detail, ..self.before.clone() };
        self.add_exchange(KeyHasher::of("exchange").with_all([look.question, look.reply]).fingerprint());
        look.history = self.before.history;

        let ids = || calls.iter().map(|call| call.id);
        let id = ids().find(|id| is_random(id)).or_else(|| ids().next());
        SeenReply {
            key: id.map_or(reply, |id| KeyHasher::of("call").with(self.format.path()).with(id)).key(),
            look,
            has_calls: id.is_some(),
            has_random_id: id.is_some_and(is_random),
            has_thinking,
            released: self.released_hash(&calls),
        }
    }

    fn add_exchange(&mut self, exchange: Fingerprint) {
        let Look { history, depth, recent, .. } = &mut self.before;
        *history = KeyHasher::of("history").with_all([*history, exchange]).fingerprint();
        *depth += 1;
        recent.insert(0, exchange);
        recent.truncate(MAX_RECENT);
    }

    fn released_hash(&self, calls: &[ToolCall<'_>]) -> KeyHasher {
        let lacks_preamble =
            self.has_user_field || calls.iter().any(|call| call.id.len() >= SHORTEST_RANDOM_ID);
        if lacks_preamble {
            self.whole.clone()
        } else {
            self.whole.clone().with("under").with(&self.preamble)
        }
    }

    /// Hashes the whole request: this history, and the rest of its body.
    pub(crate) fn request_hash(&self, request: &Request) -> KeyHasher {
        let mut digest = self.whole.clone().with("request").with(&self.preamble);
        digest.object_without(request.body(), &["stream", "stream_options", request.history_key()]);
        digest
    }
}

/// The exact text of a reply that is one message with one text and nothing else.
pub(crate) fn bare_text(entries: &[Entry]) -> Option<Fingerprint> {
    let [message] = entries else { return None };
    Some(KeyHasher::of("text").with(message.bare_text()?.as_str()).fingerprint())
}

/// Also says whether the reply has thinking.
fn detail_of(shown: &[Entry]) -> (Option<Fingerprint>, bool) {
    let parts = shown.iter().filter(|entry| entry.has_thinking()).flat_map(Entry::parts);
    let thinking =
        parts.filter_map(|part| if let Part::Thinking(it) = part { Some(it) } else { None }).next_back();
    // Clients keep an item's id more often than its encrypted content.
    let own = thinking
        .as_ref()
        .filter(|_| shown.last().is_some_and(|last| last.format() != Format::OpenAiResponses));
    let thought = own.map(|it| if it.signed.is_some() { it.opaque } else { it.text.as_str() });
    let detail =
        thought.into_iter().chain(shown.last().and_then(Entry::item_id)).find(|text| !text.is_empty());
    (detail.map(|text| KeyHasher::of("detail").with(text).fingerprint()), thinking.is_some())
}

/// A long id may still be a tool's name and a count, as in `functions.get_weather:0`.
fn is_random(id: &str) -> bool {
    let is_count = |end: &str| end.len() <= 3 && end.bytes().all(|byte| byte.is_ascii_digit());
    id.len() >= SHORTEST_RANDOM_ID && !id.rsplit([':', '_', '-', '.']).next().is_some_and(is_count)
}

/// If a key is given twice, a client keeps the last value. Other unclear arguments count as text.
fn parse_arguments(text: &str) -> Option<Json> {
    let is_json =
        matches!(parse_exact(text.as_bytes()), Ok(_) | Err(JsonError::Unclear(Unclear::KeyTwice(_))));
    is_json.then(|| Json::parse(text.as_bytes()).ok())?
}

fn push_without_whitespace(mut text: &str, kept: &mut Vec<u8>) {
    kept.reserve(text.len());
    while !text.is_empty() {
        let (ascii, rest) = text.split_at(ascii_length(text.as_bytes()));
        let start = kept.len();
        kept.resize(start + ascii.len(), 0);
        // The loop has no branch, since the CPU cannot predict where the spaces are.
        let (room, mut length) = (&mut kept[start..], 0);
        for byte in ascii.bytes() {
            room[length] = byte;
            length += usize::from(!matches!(byte, b' ' | b'\t'..=b'\r'));
        }
        kept.truncate(start + length);

        let other;
        (other, text) = rest.split_at(rest.bytes().take_while(|byte| !byte.is_ascii()).count());
        other.split_whitespace().for_each(|word| kept.extend_from_slice(word.as_bytes()));
    }
}

/// How many of the first bytes are ASCII.
fn ascii_length(bytes: &[u8]) -> usize {
    let in_blocks = bytes.as_chunks::<16>().0.iter().take_while(|block| block.is_ascii()).count() * 16;
    in_blocks + bytes[in_blocks..].iter().take_while(|byte| byte.is_ascii()).count()
}

#[test]
fn all_of_unicodes_whitespace_is_left_out_and_nothing_else() {
    let characters: String = ('\0'..='\u{3100}').collect();
    let mixed = characters.chars().flat_map(|character| [character, 'a', ' ']).collect();
    for text in [characters, mixed, String::new()] {
        let mut kept = b"before".to_vec();
        push_without_whitespace(&text, &mut kept);
        assert_eq!(kept, format!("before{}", String::from_iter(text.split_whitespace())).as_bytes());
    }
}

#[test]
fn a_numbered_call_id_is_not_random_however_long_it_is() {
    assert!(
        ["toolu_01Xk3Vb7Qe9Lm2Zp5Rt8Wn4c", "0b1c2d3e-4f50-6172-8394-a5b6c7d8e9f0"].into_iter().all(is_random)
    );
    assert!(!["call_0", "functions.get_weather:0", "call_get_the_weather_12"].into_iter().any(is_random));
}
