//! Writes a client's stream.

use serde_json::{Value, json};

use super::reply::empty_message;
use crate::codec::StreamWriter;
use crate::form::{Head, Piece, PieceKind, Signal};
use crate::json::{Loose, fields};

/// The fields of a message that the API puts in the `delta` of `message_delta`. It puts others beside that.
const IN_DELTA: [&str; 4] = ["stop_reason", "stop_sequence", "stop_details", "container"];

#[derive(Default)]
pub(super) struct MessageWriter {
    /// The message as `message_start` gave it.
    started: Value,
}

fn delta(index: usize, delta: Value) -> Signal {
    Signal::Event(json!({"type": "content_block_delta", "index": index, "delta": delta}))
}

impl StreamWriter for MessageWriter {
    fn begin(&mut self, head: &Head, out: &mut Vec<Signal>) {
        let mut event = head.native.clone();
        if !event["message"].is_object() {
            event = json!({"type": "message_start", "message": empty_message(head)});
        }
        event["message"].set_all(fields(&json!({"id": head.id, "model": head.model, "content": []})));
        self.started = event["message"].clone();
        out.push(Signal::Event(event));
    }

    fn open(&mut self, index: usize, piece: &Piece, out: &mut Vec<Signal>) {
        let mut block = piece.native.clone();
        match piece.kind {
            PieceKind::Text => block.set("text", ""),
            PieceKind::Thinking(_) if block["type"] == "thinking" => {
                block.set("thinking", "");
                block.set("signature", "");
            }
            PieceKind::Call(_) => block.set("input", json!({})),
            _ => {}
        }
        out.push(Signal::Event(
            json!({"type": "content_block_start", "index": index, "content_block": block}),
        ));
    }

    fn add(&mut self, index: usize, piece: &Piece, text: &str, mut native: Value, out: &mut Vec<Signal>) {
        native.set("index", index);
        out.push(match piece.kind {
            _ if !native.is_null() => Signal::Event(native),
            PieceKind::Text => delta(index, json!({"type": "text_delta", "text": text})),
            PieceKind::Thinking(_) => delta(index, json!({"type": "thinking_delta", "thinking": text})),
            _ => delta(index, json!({"type": "input_json_delta", "partial_json": text})),
        });
    }

    fn close(&mut self, index: usize, piece: &Piece, out: &mut Vec<Signal>) {
        let signature = piece.native["signature"].as_str().filter(|_| piece.native["type"] == "thinking");
        let signature = signature.filter(|signature| !signature.is_empty());
        out.extend(signature.map(|it| delta(index, json!({"type": "signature_delta", "signature": it}))));
        out.push(Signal::Event(json!({"type": "content_block_stop", "index": index})));
    }

    fn pass(&mut self, event: Value, out: &mut Vec<Signal>) {
        out.push(Signal::Event(event));
    }

    fn finish(&mut self, mut reply: Value, out: &mut Vec<Signal>) {
        let mut ending = json!({"type": "message_delta", "delta": {"stop_sequence": null}});
        // These counts replace those of `message_start`, so the totals belong here.
        ending.set(
            "usage",
            Some(reply.remove("usage")).filter(Value::is_object).unwrap_or(json!({"output_tokens": 0})),
        );
        for (key, value) in
            fields(&reply).filter(|(key, _)| !matches!(key.as_str(), "content" | "type" | "model"))
        {
            if IN_DELTA.contains(&key.as_str()) {
                ending["delta"].set(key, value.clone());
            } else if self.started[key] != *value {
                ending.set(key, value.clone());
            }
        }
        out.extend([ending, json!({"type": "message_stop"})].map(Signal::Event));
    }

    fn fail(&mut self, mut error: Value, out: &mut Vec<Signal>) {
        error.set("type", "error");
        out.push(Signal::Event(error));
    }
}
