//! A whole reply.

use serde_json::{Map, Value, json};

use super::Chat;
use super::calls::keys_of;
use super::history::WORK;
use super::message::{REASONING, is_empty, merge, words};
use super::reader::ChunkReader;
use super::writer::ChunkWriter;
use crate::codec::common::{
    CallIds, images_in, input_text, mend_arguments, now, report_openai_usage, sources_in, write_openai_usage,
};
use crate::codec::{Ending, ReplyCodec, StreamReader, StreamWriter};
use crate::form::{
    CallName, Head, Piece, PieceKind, ReplyError, Seal, Stop, Tokens, ToolKind, Work, check_parts, work_id,
};
use crate::json::{Loose, Node, fields};
use crate::plain_text;

/// The values of `finish_reason` by which servers say that they failed while they wrote.
const FAILURES: [&str; 3] = ["error", "network_error", "insufficient_system_resource"];

impl ReplyCodec for Chat {
    fn accept(&self, reply: &mut Value) -> Result<(), ReplyError> {
        if FAILURES.contains(&reply["choices"][0]["finish_reason"].text()) {
            return Err(ReplyError::Broken("the model's server failed in the middle of the reply"));
        }
        let choice = reply.list_mut("choices").and_then(|choices| choices.first_mut());
        let message =
            choice.and_then(|choice| choice.get_mut("message")).filter(|message| message.is_object());
        let message = message.ok_or(ReplyError::Malformed("it has no `choices[0].message`"))?;
        check_parts(message["tool_calls"].items().len() + message["content"].items().len())?;
        message.set("role", "assistant");
        let mut ids = CallIds::default();
        message.list_mut("tool_calls").into_iter().flatten().for_each(|call| ids.claim(call, "id", "call"));
        Ok(())
    }

    fn pieces(&self, reply: &Value) -> Vec<Piece> {
        let mut message = reply["choices"][0]["message"].clone();
        let calls = message.remove("tool_calls");
        message.remove("role");
        take_prose(&mut message).into_iter().chain(calls.items().iter().cloned().map(call_piece)).collect()
    }

    fn stop(&self, reply: &Value) -> Stop {
        let choice = &reply["choices"][0];
        match choice["finish_reason"].text().to_ascii_lowercase().as_str() {
            "content_filter" | "safety" | "sensitive" => Stop::Refused,
            _ if !choice["message"]["refusal"].text().is_empty() => Stop::Refused,
            // Compatible servers have words of their own, and mix up `stop` and `tool_calls`.
            "" | "stop" | "tool_calls" | "function_call" | "tool_call" | "tool_use" | "end_turn" | "end"
            | "eos" | "eos_token" | "stop_sequence" | "complete" => Stop::Finished,
            "length" | "max_tokens" => Stop::Length,
            "model_length" | "model_context_window_exceeded" => Stop::ContextFull,
            other => Stop::Unknown(other.to_owned()),
        }
    }

    fn entries(&self, reply: &Value) -> Vec<Value> {
        let mut message = reply["choices"][0]["message"].clone();
        if let Some(fields) = message.as_object_mut() {
            fields
                .retain(|key, value| key == "content" || !value.is_null() && *value != Value::Array(vec![]));
        }
        for call in message.list_mut("tool_calls").into_iter().flatten() {
            call.remove("index");
            if let Some(function) = call.get_mut("function") {
                mend_arguments(function);
                call.set("type", "function");
            }
        }
        if is_empty(&message) { Vec::new() } else { vec![message] }
    }

    fn as_seen(&self, reply: &Value) -> Vec<Value> {
        vec![reply["choices"][0]["message"].clone()]
    }

    fn write_piece(&self, piece: &Piece, _: &str, _: &str) -> Value {
        match &piece.kind {
            PieceKind::Thinking(_) => json!({REASONING[0]: piece.text}),
            PieceKind::Call(CallName { id, name, kind: ToolKind::Freeform, .. }) => {
                json!({"id": id, "type": "custom", "custom": {"name": name, "input": piece.text}})
            }
            PieceKind::Call(CallName { id, name, .. }) => {
                json!({"id": id, "type": "function", "function": {"name": name, "arguments": piece.text}})
            }
            _ => json!({"content": piece.text}),
        }
    }

    fn prefix(&self, native: &mut Value, text: &str) {
        let mut prefixed: Value = fields(native).map(|(key, _)| (key.clone(), Value::from(text))).collect();
        merge(&mut prefixed, native);
        *native = prefixed;
    }

    fn write_work(&self, work: &Work<'_>, index: usize) -> Vec<Value> {
        let id = work_id("call");
        let (name, input, blocks, error) = match *work {
            Work::Call { name, input, blocks, error } => (name, input, blocks, error),
            Work::Approval { id: approval, tool } => {
                let shown = json!({"index": index, "id": id, "type": "approval", "name": tool, "approval_id": approval});
                return vec![json!({WORK[0]: [shown]})];
            }
        };
        let call = json!({
            "index": index, "id": id, "type": "call", "name": name, "arguments": input_text(input),
            "status": if error.is_some() { "failed" } else { "completed" },
            "output": error.unwrap_or(&plain_text(blocks)),
        });
        let image = |(kind, data)| json!({"type": "image_url", "image_url": {"url": format!("data:{kind};base64,{data}")}});
        let source = |(url, title)| json!({"type": "url_citation", "url_citation": {"url": url, "title": title, "start_index": 0, "end_index": 0}});
        let lists =
            [vec![call], images_in(blocks).map(image).collect(), sources_in(blocks).map(source).collect()];
        vec![WORK.into_iter().zip(lists).filter(|(_, list)| !list.is_empty()).collect()]
    }

    fn id_prefix(&self) -> &'static str {
        "chatcmpl"
    }

    fn compose(&self, head: &Head, pieces: Vec<Piece>, ending: Ending) -> Value {
        let Ending { native: mut completion, stop, has_calls } = ending;
        let is_native = !completion.is_null();
        if !is_native {
            let choice = json!({"index": 0, "message": {"refusal": null}, "logprobs": null});
            completion = json!({"id": head.id, "object": "chat.completion", "created": now(), "model": head.model, "choices": [choice]});
        }
        let choice = &mut completion["choices"][0];
        // What the last round left empty stays, since SDKs may expect it.
        let is_unset = |(key, value): &(&String, &Value)| {
            *key != "tool_calls" && (value.is_null() || **value == "" || **value == json!([]))
        };
        let mut message = json!({"role": "assistant", "content": null});
        message.set_all(fields(&choice["message"]).filter(is_unset));
        for piece in pieces {
            match piece.kind {
                PieceKind::Call(_) => message.grow("tool_calls", &Value::Array(vec![piece.native])),
                PieceKind::Text | PieceKind::Thinking(_) => merge(&mut message, &piece.native),
                PieceKind::Other if piece.native["content"].is_array() => merge(&mut message, &piece.native),
                // One round's lists follow another's, and of anything else the later stands.
                PieceKind::Other | PieceKind::Work => {
                    for (key, more) in fields(&piece.native) {
                        if more.is_array() { message.grow(key, more) } else { message.set(key, more.clone()) }
                    }
                }
            }
        }
        let reason = match stop {
            Stop::Finished | Stop::Paused if has_calls => "tool_calls",
            Stop::Finished => "stop",
            _ if is_native => choice["finish_reason"].as_str().unwrap_or("stop"),
            Stop::Refused => "content_filter",
            _ => "length",
        };
        choice.set("finish_reason", reason.to_owned());
        choice.set("message", message);
        completion
    }

    fn write_usage(&self, tokens: Tokens) -> Value {
        write_openai_usage(tokens, "prompt_tokens", "completion_tokens")
    }

    fn report_usage(&self, total: Value, rounds: &[&Value]) -> Value {
        report_openai_usage(total, rounds, "prompt_tokens")
    }

    fn reader(&self) -> Box<dyn StreamReader> {
        Box::<ChunkReader>::default()
    }

    fn writer(&self, request: Node<'_>) -> Box<dyn StreamWriter> {
        Box::new(ChunkWriter::new(request.field("stream_options").field("include_usage") == true))
    }
}

pub(super) fn call_piece(call: Value) -> Piece {
    let (holder, key) = keys_of(&call);
    let kind = if holder == "custom" { ToolKind::Freeform } else { ToolKind::Function };
    let [id, name] = [&call["id"], &call[holder]["name"]].map(|it| it.text().to_owned());
    let kind = PieceKind::Call(CallName { id, name, namespace: String::new(), kind });
    Piece { kind, text: input_text(&call[holder][key]), native: call }
}

/// Splits a message or a delta that has no calls into its reasoning, its text, and one piece with all the rest.
pub(super) fn take_prose(message: &mut Value) -> Vec<Piece> {
    let mut take = |key: &str| {
        let is_prose = !message[key].text().is_empty() || key == "content" && message[key].is_array();
        is_prose.then(|| (key.to_owned(), message.remove(key)))
    };
    let (reasoning, texts): (Map<_, _>, _) =
        (REASONING.into_iter().filter_map(&mut take).collect(), ["content", "refusal"].map(take));
    let mut pieces = Vec::new();
    if let Some((key, text)) = reasoning.iter().next() {
        let seal = if key == REASONING[0] { Seal::Content } else { Seal::Reasoning };
        pieces.push(Piece { kind: PieceKind::Thinking(seal), text: words(text), native: reasoning.into() });
    }
    for (key, content) in texts.into_iter().flatten() {
        let Value::Array(parts) = content else {
            pieces.push(Piece {
                kind: PieceKind::Text,
                text: words(&content),
                native: json!({key: content}),
            });
            continue;
        };
        pieces.extend(parts.into_iter().map(|part| {
            let kind = match part["type"].text() {
                "text" => PieceKind::Text,
                "thinking" => PieceKind::Thinking(Seal::None),
                _ => PieceKind::Other,
            };
            Piece { kind, text: words(&part), native: json!({&key: [part]}) }
        }));
    }
    message
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|_, it| !it.is_null() && *it != "" && *it != json!([])));
    if fields(message).next().is_some() {
        pieces.push(Piece { kind: PieceKind::Other, text: String::new(), native: message.take() });
    }
    pieces
}
