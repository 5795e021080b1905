//! Reads an upstream's stream.

use serde_json::{Value, json};

use super::calls::{PartialCall, take_fragment};
use super::message::merge;
use super::reply::{call_piece, take_prose};
use crate::codec::StreamReader;
use crate::codec::common::CallIds;
use crate::form::{Delta, Event, Head, Piece, PieceKind, ReplyError, check_parts};
use crate::json::{Loose, fields};

/// Fields of a delta that a whole message never has. Groq refuses to be sent `channel`.
const OF_STREAMS: [&str; 3] = ["role", "channel", "index"];

#[derive(Default)]
pub(super) struct ChunkReader {
    /// The chunks' own fields. Null until the reply has begun.
    completion: Value,
    /// How many chunks in a row have had the first one's id. Some servers give each its own.
    steady_ids: usize,
    /// The choice, apart from its message.
    choice: Value,
    /// The message, apart from its calls.
    message: Value,
    /// The fields of the message that are neither words nor calls.
    others: Value,
    calls: Vec<PartialCall>,
    ids: CallIds,
    /// The stretch of text or reasoning that is open, and its number.
    prose: Option<(usize, Piece)>,
    pieces: usize,
}

impl StreamReader for ChunkReader {
    fn read(&mut self, mut chunk: Value, out: &mut Vec<Event>) -> Result<Option<Value>, ReplyError> {
        if !chunk["error"].is_null() {
            return Err(ReplyError::Reported(chunk));
        }
        if chunk["choices"][0]["error"].is_object() {
            return Err(ReplyError::Reported(json!({"error": chunk["choices"][0]["error"]})));
        }
        self.begin(&chunk, out);
        let usage = Some(chunk.remove("usage")).filter(Value::is_object);
        let own = fields(&chunk)
            .filter(|(key, value)| !value.is_null() && !["id", "choices"].contains(&key.as_str()));
        self.completion.set_all(own);
        let has_usage = usage.map(|usage| self.completion.set("usage", usage)).is_some();
        let Some(choice) =
            chunk.list_mut("choices").and_then(|it| it.first_mut()).filter(|choice| choice.is_object())
        else {
            out.extend((!has_usage && !self.completion.is_null()).then_some(Event::Other(chunk)));
            return Ok(None);
        };
        // OpenAI sends usage only if asked, and apart. Some servers' clients count on it beside a choice.
        out.extend(has_usage.then(|| Event::Other(json!({"usage": {}}))));
        let (mut delta, reason) = (choice.remove("delta"), choice.remove("finish_reason"));
        // Only `logprobs` come in fragments. Anything else, such as a filter's verdict, replaces what came before.
        let is_set = |value: &Value| {
            !value.is_null() && *value != "" && value.as_object().is_none_or(|it| !it.is_empty())
        };
        self.choice.set_all(fields(choice).filter(|(key, value)| *key != "logprobs" && is_set(value)));
        if choice["logprobs"].is_object() {
            merge(&mut self.choice, &json!({"logprobs": choice["logprobs"]}));
        }
        if !reason.text().is_empty() {
            self.choice.set("finish_reason", reason);
        }
        choice.set("finish_reason", Value::Null);
        let fragments = delta.remove("tool_calls");
        let is_news =
            |key: &str, value: &Value| !value.is_null() && *value != "" && !OF_STREAMS.contains(&key);
        delta.as_object_mut().into_iter().for_each(|delta| delta.retain(|key, value| is_news(key, value)));
        merge(&mut self.message, &delta);
        self.add_prose(chunk, delta, out)?;

        let mut touched = Vec::new();
        for fragment in fragments.items() {
            touched.push(take_fragment(&mut self.calls, fragment, &touched)?);
        }
        for at in touched {
            // A name is whole only once input follows it.
            if !self.calls[at].name.is_empty() && !self.calls[at].input.trim().is_empty() {
                self.report_call(at, out)?;
            }
        }
        Ok(None)
    }

    fn end(&mut self, is_done: bool, out: &mut Vec<Event>) -> Result<Option<Value>, ReplyError> {
        let has_reason = !self.choice["finish_reason"].is_null();
        let is_whole = has_reason || is_done && self.pieces + self.calls.len() > 0;
        if !is_whole {
            return Ok(None);
        }
        self.calls.retain(|call| !call.is_echo());
        if self.calls.iter().any(|call| call.name.is_empty()) {
            return Err(ReplyError::Malformed("a call has no name"));
        }
        self.close_prose(out);
        let mut calls = Vec::new();
        for at in 0..self.calls.len() {
            let piece = self.report_call(at, out)?;
            calls.push(self.calls[at].to_value());
            out.push(Event::Close(piece, call_piece(calls[at].clone())));
        }
        if fields(&self.others).next().is_some() {
            let piece = Piece { kind: PieceKind::Other, text: String::new(), native: self.others.take() };
            out.extend([Event::Open(piece.clone()), Event::Close(self.pieces, piece)]);
        }
        let (mut message, mut choice, mut completion) =
            (self.message.take(), self.choice.take(), self.completion.take());
        if !has_reason {
            choice.set("finish_reason", if calls.is_empty() { "stop" } else { "tool_calls" });
        }
        if !calls.is_empty() {
            message.set("tool_calls", calls);
        }
        choice.set("message", message);
        completion.set("object", "chat.completion");
        completion.set("choices", vec![choice]);
        Ok(Some(completion))
    }
}

impl ChunkReader {
    fn begin(&mut self, chunk: &Value, out: &mut Vec<Event>) {
        let (id, choice) = (chunk["id"].text(), &chunk["choices"][0]);
        // Azure's first chunk has neither an id nor a choice.
        if !choice.is_object() {
            return;
        }
        let has_same_id = self.completion["id"] == id;
        let starts_over =
            !has_same_id && !id.is_empty() && self.steady_ids > 1 && choice["delta"]["role"].is_string();
        if !self.completion.is_null() && !starts_over {
            self.steady_ids = if has_same_id && self.steady_ids > 0 { self.steady_ids + 1 } else { 0 };
            return;
        }
        out.extend(starts_over.then_some(Event::Restart));
        *self = Self {
            completion: json!({"id": id}),
            steady_ids: 1,
            choice: json!({"index": 0}),
            message: json!({"role": "assistant", "content": null}),
            others: json!({}),
            ..Self::default()
        };
        let mut native = chunk.clone();
        native.remove("choices");
        out.push(Event::Begin(Head { id: id.to_owned(), model: chunk["model"].text().to_owned(), native }));
    }

    /// Each kind of prose goes on in a chunk of its own, since the client may see one and not the other.
    fn add_prose(&mut self, chunk: Value, mut delta: Value, out: &mut Vec<Event>) -> Result<(), ReplyError> {
        let mut chunk = Some(chunk);
        let mut chunk_with = |delta: Value| {
            let mut chunk =
                chunk.take().unwrap_or_else(|| json!({"choices": [{"index": 0, "finish_reason": null}]}));
            chunk["choices"][0].set("delta", delta);
            chunk
        };
        for piece in take_prose(&mut delta) {
            if piece.kind == PieceKind::Other {
                merge(&mut self.others, &piece.native);
                out.push(Event::Other(chunk_with(piece.native)));
                continue;
            }
            if self.prose.as_ref().is_none_or(|(_, open)| open.kind != piece.kind) {
                self.close_prose(out);
                let opened = Piece { kind: piece.kind.clone(), text: String::new(), native: json!({}) };
                self.prose = Some((self.open(opened.clone(), out)?, opened));
            }
            if let Some((number, open)) = &mut self.prose {
                open.text.push_str(&piece.text);
                merge(&mut open.native, &piece.native);
                // SDKs join only strings, and that is how Mistral itself sends most of its text.
                let is_listed_text = piece.kind == PieceKind::Text && piece.native["content"].is_array();
                let native =
                    chunk_with(if is_listed_text { json!({"content": piece.text}) } else { piece.native });
                out.push(Event::Add(*number, Delta { text: piece.text, native }));
            }
        }
        Ok(())
    }

    fn close_prose(&mut self, out: &mut Vec<Event>) {
        out.extend(self.prose.take().map(|(number, piece)| Event::Close(number, piece)));
    }

    fn open(&mut self, piece: Piece, out: &mut Vec<Event>) -> Result<usize, ReplyError> {
        self.pieces += 1;
        out.push(Event::Open(piece));
        check_parts(self.pieces).map(|()| self.pieces - 1)
    }

    /// Opens a call if it is not open yet, and adds the input that is new. Gives its number as a piece.
    fn report_call(&mut self, at: usize, out: &mut Vec<Event>) -> Result<usize, ReplyError> {
        let (piece, sent) = match self.calls[at].piece {
            Some(open) => open,
            None => {
                self.close_prose(out);
                self.ids.claim(self.calls[at].rest_mut(), "id", "call");
                let opened = Piece { text: String::new(), ..call_piece(self.calls[at].to_value()) };
                (self.open(opened, out)?, 0)
            }
        };
        let call = &mut self.calls[at];
        call.piece = Some((piece, call.input.len()));
        let text = call.input[sent..].to_owned();
        out.extend((!text.is_empty()).then_some(Event::Add(piece, Delta { text, native: Value::Null })));
        Ok(piece)
    }
}
