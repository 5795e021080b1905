//! A whole response.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::Responses;
use super::history::read_call;
use super::reader::ResponseReader;
use super::writer::ResponseWriter;
use crate::codec::common::{
    CallIds, SERVER, images_in, input_text, mend_arguments, now, report_openai_usage, sources_in,
    write_openai_usage,
};
use crate::codec::{Ending, ReplyCodec, StreamReader, StreamWriter};
use crate::form::{
    CallName, Head, Piece, PieceKind, ReplyError, Seal, Stop, Tokens, ToolKind, WORK_MARK, Work, check_parts,
    work_id,
};
use crate::json::{Json, Loose, Node};
use crate::{parse_json, plain_text};

impl ReplyCodec for Responses {
    fn accept(&self, reply: &mut Value) -> Result<(), ReplyError> {
        if reply["status"] == "failed" {
            return Err(ReplyError::Reported(json!({"error": reply["error"]})));
        }
        let items = reply.list_mut("output").ok_or(ReplyError::Malformed("it has no `output` list"))?;
        check_parts(items.len())?;
        let mut ids = CallIds::default();
        items
            .iter_mut()
            .filter(|item| needs_call_id(item))
            .for_each(|call| ids.claim(call, "call_id", "call"));
        Ok(())
    }

    fn pieces(&self, reply: &Value) -> Vec<Piece> {
        reply["output"].items().iter().cloned().map(piece_of).collect()
    }

    fn stop(&self, reply: &Value) -> Stop {
        let items = reply["output"].items();
        let has_refusal =
            items.iter().flat_map(|item| item["content"].items()).any(|part| part["type"] == "refusal");
        match (reply["status"].text(), reply["incomplete_details"]["reason"].text()) {
            ("incomplete", "content_filter") => Stop::Refused,
            ("incomplete", "max_output_tokens" | "") => Stop::Length,
            ("incomplete", other) => Stop::Unknown(other.to_owned()),
            ("completed" | "", _) if has_refusal => Stop::Refused,
            ("completed" | "", _) if items.iter().any(|item| item["status"] == "incomplete") => Stop::Length,
            ("completed" | "", _) => Stop::Finished,
            (other, _) => Stop::Unknown(other.to_owned()),
        }
    }

    fn entries(&self, reply: &Value) -> Vec<Value> {
        let mut items = reply["output"].items().to_vec();
        while items.pop_if(|item| item["type"] == "reasoning").is_some() {}
        items.iter_mut().filter(|item| item["type"] == "function_call").for_each(mend_arguments);
        items
    }

    fn as_seen(&self, reply: &Value) -> Vec<Value> {
        reply["output"].items().to_vec()
    }

    fn write_piece(&self, piece: &Piece, id: &str, opaque: &str) -> Value {
        let (text, item_id) = (&piece.text, |prefix| format!("{prefix}_{id}"));
        let call = match &piece.kind {
            PieceKind::Call(call) => call,
            PieceKind::Thinking(_) => {
                let summary =
                    Vec::from_iter((!text.is_empty()).then(|| json!({"type": "summary_text", "text": text})));
                return json!({"type": "reasoning", "id": item_id("rs"), "summary": summary, "encrypted_content": opaque});
            }
            _ => {
                let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
                return json!({"type": "message", "id": item_id("msg"), "role": "assistant", "status": "completed", "content": content});
            }
        };
        let mut item = match call.kind {
            ToolKind::Freeform => {
                json!({"type": "custom_tool_call", "id": item_id("ctc"), "name": call.name, "input": text})
            }
            ToolKind::Search => {
                let arguments = parse_json(text.as_bytes()).unwrap_or_else(|_| json!({}));
                json!({"type": "tool_search_call", "id": item_id("tsc"), "execution": "client", "arguments": arguments})
            }
            _ => json!({"type": "function_call", "id": item_id("fc"), "name": call.name, "arguments": text}),
        };
        item.set("call_id", &*call.id);
        item.set("status", "completed");
        if !call.namespace.is_empty() {
            item.set("namespace", &*call.namespace);
        }
        item
    }

    fn prefix(&self, item: &mut Value, text: &str) {
        let Some(part) = item.pointer_mut("/content/0") else { return };
        let key = words_key(part);
        part.set(key, [text, part[key].text()].concat());
        for annotation in part.list_mut("annotations").into_iter().flatten() {
            for key in ["index", "start_index", "end_index"] {
                let moved = annotation[key].as_u64().map(|at| at.saturating_add(text.len() as u64));
                moved.into_iter().for_each(|at| annotation.set(key, at));
            }
        }
    }

    fn write_work(&self, work: &Work<'_>, _: usize) -> Vec<Value> {
        let (name, input, blocks, error) = match *work {
            Work::Call { name, input, blocks, error } => (name, input, blocks, error),
            Work::Approval { id, tool } => {
                let id = format!("mcpr{WORK_MARK}{id}");
                return vec![
                    json!({"type": "mcp_approval_request", "id": id, "server_label": SERVER, "name": tool, "arguments": "{}"}),
                ];
            }
        };
        let mut shown = vec![json!({
            "type": "mcp_call", "id": work_id("mcp"), "server_label": SERVER, "name": name, "arguments": input_text(input),
            "status": if error.is_some() { "failed" } else { "completed" },
            "output": error.is_none().then(|| plain_text(blocks)),
            "error": error.map(|message| json!({"type": "mcp_tool_execution_error", "content": message})),
        })];
        shown.extend(images_in(blocks).map(|(kind, data)| {
            let format = kind.trim_start_matches("image/");
            json!({"type": "image_generation_call", "id": work_id("ig"), "status": "completed", "output_format": format, "result": data})
        }));
        let sources = Vec::from_iter(sources_in(blocks).map(|(url, _)| json!({"type": "url", "url": url})));
        if !sources.is_empty() {
            let action = json!({"type": "search", "query": input["query"].text(), "sources": sources});
            shown.push(json!({"type": "web_search_call", "id": work_id("ws"), "status": "completed", "action": action}));
        }
        shown
    }

    fn id_prefix(&self) -> &'static str {
        "resp"
    }

    fn compose(&self, head: &Head, pieces: Vec<Piece>, ending: Ending) -> Value {
        let mut response = ending.native;
        if response.is_null() {
            let reason = match &ending.stop {
                Stop::Finished => None,
                Stop::Refused => Some("content_filter"),
                Stop::Unknown(reason) => Some(reason.as_str()),
                Stop::Paused | Stop::Length | Stop::ContextFull => Some("max_output_tokens"),
            };
            response = empty_response(head);
            response.set("status", if reason.is_some() { "incomplete" } else { "completed" });
            response.set("incomplete_details", reason.map(|reason| json!({"reason": reason})));
        }
        // Some servers add `output_text`, which would hold only the last round's text.
        response.remove("output_text");
        response.set("output", pieces.into_iter().map(|piece| piece.native).collect::<Value>());
        response
    }

    fn write_usage(&self, tokens: Tokens) -> Value {
        write_openai_usage(tokens, "input_tokens", "output_tokens")
    }

    fn report_usage(&self, total: Value, rounds: &[&Value]) -> Value {
        report_openai_usage(total, rounds, "input_tokens")
    }

    fn reader(&self) -> Box<dyn StreamReader> {
        Box::<ResponseReader>::default()
    }

    fn writer(&self, _: Node<'_>) -> Box<dyn StreamWriter> {
        Box::<ResponseWriter>::default()
    }
}

pub(super) fn empty_response(head: &Head) -> Value {
    json!({
        "id": head.id, "object": "response", "created_at": now(), "status": "in_progress", "model": head.model,
        "output": [], "error": null, "incomplete_details": null, "tools": [], "tool_choice": "auto",
        "parallel_tool_calls": true, "usage": null,
    })
}

pub(super) fn needs_call_id(item: &Value) -> bool {
    item["type"] == "function_call" || item["type"] == "custom_tool_call"
}

/// The key of the words in a part of a message or of reasoning.
pub(super) fn words_key(part: &Value) -> &'static str {
    if part["type"] == "refusal" { "refusal" } else { "text" }
}

pub(super) fn piece_of(item: Value) -> Piece {
    let words = |list: &str, between| {
        Vec::from_iter(item[list].items().iter().map(|part| part[words_key(part)].text())).join(between)
    };
    let is_text = |part: &Value| part[words_key(part)].is_string();
    let (kind, text) = match item["type"].text() {
        "message" if item["content"].items().iter().all(is_text) => (PieceKind::Text, words("content", "")),
        "reasoning" => {
            let list = if item["summary"].items().is_empty() { "content" } else { "summary" };
            (PieceKind::Thinking(Seal::None), words(list, "\n\n"))
        }
        _ => read_call(Json::from(&item).node()).map_or((PieceKind::Other, String::new()), |call| {
            let [id, name, namespace] = [call.id, call.name, call.namespace].map(str::to_owned);
            (PieceKind::Call(CallName { id, name, namespace, kind: call.kind }), call.input_text().to_owned())
        }),
    };
    Piece { kind, text, native: item }
}

pub(super) fn empty_part(kind: &str) -> Value {
    match kind {
        "output_text" => json!({"type": kind, "text": "", "annotations": []}),
        "refusal" => json!({"type": kind, "refusal": ""}),
        _ => json!({"type": kind, "text": ""}),
    }
}

/// Makes the fields in which a response repeats its request look as the client's did.
pub(crate) fn echo(
    response: &mut Value,
    host_tools: &HashSet<String>,
    choice: &Value,
    previous: Option<&str>,
) {
    if let Some(tools) = response.list_mut("tools") {
        tools.retain(|tool| !host_tools.contains(tool["name"].text()));
    }
    // Later rounds ran with the choice relaxed.
    if let Some(echoed) = response.get_mut("tool_choice").filter(|echoed| !echoed.is_null()) {
        *echoed = if choice.is_null() { "auto".into() } else { choice.clone() };
    }
    if previous.is_some() {
        response.set("previous_response_id", previous);
    }
}
