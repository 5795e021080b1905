//! The messages of a request.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Messages, cache};
use crate::codec::HistoryCodec;
use crate::codec::common::{content_of, read_content, role_named, texts_of};
use crate::form::{
    Dropped, EMPTY, Media, MediaKind, MediaSource, Message, Part, Portable, Role, Seal, Thinking, ToolCall,
    ToolKind, ToolResult, WORK_MARK,
};
use crate::json::{Draft, Loose, Node, Text, draft};
use crate::{Profile, parse_json, search_result_text};

impl HistoryCodec for Messages {
    fn role(&self, entry: Node<'_>) -> Role {
        role_named(entry.field("role"))
    }

    fn read_parts<'a>(&self, entry: Node<'a>, each: &mut dyn FnMut(Part<'a>)) {
        read_content(entry.field("content"), read_block, each);
    }

    fn note_hints(&self, entry: Node<'_>, dropped: &mut Dropped) {
        let keys = nested_blocks(entry).flat_map(Node::fields).filter(|(_, value)| !value.is_null());
        keys.filter(|(key, _)| matches!(*key, "cache_control" | "citations" | "context"))
            .for_each(|(key, _)| dropped.add(key));
    }

    fn without_thinking(&self, mut entries: Vec<Value>) -> Vec<Value> {
        entries.retain_mut(|message| {
            let Some(blocks) = message.list_mut("content") else { return message["content"] != "" };
            blocks.retain(|block| !is_thinking(block["type"].text()));
            fold_blank_text(blocks);
            !blocks.is_empty()
        });
        entries
    }

    fn has_work(&self, entry: Node<'_>) -> bool {
        let is_work = |block: Node<'_>| {
            let id = block.field("id").non_null().unwrap_or_else(|| block.field("tool_use_id"));
            shows_work(block.field("type").text(), id.text())
        };
        entry.field("content").items().any(is_work)
    }

    fn without_work(&self, mut entry: Value) -> Option<Value> {
        let blocks = entry.list_mut("content")?;
        blocks.retain(|it| {
            !shows_work(it["type"].text(), it["id"].as_str().unwrap_or(it["tool_use_id"].text()))
        });
        (!blocks.is_empty()).then_some(entry)
    }

    fn set_arguments<'a>(&self, entry: &mut Draft<'a>, of: &dyn Fn(&str) -> Option<Node<'a>>) {
        for block in entry.list_mut("content") {
            if let Some(arguments) = of(block.text_at("id")) {
                block.set("input", arguments);
            }
        }
    }

    fn write_history<'a>(
        &self,
        body: &mut Draft<'a>,
        system: Vec<Text<'a>>,
        messages: Vec<Message<'a>>,
        _: &Profile,
        is_across: bool,
    ) {
        let (mut written, mut was_translated) = (Vec::<Draft<'a>>::with_capacity(messages.len()), false);
        let mut merged = Vec::new();
        for message in messages {
            let (message, is_seam, is_translated) = match message {
                Message::Native(message, is_seam) => (message, is_seam, false),
                Message::Translated(role, parts) => (write_message(role, parts), false, true),
            };
            // A client's own neighbours stay as they are. All of a turn's results must be in one message.
            let may_merge = std::mem::replace(&mut was_translated, is_translated) || is_translated;
            let may_merge = may_merge || is_seam && message.text_at("role") == "user";
            match written
                .last_mut()
                .filter(|last| may_merge && last.text_at("role") == message.text_at("role"))
            {
                Some(last) => {
                    merge(last, message);
                    merged.push(written.len() - 1);
                }
                None => written.push(message),
            }
        }
        merged.dedup();
        merged.into_iter().for_each(|at| tidy_merged(&mut written[at]));
        if is_across {
            // The other APIs take a request that has only a system prompt.
            if written.is_empty() {
                written.push(write_message(Role::User, vec![Portable::Text(EMPTY.into())]));
            }
            if body.field_mut("thinking").is_some_and(|it| it.text_at("type") == "enabled")
                && lacks_thinking(&mut written)
            {
                body.set("thinking", Draft::Absent);
            }
            // The settings may have put an instruction there.
            let instruction = body.field_mut("system").map(std::mem::take);
            let blocks = system.into_iter().map(|text| draft! {"type": "text", "text": text});
            let blocks = blocks.chain(instruction.map(|text| draft! {"type": "text", "text": text}));
            body.set("system", Some(Vec::from_iter(blocks)).filter(|blocks| !blocks.is_empty()));
            cache::mark_prefixes(body, &mut written);
        }
        body.set("messages", written);
    }
}

/// A client's own calls and results never have these types.
fn shows_work(kind: &str, id: &str) -> bool {
    !matches!(kind, "text" | "tool_use" | "tool_result") && id.contains(WORK_MARK)
}

pub(super) fn is_thinking(kind: &str) -> bool {
    matches!(kind, "thinking" | "redacted_thinking")
}

/// Each block of a message. One that holds others, as a result does, comes after them.
pub(super) fn nested_blocks(entry: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    entry.field("content").items().flat_map(|block| block.field("content").items().chain([block]))
}

fn read_block<'a>(kind: &'a str, block: Node<'a>) -> Part<'a> {
    let text = |key| block.field(key).text();
    match kind {
        "image" | "document" => {
            let (source, name) = (block.field("source"), text("title"));
            let source = match source.field("type").text() {
                "base64" => {
                    MediaSource::Inline(source.field("media_type").text(), source.field("data").text())
                }
                "url" => MediaSource::Url(source.field("url").text()),
                "text" => MediaSource::Text(source.field("data").into()),
                "content" if source.field("content").is_string() => {
                    MediaSource::Text(source.field("content").into())
                }
                "content" if source.field("content").items().all(|part| part.field("type") == "text") => {
                    MediaSource::Text(Text::join(texts_of(source.field("content")), "\n"))
                }
                _ => MediaSource::Stored,
            };
            let kind = if kind == "image" { MediaKind::Image } else { MediaKind::Document };
            Part::Media(Media { kind, source, name })
        }
        "thinking" | "redacted_thinking" => {
            let opaque = text(if kind == "thinking" { "signature" } else { "data" });
            Part::Thinking(Thinking { text: block.field("thinking").into(), opaque, signed: Some(block) })
        }
        "tool_use" => Part::Call(ToolCall {
            id: text("id"),
            name: text("name"),
            namespace: text("toolset_name"),
            kind: ToolKind::Function,
            input: block.field("input"),
        }),
        "tool_result" => Part::Result(ToolResult {
            call_id: text("tool_use_id"),
            kind: ToolKind::Function,
            is_error: block.field("is_error") == true || block.field("status") == "failed",
            content: content_of(block.field("content"), read_block),
        }),
        "search_result" => {
            let passages = Vec::from_iter(texts_of(block.field("content")).map(|it| it.as_str().to_owned()));
            let is_cited = block.field("citations").field("enabled") == true;
            Part::Source(search_result_text(text("source"), text("title"), &passages).into(), is_cited)
        }
        "tool_reference" => Part::Text(format!("The tool `{}` is available.", text("tool_name")).into()),
        _ if kind.ends_with("_tool_use") || kind.ends_with("_tool_result") => Part::Hosted(kind),
        _ => Part::Other(kind),
    }
}

fn write_message(role: Role, parts: Vec<Portable<'_>>) -> Draft<'_> {
    let role = match role {
        Role::System => "system",
        Role::Assistant => "assistant",
        Role::User | Role::Tool => "user",
    };
    draft! {"role": role, "content": Draft::from_iter(parts.into_iter().map(write_block))}
}

fn write_block(part: Portable<'_>) -> Draft<'_> {
    match part {
        Portable::Text(text) => draft! {"type": "text", "text": text},
        Portable::Media(Media { kind, source, name }) => {
            let source = match source {
                MediaSource::Inline(kind, data) => {
                    draft! {"type": "base64", "media_type": kind, "data": data}
                }
                other => draft! {"type": "url", "url": other.to_url()},
            };
            let title = Some(name).filter(|name| kind == MediaKind::Document && !name.is_empty());
            draft! {"type": kind.to_string(), "source": source, "title": title}
        }
        Portable::Thinking(text, Seal::Signature(signature)) => {
            draft! {"type": "thinking", "thinking": text, "signature": signature}
        }
        Portable::Thinking(_, Seal::Redacted(data)) => draft! {"type": "redacted_thinking", "data": data},
        Portable::Thinking(text, _) => draft! {"type": "text", "text": text},
        Portable::Call(call) => {
            let input = parse_json(call.input.as_bytes()).unwrap_or_else(|_| json!({}));
            draft! {"type": "tool_use", "id": call.id, "name": call.name, "input": input}
        }
        Portable::Result(result) => {
            let mut content = Vec::from_iter(result.content.into_iter().map(write_block));
            if result.is_error && content.is_empty() {
                content.push(draft! {"type": "text", "text": "The tool failed."});
            }
            draft! {
                "type": "tool_result",
                "tool_use_id": result.call_id,
                "is_error": result.is_error.then_some(true),
                "content": Some(content).filter(|content| !content.is_empty()),
            }
        }
    }
}

/// The message's blocks, with a string turned into one.
pub(super) fn blocks_mut<'a, 'd>(message: &'a mut Draft<'d>) -> Option<&'a mut Vec<Draft<'d>>> {
    let content = message.field_mut("content")?;
    if matches!(content, Draft::Kept(node) if node.is_string()) {
        *content = vec![draft! {"type": "text", "text": std::mem::take(content)}].into();
    }
    content.items_mut()
}

fn merge<'a>(earlier: &mut Draft<'a>, mut later: Draft<'a>) {
    if let (Some(blocks), Some(more)) = (blocks_mut(earlier), blocks_mut(&mut later)) {
        blocks.append(more);
    }
    if let (Some(fields), Some(more)) = (earlier.fields_mut(), later.fields_mut()) {
        fields.extend(more.drain(..).filter(|(key, _)| !matches!(*key, "role" | "content")));
    }
}

/// Results must come first, whatever the client wrote between them. Of two fields with one key, the later stays.
fn tidy_merged(message: &mut Draft<'_>) {
    message.list_mut("content").sort_by_cached_key(|block| block.text_at("type") != "tool_result");
    if let Some(fields) = message.fields_mut() {
        let mut keys = HashSet::new();
        fields.reverse();
        fields.retain(|(key, _)| keys.insert(*key));
        fields.reverse();
    }
}

/// With a budget, the API refuses to go on with a turn that did not begin with thinking.
fn lacks_thinking(messages: &mut [Draft<'_>]) -> bool {
    let mut is_lacking = false;
    for message in messages.iter_mut().rev() {
        let is_models = message.text_at("role") == "assistant";
        let first = blocks_mut(message).and_then(|blocks| blocks.first()).map_or("", |it| it.text_at("type"));
        match first {
            _ if is_models => is_lacking = !is_thinking(first),
            "tool_result" => {}
            _ => break,
        }
    }
    is_lacking
}

/// The API refuses a blank text block, but one between cited passages is the space between two words.
pub(super) fn fold_blank_text(blocks: &mut Vec<Value>) {
    let is_blank = |block: &Value| block["type"] == "text" && block["text"].text().trim().is_empty();
    for block in std::mem::take(blocks) {
        if !is_blank(&block) {
            blocks.push(block);
        } else if let Some(before) = blocks.last_mut().filter(|before| before["type"] == "text") {
            before.grow("text", &block["text"]);
        }
    }
}

/// Whether one of the vendor's own calls in `message` waits. The next message may then hold only results.
pub(crate) fn has_waiting_call(message: Node<'_>) -> bool {
    let blocks = message.field("content").items();
    let answered: HashSet<_> = blocks.clone().map(|block| block.field("tool_use_id").text()).collect();
    blocks
        .filter(|it| it.field("type") == "server_tool_use")
        .any(|it| !answered.contains(it.field("id").text()))
}

/// Turns citations on for the search results in a message of results.
pub(crate) fn cite_sources(message: &mut Value) {
    let results = message.list_mut("content").into_iter().flatten().filter_map(|it| it.list_mut("content"));
    for part in results.flatten().filter(|part| part["type"] == "search_result") {
        part.set("citations", json!({"enabled": true}));
    }
}
