//! One member of a history.

use std::collections::HashMap;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use crate::Format;
use crate::codec::{anthropic, codec, responses};
use crate::form::{MediaKind, Part, Role, ToolCall};
use crate::json::{Draft, Json, Node, Text};

/// A message, or a Responses item. It is stored as its format and its JSON.
#[derive(Clone, Debug)]
pub struct Entry {
    format: Format,
    json: Json,
    role: Role,
    has: Has,
    has_words: bool,
    has_blank: bool,
    /// Whether the host made or restored it.
    pub(crate) is_hosts: bool,
    /// Whether it must be rewritten even for an upstream of its own format.
    pub(crate) is_foreign: bool,
}

/// What is among an entry's parts. Most entries have only text, and so are read just once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Has {
    signed_thinking: bool,
    thinking: bool,
    calls: bool,
    results: bool,
    refusal: bool,
    files: bool,
    audio: bool,
    tools: bool,
    cited_sources: bool,
    others: bool,
}

impl Has {
    fn note(&mut self, part: &Part<'_>) {
        match part {
            Part::Text(_) => {}
            Part::Refusal(_) => self.refusal = true,
            Part::Media(media) if media.kind == MediaKind::Audio => self.audio = true,
            Part::Media(_) => self.files = true,
            Part::Thinking(it) => {
                (self.thinking, self.signed_thinking) = (true, self.signed_thinking || it.signed.is_some())
            }
            Part::Call(_) => self.calls = true,
            Part::Result(result) => {
                self.results = true;
                result.content.iter().for_each(|part| self.note(part));
            }
            Part::Tools(_) => self.tools = true,
            Part::Source(_, is_cited) => {
                (self.others, self.cited_sources) = (true, self.cited_sources || *is_cited)
            }
            Part::Hosted(_) | Part::Other(_) => self.others = true,
        }
    }
}

impl Entry {
    /// Any JSON will do. What is not of the API's shape has no parts, or unknown ones.
    pub fn new(format: Format, json: Json) -> Self {
        let (codec, mut has, mut has_words, mut has_blank) = (codec(format), Has::default(), false, false);
        codec.read_parts(json.node(), &mut |part| match part {
            Part::Text(text) if text.is_blank() => has_blank = true,
            Part::Text(_) => has_words = true,
            other => has.note(&other),
        });
        Self {
            format,
            role: codec.role(json.node()),
            json,
            has,
            has_words,
            has_blank,
            is_hosts: false,
            is_foreign: false,
        }
    }

    /// The entries in `value`, which is one of them or an array.
    pub fn all_in(format: Format, value: &Value) -> Vec<Self> {
        let json = Json::from(value);
        if !value.is_array() {
            return vec![Self::new(format, json)];
        }
        json.node().items().map(|entry| Self::new(format, entry.to_json())).collect()
    }

    /// A user's message of `text`.
    pub fn user(format: Format, text: &str) -> Self {
        Self::new(format, Json::from(&json!({"role": "user", "content": text})))
    }

    /// Notes that the host made or restored it, so that it may be merged with its neighbours.
    #[must_use]
    pub fn by_host(self) -> Self {
        Self { is_hosts: true, ..self }
    }

    /// Notes that another upstream wrote it. Chat servers refuse each other's extra fields and call ids.
    #[must_use]
    pub fn by_another_upstream(self) -> Self {
        Self { is_foreign: self.format == Format::OpenAiChat, ..self }
    }

    /// The API that it is written in.
    pub fn format(&self) -> Format {
        self.format
    }

    /// It as it came.
    pub fn json(&self) -> Node<'_> {
        self.json.node()
    }

    /// Who it is from.
    pub fn role(&self) -> Role {
        self.role
    }

    /// Its parts, in order.
    pub fn parts(&self) -> Vec<Part<'_>> {
        self.filter_parts(Some)
    }

    fn filter_parts<'a, T>(&'a self, keep: impl Fn(Part<'a>) -> Option<T>) -> Vec<T> {
        let mut kept = Vec::new();
        codec(self.format).read_parts(self.json(), &mut |part| kept.extend(keep(part)));
        kept
    }

    /// Its own words, without those of any thinking or result.
    pub fn texts(&self) -> Vec<Text<'_>> {
        self.filter_parts(|part| if let Part::Text(text) = part { Some(text) } else { None })
    }

    /// Its calls, which are for a client or the host to answer.
    pub fn calls(&self) -> Vec<ToolCall<'_>> {
        if !self.has.calls {
            return Vec::new();
        }
        self.filter_parts(|part| if let Part::Call(call) = part { Some(call) } else { None })
    }

    /// Whether it has thinking that is valid only where it was made.
    pub fn has_signed_thinking(&self) -> bool {
        self.has.signed_thinking
    }

    /// Whether it has thinking of any kind.
    pub fn has_thinking(&self) -> bool {
        self.has.thinking
    }

    /// Whether it has any of [`Entry::calls`].
    pub fn has_calls(&self) -> bool {
        self.has.calls
    }

    /// Whether it answers a call.
    pub fn has_results(&self) -> bool {
        self.has.results
    }

    /// Whether it has a source that the model is to cite.
    pub fn has_cited_sources(&self) -> bool {
        self.has.cited_sources
    }

    pub(crate) fn has_tools(&self) -> bool {
        self.has.tools
    }

    pub(crate) fn has_only_text(&self) -> bool {
        self.has == Has::default()
    }

    /// Whether it has only text, and none of that is blank.
    pub fn is_plain_text(&self) -> bool {
        self.has_only_text() && self.has_words && !self.has_blank
    }

    /// Whether it is a message of a person's, or an instruction, with only text and attachments.
    pub fn is_written(&self) -> bool {
        let rest = Has { files: false, audio: false, tools: false, ..self.has };
        matches!(self.role, Role::User | Role::System) && rest == Has::default()
    }

    /// Whether it has only what a model says by itself: words, thinking and calls.
    pub fn is_said(&self) -> bool {
        let Has { results, files, tools, others, .. } = self.has;
        !(results || files || tools || others)
    }

    /// Whether it is an item that is no message: it has no role of its own.
    pub fn is_item(&self) -> bool {
        self.json().field("role").is_null()
    }

    /// Its text, if it is a message with one text and nothing else.
    pub fn bare_text(&self) -> Option<Text<'_>> {
        let has_only = |object: Node<'_>, keys: [&str; 2]| {
            object
                .fields()
                .all(|(key, value)| value.is_null() || key == "cache_control" || keys.contains(&key))
        };
        let is_bare = self.has_only_text()
            && has_only(self.json(), ["role", "content"])
            && self.json().field("content").items().all(|block| has_only(block, ["type", "text"]));
        is_bare.then(|| self.texts()).filter(|texts| texts.len() == 1)?.pop()
    }

    /// Whether the host may put words of its own after this reply and its results.
    pub fn allows_text_after(&self) -> bool {
        !anthropic::history::has_waiting_call(self.json())
    }

    /// How many of the first `entries` are one reply of the model. It is 0 if the first is the client's.
    pub fn reply_length(entries: &[Self]) -> usize {
        match entries.first() {
            Some(first) if first.role != Role::Assistant => 0,
            Some(first) if first.format == Format::OpenAiResponses => {
                responses::history::reply_length(entries.iter().map(|entry| (entry.role, entry.json())))
            }
            first => usize::from(first.is_some()),
        }
    }

    /// `entries` as their APIs take them without signed thinking.
    pub fn without_thinking(entries: Vec<Self>) -> Vec<Self> {
        let without = |run: &[Self]| {
            let values = Vec::from_iter(run.iter().map(|entry| entry.json().to_value()));
            let changed = codec(run[0].format).without_thinking(values.clone());
            if changed == values {
                run.to_vec()
            } else {
                changed.iter().map(|value| run[0].with_json(value)).collect()
            }
        };
        entries.chunk_by(|a, b| a.format == b.format).flat_map(without).collect()
    }

    /// It without what shows the host's own work, if anything is left.
    pub(crate) fn without_work(self) -> Option<Self> {
        let codec = codec(self.format);
        if !codec.has_work(self.json()) {
            return Some(self);
        }
        codec.without_work(self.json().to_value()).map(|value| self.with_json(&value))
    }

    /// It with citations on for the sources in its results. A request's sources must all have them, or none may.
    #[must_use]
    pub fn citing(self) -> Self {
        if self.has.others && self.has.results { self.edited(anthropic::history::cite_sources) } else { self }
    }

    /// It with other arguments for the calls of functions whose ids are in `arguments`.
    #[must_use]
    pub fn with_arguments(&self, arguments: &HashMap<String, Json>) -> Self {
        let mut draft = Draft::from(self.json());
        codec(self.format).set_arguments(&mut draft, &|id| arguments.get(id).map(Json::node));
        Self { json: draft.into(), ..self.clone() }
    }

    /// Puts the last cache marker of `shown`, if it has one, at the end of the entries that replace it.
    pub fn carry_cache_marker(shown: &[Self], restored: &mut [Self]) {
        let Some(marker) = shown.iter().flat_map(|it| anthropic::cache::markers(it.json())).last() else {
            return;
        };
        for entry in restored.iter_mut().rev().filter(|entry| entry.format == Format::Anthropic) {
            let mut draft = Draft::from(entry.json());
            if anthropic::cache::mark_end(&mut draft, marker) {
                entry.json = draft.into();
                return;
            }
        }
    }

    pub(crate) fn edited(&self, edit: impl FnOnce(&mut Value)) -> Self {
        let mut value = self.json().to_value();
        edit(&mut value);
        self.with_json(&value)
    }

    fn with_json(&self, value: &Value) -> Self {
        Self { is_hosts: self.is_hosts, is_foreign: self.is_foreign, ..Self::new(self.format, value.into()) }
    }
}

impl Serialize for Entry {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.format, &self.json).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Deserialize::deserialize(deserializer).map(|(format, json)| Self::new(format, json))
    }
}
