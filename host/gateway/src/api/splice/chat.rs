//! Chat Completions chunks.

use serde_json::{Value, json};
use toolcell_wire::Format;

use super::{Splice, check_event};
use crate::api::dialect::{Hidden, PROSE, ROUND_BREAK, check_parts};
use crate::failure::{Failure, Result};
use crate::json::{Loose, fields, mint_id};
use crate::output::Output;

#[derive(Default)]
pub(super) struct ChatSplice {
    wants_usage: bool,
    /// The fields of the first chunk that every chunk to the client repeats.
    head: Value,
    has_role: bool,
    /// Which of `PROSE` the client has been sent any of.
    has_prose: [bool; PROSE.len()],
    calls_shown: usize,
    round: PartialReply,
}

#[derive(Default)]
struct PartialReply {
    message: Value,
    calls: Vec<PartialCall>,
    /// The chunk that gave the finish reason, without its delta.
    ending: Value,
    usage: Value,
    has_shown: bool,
}

struct PartialCall {
    upstream_index: Value,
    upstream_id: String,
    value: Value,
    /// Its index for the client, and how many bytes of its arguments were sent.
    shown: Option<(usize, usize)>,
}

impl ChatSplice {
    pub(super) fn new(request: &Value) -> Self {
        Self { wants_usage: request["stream_options"]["include_usage"] == true, ..Self::default() }
    }

    /// Sends `delta` in `chunk`, which keeps whatever else the upstream put in it.
    fn send(&mut self, mut chunk: Value, mut delta: Value, out: &mut Vec<Output>) {
        // SDKs join repeated strings, so the role goes out once.
        if !std::mem::replace(&mut self.has_role, true) {
            delta.set("role", "assistant");
        }
        if !chunk["choices"][0].is_object() {
            chunk.set("choices", json!([{"index": 0, "finish_reason": null}]));
        }
        if let Some(choice) = chunk.pointer_mut("/choices/0") {
            choice.set("delta", delta);
        }
        out.push(Output::Event(self.headed(chunk)));
    }

    fn headed(&self, mut chunk: Value) -> Value {
        chunk.set_all(fields(&self.head));
        chunk
    }

    /// Adds what is not a call to the message, and leaves in `delta` what the client gets of it.
    fn take_prose(&mut self, delta: &mut Value, hidden: Hidden<'_>) {
        let Some(fields) = delta.as_object_mut() else { return };
        fields.retain(|key, value| {
            if key == "role" || value.is_null() || *value == "" {
                return false;
            }
            let opens_round = self.round.message[key].is_null();
            self.round.message.grow(key, value);
            if key == "content" && hidden.text {
                return false;
            }
            if let (Some(kind), Value::String(text)) = (PROSE.iter().position(|prose| prose == key), value)
                && std::mem::replace(&mut self.has_prose[kind], true)
                && opens_round
            {
                text.insert_str(0, ROUND_BREAK);
            }
            true
        });
    }

    /// Gives the position of the call that the fragment belongs to.
    fn take_fragment(&mut self, fragment: &Value) -> Result<usize> {
        let (calls, id) = (&mut self.round.calls, fragment["id"].text());
        // Some servers give every call index 0, and some repeat the id on every fragment.
        let open = calls.iter().rposition(|call| call.upstream_index == fragment["index"]);
        let open = open.filter(|at| id.is_empty() || [id, ""].contains(&calls[*at].upstream_id.as_str()));
        let at = open.unwrap_or(calls.len());
        if open.is_none() {
            check_parts(calls.len() + 1)?;
            let is_usable = !id.is_empty() && calls.iter().all(|call| call.upstream_id != id);
            let kind = fragment["type"].as_str().filter(|kind| !kind.is_empty()).unwrap_or("function");
            let value = json!({"id": if is_usable { id.to_owned() } else { mint_id("call") }, "type": kind});
            calls.push(PartialCall {
                upstream_index: fragment["index"].clone(),
                upstream_id: id.to_owned(),
                value,
                shown: None,
            });
        }
        let call = &mut calls[at].value;
        for (key, value) in
            fields(fragment).filter(|(key, _)| !matches!(key.as_str(), "index" | "id" | "type"))
        {
            match call.get_mut(key) {
                Some(so_far @ Value::Object(_)) => {
                    for (key, more) in fields(value) {
                        if key != "name" || so_far["name"] != *more {
                            so_far.grow(key, more);
                        }
                    }
                }
                _ => call.grow(key, value),
            }
        }
        Ok(at)
    }

    /// The part of one call that the client has not been sent yet. A name is whole only once arguments follow it.
    fn news_of(&mut self, at: usize, is_over: bool, hidden: Hidden<'_>) -> Option<Value> {
        let call = &mut self.round.calls[at];
        let (holder, key) =
            if call.value["type"] == "custom" { ("custom", "input") } else { ("function", "arguments") };
        let arguments = call.value[holder][key].text();
        let news = match call.shown {
            Some((index, sent)) => {
                let more = arguments.get(sent..).filter(|more| !more.is_empty())?;
                json!({"index": index, holder: {key: more}})
            }
            None if hidden.hides(&call.value) => return None,
            None if !is_over && (arguments.is_empty() || call.value[holder]["name"].text().is_empty()) => {
                return None;
            }
            None => {
                let mut whole = call.value.clone();
                whole.set("index", self.calls_shown);
                self.calls_shown += 1;
                whole
            }
        };
        call.shown = Some((call.shown.map_or(self.calls_shown - 1, |(index, _)| index), arguments.len()));
        Some(news)
    }
}

impl Splice for ChatSplice {
    fn begin_round(&mut self) {
        self.round = PartialReply {
            message: json!({"role": "assistant", "content": null}),
            ..PartialReply::default()
        };
    }

    fn push(&mut self, mut chunk: Value, hidden: Hidden<'_>, out: &mut Vec<Output>) -> Result<Option<Value>> {
        check_event(&chunk)?;
        if !chunk["error"].is_null() {
            return Err(Failure::from_event(&chunk));
        }
        if self.head.is_null() && !chunk["id"].text().is_empty() {
            self.head = ["id", "object", "created", "model"]
                .into_iter()
                .map(|key| (key, chunk[key].clone()))
                .collect();
        }
        let has_usage = chunk["usage"].is_object();
        if has_usage {
            self.round.usage = chunk.remove("usage");
        }
        let Some(choice) = chunk.pointer_mut("/choices/0") else {
            out.extend((!has_usage).then(|| Output::Event(self.headed(chunk))));
            return Ok(None);
        };
        let (mut delta, reason) = (choice.remove("delta"), choice.remove("finish_reason"));
        choice.set("finish_reason", Value::Null);
        let mut calls = Vec::new();
        for fragment in delta.remove("tool_calls").items() {
            let at = self.take_fragment(fragment)?;
            calls.extend(self.news_of(at, false, hidden));
        }
        self.take_prose(&mut delta, hidden);
        if !calls.is_empty() {
            delta.set("tool_calls", calls);
        }
        let has_news = fields(&delta).next().is_some();
        if !reason.text().is_empty() {
            // A chunk with news is sent on, and its other fields with it, so they are not repeated.
            self.round.ending = if has_news { json!({"choices": [{"index": 0}]}) } else { chunk.take() };
            if let Some(choice) = self.round.ending.pointer_mut("/choices/0") {
                choice.set("finish_reason", reason);
            }
        }
        if has_news {
            self.round.has_shown = true;
            self.send(chunk, delta, out);
        } else if !self.has_role && !chunk.is_null() {
            self.send(chunk, json!({"content": ""}), out);
        }
        Ok(None)
    }

    fn end_round(&mut self, hidden: Hidden<'_>, out: &mut Vec<Output>) -> Option<Value> {
        let reason = self.round.ending.pointer("/choices/0/finish_reason")?.clone();
        let news: Vec<_> =
            (0..self.round.calls.len()).filter_map(|at| self.news_of(at, true, hidden)).collect();
        if !news.is_empty() {
            self.send(json!({}), json!({"tool_calls": news}), out);
        }
        let mut message = self.round.message.take();
        if !self.round.calls.is_empty() {
            message.set("tool_calls", self.round.calls.drain(..).map(|call| call.value).collect::<Value>());
        }
        let choice = json!({"index": 0, "message": message, "finish_reason": reason});
        Some(json!({"id": self.head["id"], "choices": [choice], "usage": self.round.usage.take()}))
    }

    fn has_shown(&self) -> bool {
        self.round.has_shown
    }

    fn id(&self) -> Option<&str> {
        self.head["id"].as_str()
    }

    fn say(&mut self, _: &Value, text: &str, out: &mut Vec<Output>) {
        self.send(json!({}), json!({"content": text}), out);
    }

    fn finish(&mut self, mut reply: Value, out: &mut Vec<Output>) {
        let mut ending = self.round.ending.take();
        if let Some(reason) = ending.pointer_mut("/choices/0/finish_reason") {
            *reason = reply["choices"][0]["finish_reason"].clone();
        }
        // A client that did not ask for usage does not expect a chunk without choices.
        let usage = reply.remove("usage");
        if !self.wants_usage && !usage["total_tokens"].is_null() {
            ending.set("usage", usage.clone());
        }
        self.send(ending, json!({}), out);
        if self.wants_usage && !usage.is_null() {
            out.push(Output::Event(self.headed(json!({"choices": [], "usage": usage}))));
        }
        out.push(Output::Done);
    }

    fn fail(&mut self, failure: &Failure, out: &mut Vec<Output>) {
        out.push(Output::Event(failure.to_json(Format::OpenAiChat)));
    }
}
