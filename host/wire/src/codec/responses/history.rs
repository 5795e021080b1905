//! The items of a request.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::Responses;
use crate::codec::HistoryCodec;
use crate::codec::common::{SERVER, content_of, read_content, role_named, sort_as_calls, texts_of};
use crate::form::{
    Media, MediaKind, MediaSource, Message, Part, Portable, Role, Thinking, ToolCall, ToolKind, ToolResult,
    WORK_MARK,
};
use crate::json::{Draft, Loose, Node, Text, draft};
use crate::{Profile, parse_json};

/// The items without a role that a client writes. The vendor's own tools leave other outputs inside a reply.
const FROM_CLIENTS: [&str; 9] = [
    "",
    "function_call_output",
    "custom_tool_call_output",
    "apply_patch_call_output",
    "computer_call_output",
    "local_shell_call_output",
    "shell_call_output",
    "tool_search_output",
    "mcp_approval_response",
];
/// What the vendor's own tools leave in a response.
const HOSTED: [&str; 8] = [
    "web_search_call",
    "file_search_call",
    "code_interpreter_call",
    "image_generation_call",
    "mcp_list_tools",
    "mcp_call",
    "tool_search_call",
    "tool_search_output",
];
const ID_IS_OPTIONAL: [&str; 5] =
    ["message", "function_call", "custom_tool_call", "apply_patch_call", "shell_call"];

impl HistoryCodec for Responses {
    fn history_key(&self) -> &'static str {
        "input"
    }

    fn role(&self, item: Node<'_>) -> Role {
        match item.field("role") {
            role if role.is_string() => role_named(role),
            _ if item.field("execution") == "server" => Role::Assistant,
            _ if FROM_CLIENTS.contains(&item.field("type").text()) => Role::Tool,
            _ => Role::Assistant,
        }
    }

    fn read_parts<'a>(&self, item: Node<'a>, each: &mut dyn FnMut(Part<'a>)) {
        let text = |key| item.field(key).text();
        let result = |call_id, kind, content| {
            Part::Result(ToolResult { call_id, kind, is_error: item.field("status") == "failed", content })
        };
        each(match text("type") {
            "additional_tools" => Part::Tools(item.field("tools")),
            "" | "message" => return read_content(item.field("content"), read_part, each),
            "reasoning" => {
                let list = item.field(if item.field("summary").items().next().is_some() {
                    "summary"
                } else {
                    "content"
                });
                let words = Text::join(texts_of(list), "\n\n");
                Part::Thinking(Thinking {
                    text: words,
                    opaque: text("encrypted_content"),
                    signed: Some(item),
                })
            }
            "tool_search_output" if text("execution") != "server" => {
                result(text("call_id"), ToolKind::Search, vec![Part::Tools(item.field("tools"))])
            }
            "mcp_approval_response" => result(text("approval_request_id"), ToolKind::Approval, Vec::new()),
            kind if kind.ends_with("_call_output") => {
                let output = item.field("output");
                let is_parts = output.is_string()
                    || output.items().all(|part| part.field("type").is_string()) && !output.is_object();
                let content = if is_parts {
                    content_of(output, read_part)
                } else {
                    vec![Part::Text(output.raw().into())]
                };
                result(
                    item.field("call_id").as_str().unwrap_or(text("id")),
                    kind_of(&kind[..kind.len() - "_output".len()]),
                    content,
                )
            }
            kind => match read_call(item) {
                Some(call) => Part::Call(call),
                None if HOSTED.contains(&kind) => Part::Hosted(kind),
                None => Part::Other(kind),
            },
        });
    }

    // An item's id ties it to the reasoning before it, and the API refuses one without the other.
    fn without_thinking(&self, mut items: Vec<Value>) -> Vec<Value> {
        let is_thinking = |item: &Value| item["type"] == "reasoning";
        let needs_its_id = |item: &Value| {
            item["type"].text().ends_with("_call") && !ID_IS_OPTIONAL.contains(&item["type"].text())
        };
        // A call that has been answered cannot be left out, so its reasoning must stay.
        let must_stay = items
            .iter()
            .any(|item| needs_its_id(item) && item["call_id"].is_string() && item["id"].is_string());
        if items.iter().any(is_thinking) && !must_stay {
            items.retain(|item| !is_thinking(item) && (!needs_its_id(item) || item["call_id"].is_string()));
            for item in items.iter_mut().filter(|item| ID_IS_OPTIONAL.contains(&item["type"].text())) {
                item.remove("id");
            }
        }
        items
    }

    fn has_work(&self, item: Node<'_>) -> bool {
        ["id", "approval_request_id"].into_iter().any(|key| item.field(key).text().contains(WORK_MARK))
            // Some clients keep no ids.
            || item.field("id").is_null() && item.field("server_label") == SERVER
    }

    fn without_work(&self, _: Value) -> Option<Value> {
        None
    }

    fn set_arguments<'a>(&self, entry: &mut Draft<'a>, of: &dyn Fn(&str) -> Option<Node<'a>>) {
        if let Some(arguments) = of(entry.text_at("call_id")) {
            entry.set("arguments", arguments.raw());
        }
    }

    fn order_results(&self, body: &mut Draft<'_>) {
        let is_result = |item: &Draft<'_>| item.text_at("type").ends_with("_call_output");
        for turn in body.list_mut("input").chunk_by_mut(|item, next| is_result(next) || !is_result(item)) {
            let (before, results) = turn.split_at_mut(turn.partition_point(|item| !is_result(item)));
            if results.len() > 1 {
                sort_as_calls(results, "call_id", before, "call_id");
            }
        }
    }

    fn write_history<'a>(
        &self,
        body: &mut Draft<'a>,
        system: Vec<Text<'a>>,
        messages: Vec<Message<'a>>,
        _: &Profile,
        _: bool,
    ) {
        if !system.is_empty() {
            body.set("instructions", Text::join(system, "\n\n"));
        }
        let mut items = Vec::with_capacity(messages.len());
        for message in messages {
            match message {
                Message::Native(item, _) => items.push(item),
                Message::Translated(role, parts) => write_items(role, parts, &mut items),
            }
        }
        body.set("input", items);
    }
}

fn kind_of(call: &str) -> ToolKind {
    match call {
        "function_call" => ToolKind::Function,
        "custom_tool_call" => ToolKind::Freeform,
        "tool_search_call" => ToolKind::Search,
        "mcp_approval_request" => ToolKind::Approval,
        _ => ToolKind::Builtin,
    }
}

/// None unless the client or the host is to answer it. The vendor's own tools make no such calls.
pub(super) fn read_call(item: Node<'_>) -> Option<ToolCall<'_>> {
    let (kind, text) = (item.field("type").text(), |key| item.field(key).text());
    let id = match kind {
        "mcp_approval_request" => text("id"),
        "function_call" => text("call_id"),
        _ => item
            .field("call_id")
            .as_str()
            .filter(|_| kind.ends_with("_call") && text("execution") != "server")?,
    };
    let name = item.field("name").as_str().unwrap_or(kind.trim_end_matches("_call"));
    let input =
        ["arguments", "input", "action", "operation"].into_iter().find_map(|key| item.field(key).non_null());
    Some(ToolCall {
        id,
        name,
        namespace: text("namespace"),
        kind: kind_of(kind),
        input: input.unwrap_or_default(),
    })
}

fn read_part<'a>(kind: &'a str, part: Node<'a>) -> Part<'a> {
    let url = |key| part.field(key).as_str().map(MediaSource::from_url);
    let audio = part.field(kind);
    let (kind, source) = match kind {
        "input_image" => (MediaKind::Image, url("image_url").unwrap_or(MediaSource::Stored)),
        "input_file" => (
            MediaKind::Document,
            url("file_url").unwrap_or(MediaSource::from_file_data(part.field("file_data"))),
        ),
        "input_audio" => {
            (MediaKind::Audio, MediaSource::Inline(audio.field("format").text(), audio.field("data").text()))
        }
        _ => return Part::Other(kind),
    };
    Part::Media(Media { kind, source, name: part.field("filename").text() })
}

/// How many of the first items are one response. The output of a shell that the vendor runs is part of it.
pub(crate) fn reply_length<'a>(items: impl Iterator<Item = (Role, Node<'a>)>) -> usize {
    let mut hosted_shells = HashSet::new();
    let is_output = |(role, item): &(Role, Node<'a>)| {
        if *role == Role::Assistant && item.field("environment").field("type").text().starts_with("container")
        {
            hosted_shells.insert(item.field("call_id").text());
        }
        *role == Role::Assistant
            || item.field("type") == "shell_call_output"
                && hosted_shells.contains(item.field("call_id").text())
    };
    items.take_while(is_output).count()
}

fn write_items<'a>(role: Role, parts: Vec<Portable<'a>>, items: &mut Vec<Draft<'a>>) {
    let mut content = Vec::new();
    for part in parts {
        let item = match part {
            Portable::Call(call) => {
                let namespace = Some(call.namespace).filter(|namespace| !namespace.is_empty());
                let item = draft! {"type": "function_call", "call_id": call.id, "namespace": namespace};
                match call.kind {
                    ToolKind::Freeform => item
                        .with("type", "custom_tool_call")
                        .with("name", call.name)
                        .with("input", call.input),
                    ToolKind::Search => {
                        let arguments = parse_json(call.input.as_bytes()).unwrap_or_else(|_| json!({}));
                        item.with("type", "tool_search_call")
                            .with("execution", "client")
                            .with("arguments", arguments)
                    }
                    _ => item.with("name", call.name).with("arguments", call.input),
                }
            }
            Portable::Result(result) => {
                let id = result.call_id.clone();
                draft! {"type": "function_call_output", "call_id": id, "output": write_content(result.into_flagless(), "\n")}
            }
            Portable::Thinking(..) => continue,
            part => {
                content.push(part);
                continue;
            }
        };
        items.extend(write_message(role, std::mem::take(&mut content)).into_iter().chain([item]));
    }
    items.extend(write_message(role, content));
}

fn write_message(role: Role, parts: Vec<Portable<'_>>) -> Option<Draft<'_>> {
    let (role, between) = match role {
        Role::System => ("developer", "\n\n"),
        Role::Assistant => ("assistant", ""),
        Role::User | Role::Tool => ("user", "\n\n"),
    };
    (!parts.is_empty())
        .then(|| draft! {"type": "message", "role": role, "content": write_content(parts, between)})
}

/// Text alone is a string, which is the one form that every role and every server takes.
fn write_content<'a>(parts: Vec<Portable<'a>>, between: &str) -> Draft<'a> {
    if parts.iter().all(|part| matches!(part, Portable::Text(_))) {
        let texts = parts
            .into_iter()
            .filter_map(|part| if let Portable::Text(text) = part { Some(text) } else { None });
        return Text::join(texts, between).into();
    }
    let write = |part| match part {
        Portable::Text(text) => Some(draft! {"type": "input_text", "text": text}),
        Portable::Media(Media { kind: MediaKind::Image, source, .. }) => {
            Some(draft! {"type": "input_image", "image_url": source.to_url(), "detail": "auto"})
        }
        Portable::Media(Media { source: MediaSource::Url(url), .. }) => {
            Some(draft! {"type": "input_file", "file_url": url})
        }
        Portable::Media(media) => Some(
            draft! {"type": "input_file", "filename": media.file_name(), "file_data": media.source.to_url()},
        ),
        _ => None,
    };
    parts.into_iter().filter_map(write).collect()
}
