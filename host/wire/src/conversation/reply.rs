//! A model's whole reply.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Entry, Usage};
use crate::codec::codec;
use crate::form::{CallName, Part, Piece, PieceKind, ReplyError, Stop};
use crate::json::Loose;
use crate::{Format, Halt, Turn, TurnError, read_turn};

/// An upstream's reply to one round, or the one reply that a client gets for all of them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    format: Format,
    json: Value,
}

impl Reply {
    /// Checks the shape of what an upstream sent, and gives an id to each call that lacks one of its own.
    pub(crate) fn accept(format: Format, mut json: Value) -> Result<Self, ReplyError> {
        // Some gateways report a failure with status 200.
        if !json["error"].is_null() && json["output"].items().is_empty() && json["choices"].items().is_empty()
        {
            return Err(ReplyError::Reported(json));
        }
        codec(format).accept(&mut json).map(|()| Self::new(format, json))
    }

    pub(crate) fn new(format: Format, json: Value) -> Self {
        Self { format, json }
    }

    /// The API that it is written in.
    pub fn format(&self) -> Format {
        self.format
    }

    /// It as JSON.
    pub fn json(&self) -> &Value {
        &self.json
    }

    pub(crate) fn into_json(self) -> Value {
        self.json
    }

    /// Its id, if it has one.
    pub fn id(&self) -> Option<&str> {
        self.json["id"].as_str()
    }

    /// The model that wrote it, if it says.
    pub fn model(&self) -> Option<&str> {
        self.json["model"].as_str()
    }

    /// Why the model stopped.
    pub fn stop(&self) -> Stop {
        codec(self.format).stop(&self.json)
    }

    /// The API's own word for why the model stopped.
    pub fn stop_reason(&self) -> Option<&str> {
        let json = &self.json;
        let words = [
            &json["stop_reason"],
            &json["choices"][0]["finish_reason"],
            &json["incomplete_details"]["reason"],
            &json["status"],
        ];
        words.into_iter().find_map(Value::as_str)
    }

    /// Why none of its calls may run, if that is so.
    pub fn halt(&self) -> Option<Halt> {
        match self.stop() {
            Stop::Finished | Stop::Paused => None,
            Stop::Refused => Some(Halt::Refused),
            Stop::Length | Stop::ContextFull | Stop::Unknown(_) => Some(Halt::CutOff),
        }
    }

    /// Its usage as a client of `format` reads it.
    pub fn usage(&self, format: Format) -> Usage {
        let usage = Usage(self.json["usage"].clone());
        if format == self.format { usage } else { Usage(codec(format).write_usage(usage.tokens())) }
    }

    /// Whether the upstream says that it keeps this response, so that a later request can continue it there.
    pub fn is_stored(&self) -> bool {
        self.format == Format::OpenAiResponses && self.json["store"] == true
    }

    /// The container that the vendor ran code in.
    pub fn container(&self) -> Option<&str> {
        self.json["container"].as_str().or(self.json["container"]["id"].as_str())
    }

    /// Whether it lists sources beside its message, as Chat servers that search do.
    pub fn has_sources(&self) -> bool {
        ["citations", "search_results"].into_iter().any(|key| !self.json[key].items().is_empty())
    }

    /// It as entries that its upstream will take back.
    pub fn entries(&self) -> Vec<Entry> {
        Entry::all_in(self.format, &codec(self.format).entries(&self.json).into())
    }

    /// It as the entries that a client will send back, and that [`Request::history`](crate::Request::history) keeps.
    pub fn as_seen(&self) -> Vec<Entry> {
        let entries = Entry::all_in(self.format, &codec(self.format).as_seen(&self.json).into());
        entries.into_iter().filter_map(Entry::without_work).collect()
    }

    pub(crate) fn pieces(&self) -> Vec<Piece> {
        codec(self.format).pieces(&self.json)
    }

    /// Each call that waits for an answer, with its input as text. The vendor answers some itself, in the same reply.
    ///
    /// `entries` are those of [`Reply::entries`].
    pub fn open_calls(&self, entries: &[Entry]) -> Vec<(CallName, String)> {
        let parts = entries.iter().filter(|entry| entry.has_results()).flat_map(Entry::parts);
        let answered: HashSet<_> =
            parts.filter_map(|it| if let Part::Result(it) = it { Some(it.call_id) } else { None }).collect();
        let pieces = if entries.iter().any(Entry::has_calls) { self.pieces() } else { Vec::new() };
        let call = |piece: Piece| {
            if let PieceKind::Call(name) = piece.kind { Some((name, piece.text)) } else { None }
        };
        pieces.into_iter().filter_map(call).filter(|(name, _)| !answered.contains(name.id.as_str())).collect()
    }

    /// The calls that have one of `ids`, for the host to answer.
    pub fn turn(&self, ids: &[String]) -> Result<Turn, TurnError> {
        let mut calls =
            if ids.is_empty() { Vec::new() } else { read_turn(self.format, self.json.clone())?.calls };
        calls.retain(|call| ids.contains(&call.id));
        // Responses gives a function that it has loaded by a search its own name as its namespace.
        calls.iter_mut().for_each(|call| _ = call.toolset.take_if(|toolset| *toolset == call.name));
        Ok(Turn { calls, halt: self.halt() })
    }

    /// Adds the calls that have one of `ids` to `shown`, which is a reply in any format with calls of its own.
    pub fn add_calls_to(&self, shown: &mut Vec<Entry>, ids: &[String]) {
        let Some(format) = shown.last().map(Entry::format) else { return };
        let is_wanted =
            |piece: &Piece| matches!(&piece.kind, PieceKind::Call(call) if ids.contains(&call.id));
        for piece in self.pieces().into_iter().filter(is_wanted) {
            let mut call = codec(format).write_piece(&piece, "", "");
            if format == Format::OpenAiResponses {
                // An item's id ties it to the reasoning before it.
                call.remove("id");
                shown.push(Entry::new(format, (&call).into()));
            } else if let Some(last) = shown.last_mut() {
                let key = if format == Format::Anthropic { "content" } else { "tool_calls" };
                *last = last.edited(|message| message.grow(key, &vec![call].into()));
            }
        }
    }
}
