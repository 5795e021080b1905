//! A whole reply.

use serde_json::{Value, json};

use super::Messages;
use super::history::{fold_blank_text, is_thinking};
use super::reader::MessageReader;
use super::writer::MessageWriter;
use crate::codec::common::{CallIds, SERVER, images_in, input_text, read_tokens, sources_in};
use crate::codec::{Ending, ReplyCodec, StreamReader, StreamWriter};
use crate::form::{
    CallName, Head, Piece, PieceKind, ReplyError, Seal, Stop, Tokens, ToolKind, Work, check_parts, work_id,
};
use crate::json::{Loose, Node};
use crate::{parse_json, plain_text};

impl ReplyCodec for Messages {
    fn accept(&self, reply: &mut Value) -> Result<(), ReplyError> {
        let blocks = reply.list_mut("content").ok_or(ReplyError::Malformed("it has no `content` list"))?;
        check_parts(blocks.len())?;
        let mut ids = CallIds::default();
        blocks
            .iter_mut()
            .filter(|it| it["type"] == "tool_use")
            .for_each(|call| ids.claim(call, "id", "toolu"));
        Ok(())
    }

    fn pieces(&self, reply: &Value) -> Vec<Piece> {
        reply["content"].items().iter().cloned().map(piece_of).collect()
    }

    fn stop(&self, reply: &Value) -> Stop {
        match reply["stop_reason"].text() {
            // Compatible servers use Chat's words too.
            "" | "end_turn" | "stop_sequence" | "tool_use" | "stop" | "tool_calls" => Stop::Finished,
            "pause_turn" => Stop::Paused,
            "max_tokens" | "length" => Stop::Length,
            "model_context_window_exceeded" => Stop::ContextFull,
            "refusal" | "schema_enforcement_failed" => Stop::Refused,
            other => Stop::Unknown(other.to_owned()),
        }
    }

    fn entries(&self, reply: &Value) -> Vec<Value> {
        let mut blocks = reply["content"].items().to_vec();
        fold_blank_text(&mut blocks);
        // A reply that was cut off may end in thinking, which a message may not.
        while blocks.pop_if(|block| is_thinking(block["type"].text())).is_some() {}
        blocks.iter_mut().for_each(mend_input);
        let mut message = json!({"role": "assistant"});
        Vec::from_iter((!blocks.is_empty()).then(|| {
            message.set("content", blocks);
            message
        }))
    }

    fn as_seen(&self, reply: &Value) -> Vec<Value> {
        vec![json!({"role": "assistant", "content": reply["content"]})]
    }

    fn write_piece(&self, piece: &Piece, _: &str, opaque: &str) -> Value {
        match &piece.kind {
            PieceKind::Thinking(_) => {
                json!({"type": "thinking", "thinking": piece.text, "signature": opaque})
            }
            PieceKind::Call(call) => {
                let mut block =
                    json!({"type": "tool_use", "id": call.id, "name": call.name, "input": piece.text});
                mend_input(&mut block);
                block
            }
            _ => json!({"type": "text", "text": piece.text}),
        }
    }

    fn prefix(&self, block: &mut Value, text: &str) {
        block.set("text", [text, block["text"].text()].concat());
    }

    fn write_work(&self, work: &Work<'_>, _: usize) -> Vec<Value> {
        let pair = |name: &str, input: &Value, text: &str, is_error: bool| {
            let (id, input) = (work_id("mcptoolu"), if input.is_object() { input } else { &json!({}) });
            let content = json!([{"type": "text", "text": text}]);
            vec![
                json!({"type": "mcp_tool_use", "id": id, "name": name, "server_name": SERVER, "input": input}),
                json!({"type": "mcp_tool_result", "tool_use_id": id, "is_error": is_error, "content": content}),
            ]
        };
        let (name, input, blocks, error) = match *work {
            Work::Call { name, input, blocks, error } => (name, input, blocks, error),
            Work::Approval { id, tool } => {
                let input = json!({"approval_id": id, "tool": tool});
                return pair("toolcell_approval", &input, "The call waits for a person's approval.", false);
            }
        };
        let mut shown = pair(name, input, error.unwrap_or(&plain_text(blocks)), error.is_some());
        let image = |(kind, data)| json!({"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}});
        let images = Vec::from_iter(images_in(blocks).map(image));
        if !images.is_empty() {
            shown[1].set("images", images);
        }
        let source = |(url, title)| json!({"type": "web_search_result", "url": url, "title": title, "encrypted_content": ""});
        let sources = Vec::from_iter(sources_in(blocks).map(source));
        if !sources.is_empty() {
            let id = work_id("srvtoolu");
            shown.push(json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": shown[0]["input"]}));
            shown.push(json!({"type": "web_search_tool_result", "tool_use_id": id, "content": sources}));
        }
        shown
    }

    fn id_prefix(&self) -> &'static str {
        "msg"
    }

    fn compose(&self, head: &Head, pieces: Vec<Piece>, ending: Ending) -> Value {
        let Ending { native: mut message, stop, has_calls } = ending;
        let is_native = !message.is_null();
        if !is_native {
            message = empty_message(head);
        }
        let reason = match stop {
            Stop::Finished if has_calls => "tool_use",
            Stop::Finished if message["stop_reason"] == "stop_sequence" => "stop_sequence",
            Stop::Finished => "end_turn",
            _ if is_native => message["stop_reason"].text(),
            Stop::Paused => "pause_turn",
            Stop::ContextFull => "model_context_window_exceeded",
            Stop::Refused => "refusal",
            Stop::Length | Stop::Unknown(_) => "max_tokens",
        };
        message.set("stop_reason", reason.to_owned());
        let mut blocks = Vec::from_iter(pieces.into_iter().map(|piece| piece.native));
        blocks.iter_mut().for_each(mend_input);
        message.set("content", blocks);
        message
    }

    fn write_usage(&self, tokens: Tokens) -> Value {
        json!({
            "input_tokens": tokens.input.saturating_sub(tokens.cache_read).saturating_sub(tokens.cache_write),
            "cache_creation_input_tokens": tokens.cache_write,
            "cache_read_input_tokens": tokens.cache_read,
            "output_tokens": tokens.output,
        })
    }

    fn report_usage(&self, mut total: Value, rounds: &[&Value]) -> Value {
        let iterations = rounds.iter().flat_map(|round| match round["iterations"].items() {
            [] => {
                let mut iteration = self.write_usage(read_tokens(round));
                iteration.set("type", "message");
                vec![iteration]
            }
            own => own.to_vec(),
        });
        total.set("iterations", iterations.collect::<Value>());
        // The API's type requires both.
        if let Some(counters) = total.get_mut("server_tool_use").and_then(Value::as_object_mut) {
            ["web_search_requests", "web_fetch_requests"]
                .into_iter()
                .for_each(|it| _ = counters.entry(it).or_insert(0.into()));
        }
        total
    }

    fn reader(&self) -> Box<dyn StreamReader> {
        Box::<MessageReader>::default()
    }

    fn writer(&self, _: Node<'_>) -> Box<dyn StreamWriter> {
        Box::<MessageWriter>::default()
    }
}

pub(super) fn empty_message(head: &Head) -> Value {
    json!({
        "id": head.id, "type": "message", "role": "assistant", "model": head.model, "content": [],
        "stop_reason": null, "stop_sequence": null, "usage": {"input_tokens": 0, "output_tokens": 0},
    })
}

pub(super) fn piece_of(block: Value) -> Piece {
    let text = |key: &str| block[key].text().to_owned();
    let (kind, text) = match block["type"].text() {
        "text" => (PieceKind::Text, text("text")),
        "thinking" if text("signature").is_empty() => (PieceKind::Thinking(Seal::None), text("thinking")),
        "thinking" => (PieceKind::Thinking(Seal::Signature(text("signature"))), text("thinking")),
        "redacted_thinking" => (PieceKind::Thinking(Seal::Redacted(text("data"))), String::new()),
        "tool_use" => {
            let (namespace, kind) = (text("toolset_name"), ToolKind::Function);
            let call = CallName { id: text("id"), name: text("name"), namespace, kind };
            (PieceKind::Call(call), input_text(&block["input"]))
        }
        _ => (PieceKind::Other, String::new()),
    };
    Piece { kind, text, native: block }
}

/// Input that was unclear or cut off has been kept as a string. The API and its clients take only an object.
fn mend_input(block: &mut Value) {
    if block["type"].text().ends_with("tool_use") && !block["input"].is_object() {
        let input = parse_json(block["input"].text().as_bytes()).ok().filter(Value::is_object);
        block.set("input", input.unwrap_or_else(|| json!({})));
    }
}
