//! Hashes of what a client has seen: they are all that the host has to recognise its own replies by.

pub(super) mod arguments;
mod recent;

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use toolcell_wire::{Entry, Format, Json, Part, Request, ToolKind, is_random_id};

use self::arguments::{is_amendable, parse_arguments};
pub(crate) use self::recent::RecentExchanges;
use super::ApiClient;
use super::recall::check_count;
use crate::digest::{Fingerprint, Key, KeyHasher};
use crate::failure::Result;
use crate::tools::selector::Selector;

/// Earlier releases took a call id of this length for a random one.
const RELEASED_RANDOM_ID: usize = 20;
const MAX_RECENT: usize = 3;

/// How a reply and the history before it look to the client. An *exchange* is a question with its reply.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Look {
    /// Only the reply's words and calls count: clients drop its thinking, and join or split its blocks.
    pub(super) reply: Fingerprint,
    /// Set if it has calls: `reply`, without their arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) outline: Option<Fingerprint>,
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
    /// Those of them that have the same question share this one.
    pub(super) question_key: Key,
    pub(super) look: Look,
    pub(super) has_calls: bool,
    pub(super) has_random_id: bool,
    pub(super) has_thinking: bool,
    /// Set if it is only this text.
    pub(super) bare_text: Option<Fingerprint>,
    /// The hash of the history up to its end.
    whole: KeyHasher,
    /// The preamble, if earlier releases added that to the key of its record.
    released_under: Option<Arc<str>>,
}

impl SeenReply {
    /// The keys that earlier releases stored its record under.
    /// The second is for a history with a -0, which the first release hashed with its sign.
    pub(super) fn released_keys(&self) -> Vec<Key> {
        let released =
            self.released_under.iter().fold(self.whole.clone(), |hash, it| hash.with("under").with(it));
        released.unsigned_key().into_iter().chain([released.key()]).collect()
    }
}

/// What the client has seen so far.
pub(crate) struct SeenHash {
    format: Format,
    /// Requests, and the records of earlier releases, are stored under this hash, so its input must never change.
    whole: KeyHasher,
    preamble: Arc<str>,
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
            preamble: preamble.key().into(),
            has_user_field: user.iter().any(|name| !name.text().is_empty()),
            question: KeyHasher::of("question"),
            before: Look { preamble: with_user.fingerprint(), ..Look::default() },
        };
        if let Some(id) = previous {
            seen.add_exchange(KeyHasher::of("previous").with(id).fingerprint());
        }
        seen
    }

    /// Adds the history after its first instructions, and gives each reply with its place among `entries`.
    pub(super) fn add_history(
        &mut self,
        client: &ApiClient,
        entries: &[Entry],
        recent: &RecentExchanges,
    ) -> Result<Vec<(Range<usize>, Arc<SeenReply>)>> {
        // With the owner in it, the time that a request takes says nothing of others' histories.
        let (owner, whole) = (&client.journal.namespace.owner, self.whole.key() + &self.whole.digits());
        let start = [&*owner.caller, owner.user.as_deref().unwrap_or_default(), &whole, &self.preamble];
        let mut prefix = recent.first(&start.map(str::as_bytes));
        let (mut replies, mut question, mut at) = (Vec::<(Range<usize>, Arc<SeenReply>)>::new(), 0, 0);
        // How many of the last replies were remembered, and so are not in this hash yet.
        let mut skipped = 0;
        while at < entries.len() {
            let place = at..at + Entry::reply_length(&entries[at..]);
            at = place.end.max(at + 1);
            if place.is_empty() {
                continue;
            }
            check_count(replies.len() + 1)?;
            prefix = recent.after(prefix, &entries[question..place.end]);
            let reply = recent.get(prefix).inspect(|_| skipped += 1).unwrap_or_else(|| {
                self.skip_to(replies.last().filter(|_| std::mem::take(&mut skipped) > 0));
                entries[question..place.start].iter().for_each(|entry| self.add_entry(entry));
                let reply = Arc::new(self.add_reply(&entries[place.clone()]));
                recent.insert(prefix, Arc::clone(&reply));
                reply
            });
            question = place.end;
            replies.push((place, reply));
        }
        self.skip_to(replies.last().filter(|_| skipped > 0));
        entries[question..].iter().for_each(|entry| self.add_entry(entry));
        Ok(replies)
    }

    /// Takes on the state that adding `last` and all before it would have left.
    fn skip_to(&mut self, last: Option<&(Range<usize>, Arc<SeenReply>)>) {
        if let Some((_, reply)) = last {
            (self.whole, self.before) = (reply.whole.clone(), reply.look.clone());
            self.add_exchange(exchange_of(&reply.look));
            self.before.history = reply.look.history;
        }
    }

    fn add_entry(&mut self, entry: &Entry) {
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
        let mut outline = (!calls.is_empty()).then(|| reply.clone());
        for call in &calls {
            let is_counted = matches!(call.kind, ToolKind::Function | ToolKind::Freeform);
            let written = if is_counted { call.input } else { Default::default() };
            let parsed = parse_arguments(written);
            let input = parsed.as_ref().map_or(written, Json::node);
            for digest in [&mut self.whole, &mut reply] {
                digest.text(call.id);
                digest.value(input);
            }
            if let Some(outline) = &mut outline {
                outline.text(call.id);
                outline.value(if is_amendable(call, input) { Default::default() } else { input });
            }
        }
        let question = std::mem::replace(&mut self.question, KeyHasher::of("question")).fingerprint();
        let (detail, has_thinking) = detail_of(shown);
        let outline = outline.map(|it| it.fingerprint());
        let mut look = Look { reply: reply.fingerprint(), outline, question, detail, ..self.before.clone() };
        self.add_exchange(exchange_of(&look));
        look.history = self.before.history;

        let ids = || calls.iter().map(|call| call.id);
        let id = ids().find(|id| is_random_id(id)).or_else(|| ids().next());
        let lacks_preamble = self.has_user_field || ids().any(|id| id.len() >= RELEASED_RANDOM_ID);
        let key = id.map_or(reply, |id| KeyHasher::of("call").with(self.format.path()).with(id)).key();
        SeenReply {
            question_key: format!("{key}.{question:x}"),
            key,
            look,
            has_calls: id.is_some(),
            has_random_id: id.is_some_and(is_random_id),
            has_thinking,
            bare_text: bare_text(shown),
            whole: self.whole.clone(),
            released_under: (!lacks_preamble).then(|| Arc::clone(&self.preamble)),
        }
    }

    fn add_exchange(&mut self, exchange: Fingerprint) {
        let Look { history, depth, recent, .. } = &mut self.before;
        *history = KeyHasher::of("history").with_all([*history, exchange]).fingerprint();
        *depth += 1;
        recent.insert(0, exchange);
        recent.truncate(MAX_RECENT);
    }

    /// Hashes the whole request: this history, and the rest of its body.
    pub(crate) fn request_hash(&self, request: &Request) -> KeyHasher {
        let mut digest = self.whole.clone().with("request").with(&self.preamble);
        digest.object_without(request.body(), &["stream", "stream_options", request.history_key()]);
        digest
    }
}

fn exchange_of(look: &Look) -> Fingerprint {
    KeyHasher::of("exchange").with_all([look.question, look.reply]).fingerprint()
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
