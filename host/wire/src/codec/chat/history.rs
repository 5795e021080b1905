//! The messages of a request.

use serde_json::Value;

use super::Chat;
use super::message::{REASONING, is_empty};
use crate::codec::HistoryCodec;
use crate::codec::common::{content_of, mend_arguments, read_content, role_named, sort_as_calls, texts_of};
use crate::form::{
    Dropped, Media, MediaKind, MediaSource, Message, Part, Portable, PortableCall, Role, Seal, Thinking,
    ToolCall, ToolKind, ToolResult,
};
use crate::json::{Draft, Loose, Node, Text, draft};
use crate::{ChatDialect, Profile};

/// The field of a message that lists the host's own work. The other two hold its images and sources.
pub(super) const WORK: [&str; 3] = ["toolcell_calls", "images", "annotations"];
/// What Gemini takes in place of a signature, for a call that it did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

impl HistoryCodec for Chat {
    fn role(&self, entry: Node<'_>) -> Role {
        role_named(entry.field("role"))
    }

    fn read_parts<'a>(&self, entry: Node<'a>, each: &mut dyn FnMut(Part<'a>)) {
        let content = entry.field("content");
        match entry.field("role").text() {
            "tool" => each(Part::Result(ToolResult {
                call_id: entry.field("tool_call_id").text(),
                kind: ToolKind::Function,
                is_error: false,
                content: content_of(content, read_part),
            })),
            "assistant" => read_reply(entry, each),
            "function" => each(Part::Other("function")),
            _ => read_content(content, read_part, each),
        }
    }

    fn note_hints(&self, entry: Node<'_>, dropped: &mut Dropped) {
        if !entry.field("name").text().is_empty() && entry.field("role") != "tool" {
            dropped.add("messages.name");
        }
    }

    fn without_thinking(&self, mut entries: Vec<Value>) -> Vec<Value> {
        entries.retain(|message| message["role"] != "assistant" || !is_empty(message));
        let calls = entries.iter_mut().filter_map(|message| message.list_mut("tool_calls")).flatten();
        calls.filter_map(|call| call.get_mut("function")).for_each(mend_arguments);
        entries
    }

    fn has_work(&self, entry: Node<'_>) -> bool {
        !entry.field(WORK[0]).is_null()
    }

    fn without_work(&self, mut entry: Value) -> Option<Value> {
        WORK.into_iter().for_each(|key| _ = entry.remove(key));
        Some(entry)
    }

    fn set_arguments<'a>(&self, entry: &mut Draft<'a>, of: &dyn Fn(&str) -> Option<Node<'a>>) {
        for call in entry.list_mut("tool_calls") {
            if let (Some(arguments), Some(function)) = (of(call.text_at("id")), call.field_mut("function")) {
                function.set("arguments", arguments.raw());
            }
        }
    }

    fn order_results(&self, body: &mut Draft<'_>) {
        let is_result = |message: &Draft<'_>| message.text_at("role") == "tool";
        for turn in body.list_mut("messages").chunk_by_mut(|_, next| is_result(next)) {
            if let [reply, results @ ..] = turn
                && results.len() > 1
            {
                sort_as_calls(results, "tool_call_id", reply.list_mut("tool_calls"), "id");
            }
        }
    }

    fn write_history<'a>(
        &self,
        body: &mut Draft<'a>,
        system: Vec<Text<'a>>,
        messages: Vec<Message<'a>>,
        profile: &Profile,
        _: bool,
    ) {
        let mut writer = HistoryWriter::default();
        // Many servers' templates take one system message, and only at the start.
        if !system.is_empty() {
            writer.written.push(draft! {"role": "system", "content": Text::join(system, "\n\n")});
        }
        for message in messages {
            match message {
                Message::Native(message, _) => {
                    if message.text_at("role") != "tool" {
                        writer.flush();
                    }
                    writer.flush_reply();
                    writer.written.push(message);
                }
                Message::Translated(role, parts) => writer.add_message(role, parts),
            }
        }
        writer.flush();
        if matches!(profile.chat_dialect, ChatDialect::Gemini | ChatDialect::DeepSeek) {
            let replies = writer.written.iter_mut().filter(|message| message.text_at("role") == "assistant");
            replies.for_each(|reply| stand_in_for_reasoning(reply, profile.chat_dialect));
        }
        if profile.chat_dialect == ChatDialect::Mistral {
            writer.written = with_replies_after_results(writer.written);
        }
        body.set("messages", writer.written);
    }
}

/// Mistral refuses a user's message straight after a result.
fn with_replies_after_results(messages: Vec<Draft<'_>>) -> Vec<Draft<'_>> {
    let mut written = Vec::<Draft<'_>>::with_capacity(messages.len());
    for message in messages {
        if message.text_at("role") == "user"
            && written.last().is_some_and(|last| last.text_at("role") == "tool")
        {
            written.push(draft! {"role": "assistant", "content": "I have the results."});
        }
        written.push(message);
    }
    written
}

/// These servers refuse a turn with calls that lacks its reasoning, as another model's turn does.
fn stand_in_for_reasoning(reply: &mut Draft<'_>, dialect: ChatDialect) {
    let Some(call) = reply.list_mut("tool_calls").first_mut() else {
        return;
    };
    if dialect == ChatDialect::Gemini && call.field_mut("extra_content").is_none() {
        call.set("extra_content", draft! {"google": draft! {"thought_signature": NO_SIGNATURE}});
    }
    if dialect == ChatDialect::DeepSeek && reply.text_at(REASONING[0]).is_empty() {
        reply.set(REASONING[0], "");
    }
}

fn read_reply<'a>(message: Node<'a>, each: &mut dyn FnMut(Part<'a>)) {
    let reasoning =
        REASONING.into_iter().map(|key| message.field(key)).find(|it| it.is_string() && *it != "");
    reasoning
        .into_iter()
        .for_each(|it| each(Part::Thinking(Thinking { text: it.into(), opaque: "", signed: None })));
    read_content(message.field("content"), read_part, each);
    for (key, value) in message.fields().filter(|(_, value)| !value.is_null()) {
        match key {
            "refusal" => each(Part::Refusal(value.into())),
            "tool_calls" => value.items().map(read_call).for_each(&mut *each),
            "annotations" if value.items().next().is_some() => each(Part::Hosted("citations")),
            "executed_tools" if value.items().next().is_some() => each(Part::Hosted(key)),
            "audio" => {
                each(Part::Media(Media { kind: MediaKind::Audio, source: MediaSource::Stored, name: "" }))
            }
            "function_call" => each(Part::Other(key)),
            _ => {}
        }
    }
}

fn read_call(call: Node<'_>) -> Part<'_> {
    let (kind, called, input) = match call.field("type").text() {
        "custom" => (ToolKind::Freeform, call.field("custom"), "input"),
        _ => (ToolKind::Function, call.field("function"), "arguments"),
    };
    let (id, name) = (call.field("id").text(), called.field("name").text());
    Part::Call(ToolCall { id, name, namespace: "", kind, input: called.field(input) })
}

fn read_part<'a>(kind: &'a str, part: Node<'a>) -> Part<'a> {
    let details = part.field(kind);
    let (kind, source) = match kind {
        "image_url" => {
            (MediaKind::Image, MediaSource::from_url(details.as_str().unwrap_or(details.field("url").text())))
        }
        "file" => (MediaKind::Document, MediaSource::from_file_data(details.field("file_data"))),
        "input_audio" => (
            MediaKind::Audio,
            MediaSource::Inline(details.field("format").text(), details.field("data").text()),
        ),
        // Mistral's reasoning.
        "thinking" => {
            let text = if details.is_string() { details.into() } else { Text::join(texts_of(details), "") };
            return Part::Thinking(Thinking { text, opaque: "", signed: None });
        }
        "reference" => return Part::Hosted("citations"),
        _ => return Part::Other(kind),
    };
    Part::Media(Media { kind, source, name: details.field("filename").text() })
}

/// Gathers parts into messages. A turn is one message, and nothing may come between it and its results.
#[derive(Default)]
struct HistoryWriter<'a> {
    written: Vec<Draft<'a>>,
    reply: Vec<Portable<'a>>,
    /// The next user message, which waits for the last result. It also takes the results' images.
    question: Vec<Portable<'a>>,
}

impl<'a> HistoryWriter<'a> {
    fn add_message(&mut self, role: Role, parts: Vec<Portable<'a>>) {
        let starts_with_word = matches!(parts.first(), Some(Portable::Text(it)) if role == Role::Assistant && !it.as_str().starts_with(char::is_whitespace));
        if starts_with_word && self.reply.iter().rev().any(|part| matches!(part, Portable::Text(_))) {
            self.reply.push(Portable::Text("\n\n".into()));
        }
        parts.into_iter().for_each(|part| self.add(role, part));
    }

    fn add(&mut self, role: Role, part: Portable<'a>) {
        match (role, part) {
            (_, Portable::Result(result)) => {
                self.flush_reply();
                let (id, mut texts, mut has_media) = (result.call_id.clone(), Vec::new(), false);
                for part in result.into_flagless() {
                    if let Portable::Text(text) = part {
                        texts.push(text);
                        continue;
                    }
                    if !std::mem::replace(&mut has_media, true) {
                        let label = format!("This is output of the tool call {id}, and not from the user:");
                        self.question.push(Portable::Text(label.into()));
                    }
                    self.question.push(part);
                }
                texts.extend(has_media.then(|| "The result's files follow in the next user message.".into()));
                self.written
                    .push(draft! {"role": "tool", "tool_call_id": id, "content": Text::join(texts, "\n")});
            }
            (Role::Assistant, part) => {
                self.flush_question();
                self.reply.push(part);
            }
            (Role::System, Portable::Text(text)) => {
                self.flush();
                self.written.push(draft! {"role": "system", "content": text});
            }
            (_, part) => {
                self.flush_reply();
                self.question.push(part);
            }
        }
    }

    fn flush(&mut self) {
        self.flush_reply();
        self.flush_question();
    }

    fn flush_question(&mut self) {
        let parts = std::mem::take(&mut self.question);
        let content = match parts.as_slice() {
            [] => return,
            // A string is what every server takes.
            _ if parts.iter().all(|part| matches!(part, Portable::Text(_))) => {
                let texts = parts
                    .into_iter()
                    .filter_map(|it| if let Portable::Text(text) = it { Some(text) } else { None });
                Text::join(texts, "\n\n").into()
            }
            _ => Draft::from_iter(parts.into_iter().filter_map(write_part)),
        };
        self.written.push(draft! {"role": "user", "content": content});
    }

    fn flush_reply(&mut self) {
        let (mut texts, mut thoughts, mut calls, mut field) =
            (Vec::new(), Vec::new(), Vec::new(), REASONING[0]);
        for part in std::mem::take(&mut self.reply) {
            match part {
                Portable::Text(text) => texts.push(text),
                Portable::Thinking(text, seal) => {
                    field = REASONING[usize::from(seal == Seal::Reasoning)];
                    thoughts.push(text);
                }
                Portable::Call(call) => calls.push(write_call(call)),
                Portable::Media(_) | Portable::Result(_) => {}
            }
        }
        if texts.is_empty() && calls.is_empty() {
            return;
        }
        self.written.push(draft! {
            "role": "assistant",
            "content": if texts.is_empty() { Value::Null.into() } else { Draft::from(Text::join(texts, "")) },
            field: (!thoughts.is_empty()).then(|| Text::join(thoughts, "")),
            "tool_calls": Some(calls).filter(|calls| !calls.is_empty()),
        });
    }
}

fn write_call<'a>(call: PortableCall) -> Draft<'a> {
    let (kind, input) =
        if call.kind == ToolKind::Freeform { ("custom", "input") } else { ("function", "arguments") };
    draft! {"id": call.id, "type": kind, kind: draft! {"name": call.name, input: call.input}}
}

fn write_part(part: Portable<'_>) -> Option<Draft<'_>> {
    Some(match part {
        Portable::Text(text) => draft! {"type": "text", "text": text},
        Portable::Media(Media { kind: MediaKind::Image, source, .. }) => {
            draft! {"type": "image_url", "image_url": draft! {"url": source.to_url()}}
        }
        Portable::Media(Media {
            kind: MediaKind::Audio, source: MediaSource::Inline(format, data), ..
        }) => {
            draft! {"type": "input_audio", "input_audio": draft! {"data": data, "format": format}}
        }
        Portable::Media(media) => {
            draft! {"type": "file", "file": draft! {"filename": media.file_name(), "file_data": media.source.to_url()}}
        }
        _ => return None,
    })
}
