//! Writes a client's stream.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::calls::keys_of;
use super::message::REASONING;
use crate::codec::StreamWriter;
use crate::codec::common::now;
use crate::form::{Head, Piece, PieceKind, Seal, Signal};
use crate::json::{Loose, fields};

#[derive(Default)]
pub(super) struct ChunkWriter {
    wants_usage: bool,
    /// Whether the upstream would have sent its usage without being asked.
    has_unasked_usage: bool,
    /// The fields that every chunk repeats.
    head: Value,
    calls: usize,
    /// The fields that the open call has been sent with.
    opened: Value,
    /// How many members each list of the host's work has had.
    listed: HashMap<String, usize>,
    /// Whether the upstream's other fields have been sent as they came.
    has_passed: bool,
}

impl ChunkWriter {
    pub(super) fn new(wants_usage: bool) -> Self {
        Self { wants_usage, ..Self::default() }
    }

    fn send(&self, delta: Value, out: &mut Vec<Signal>) {
        self.send_chunk(json!({"choices": [{"index": 0, "delta": delta, "finish_reason": null}]}), out);
    }

    fn send_chunk(&self, mut chunk: Value, out: &mut Vec<Signal>) {
        chunk.set_all(fields(&self.head));
        out.push(Signal::Event(chunk));
    }
}

impl StreamWriter for ChunkWriter {
    fn begin(&mut self, head: &Head, out: &mut Vec<Signal>) {
        let created = head.native["created"].as_u64().unwrap_or_else(now);
        self.head = json!({"id": head.id, "object": "chat.completion.chunk", "created": created, "model": head.model});
        let mut chunk = Some(head.native.clone()).filter(Value::is_object).unwrap_or_else(|| json!({}));
        chunk.remove("usage");
        // SDKs join repeated strings, so the role goes out once.
        chunk.set(
            "choices",
            json!([{"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": null}]),
        );
        self.send_chunk(chunk, out);
    }

    fn open(&mut self, _: usize, piece: &Piece, out: &mut Vec<Signal>) {
        if let PieceKind::Call(_) = piece.kind {
            let (mut call, (holder, key)) = (piece.native.clone(), keys_of(&piece.native));
            call.set("index", self.calls);
            call.set("type", holder);
            call.get_mut(holder).into_iter().for_each(|called| called.set(key, ""));
            self.send(json!({"tool_calls": [call]}), out);
            (self.calls, self.opened) = (self.calls + 1, call);
        }
    }

    fn add(&mut self, _: usize, piece: &Piece, text: &str, native: Value, out: &mut Vec<Signal>) {
        match piece.kind {
            _ if !native.is_null() => self.send_chunk(native, out),
            PieceKind::Call(_) => {
                let (holder, key) = keys_of(&piece.native);
                self.send(json!({"tool_calls": [{"index": self.calls - 1, holder: {key: text}}]}), out);
            }
            PieceKind::Thinking(ref seal) => {
                self.send(json!({REASONING[usize::from(*seal == Seal::Reasoning)]: text}), out);
            }
            _ => self.send(
                json!({if piece.native["refusal"].is_null() { "content" } else { "refusal" }: text}),
                out,
            ),
        }
    }

    fn close(&mut self, _: usize, piece: &Piece, out: &mut Vec<Signal>) {
        match piece.kind {
            // A signature may come after the call has begun.
            PieceKind::Call(_) => {
                let mut late = json!({"index": self.calls - 1});
                late.set_all(fields(&piece.native).filter(|(key, _)| self.opened.get(key).is_none()));
                if fields(&late).count() > 1 {
                    self.send(json!({"tool_calls": [late]}), out);
                }
            }
            // The Python SDK needs an index on each member of a list that comes in several deltas.
            PieceKind::Work => {
                let mut delta = piece.native.clone();
                for (key, list) in delta.as_object_mut().into_iter().flatten() {
                    let count = self.listed.entry(key.clone()).or_default();
                    for member in list.as_array_mut().into_iter().flatten() {
                        member.set("index", std::mem::replace(count, *count + 1));
                    }
                }
                self.send(delta, out);
            }
            PieceKind::Other if !std::mem::take(&mut self.has_passed) => self.send(piece.native.clone(), out),
            _ => {}
        }
    }

    fn pass(&mut self, chunk: Value, out: &mut Vec<Signal>) {
        if chunk["usage"].is_object() {
            self.has_unasked_usage = true;
            return;
        }
        self.has_passed |= chunk["choices"][0].is_object();
        self.send_chunk(chunk, out);
    }

    fn finish(&mut self, mut reply: Value, out: &mut Vec<Signal>) {
        let usage = reply.remove("usage");
        if let Some(choice) = reply.pointer_mut("/choices/0") {
            // Each chunk has brought its own.
            ["message", "logprobs"].into_iter().for_each(|key| _ = choice.remove(key));
            choice.set("delta", json!({}));
        }
        // A client that did not ask for usage does not expect a chunk without choices.
        if !self.wants_usage && self.has_unasked_usage {
            reply.set("usage", usage.clone());
        }
        self.send_chunk(reply, out);
        if self.wants_usage && !usage.is_null() {
            self.send_chunk(json!({"choices": [], "usage": usage}), out);
        }
        out.push(Signal::Done);
    }

    fn fail(&mut self, error: Value, out: &mut Vec<Signal>) {
        out.push(Signal::Event(error));
    }
}
