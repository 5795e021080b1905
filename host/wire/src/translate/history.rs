//! Turns entries of any format into messages that one upstream can be given.

use std::collections::HashSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::ids::CallIds;
use super::names::FREE_TEXT;
use super::{Envelope, Translation};
use crate::codec::{PDF, codec};
use crate::conversation::Entry;
use crate::form::{
    Dropped, EMPTY, Media, MediaKind, MediaSource, Message, Part, Portable, PortableCall, PortableResult,
    RequestError, Role, ToolCall, ToolKind, ToolResult, ToolSpec,
};
use crate::json::{Draft, Json, Text};
use crate::{Format, ImageType};

/// The keys under which the APIs' results name their calls.
const RESULT_IDS: [&str; 3] = ["tool_use_id", "tool_call_id", "call_id"];

pub(super) struct HistoryWriter<'t> {
    translation: &'t Translation<'t>,
    dropped: &'t mut Dropped,
    ids: CallIds<'t>,
    /// The ids of the calls that were written as a function's, though the client may have seen a freeform tool's.
    functions: HashSet<String>,
}

impl<'t> HistoryWriter<'t> {
    pub(super) fn new(translation: &'t Translation<'t>, dropped: &'t mut Dropped) -> Self {
        Self { translation, dropped, ids: CallIds::new(translation.target), functions: HashSet::new() }
    }

    /// Across APIs, the system messages that the history begins with are added to `system`.
    pub(super) fn write<'a>(
        mut self,
        mut history: &'a [Entry],
        system: &mut Vec<Text<'a>>,
    ) -> Result<Vec<Message<'a>>, RequestError> {
        let format = self.translation.target.format;
        while let [first, rest @ ..] = history
            && self.translation.is_across()
            && first.role() == Role::System
            && first.parts().iter().all(|part| matches!(part, Part::Text(_) | Part::Tools(_)))
        {
            system.extend(first.texts());
            history = rest;
        }
        // The host's own note is translated too, so that it joins the user's message before it.
        let joins_notes = self.translation.is_across() && format == Format::OpenAiChat;
        let is_native = |entry: &Entry| {
            entry.format() == format
                && !entry.is_foreign
                && !(joins_notes && entry.role() == Role::User && entry.has_only_text())
        };
        let is_mixed = !history.iter().all(is_native) || !self.translation.call_ids.is_empty();
        let (mut messages, mut was_hosts) = (Vec::with_capacity(history.len()), false);
        for (at, entry) in history.iter().enumerate() {
            let is_seam = std::mem::replace(&mut was_hosts, entry.is_hosts) || entry.is_hosts;
            if is_native(entry) {
                messages.extend(self.keep(entry, is_mixed).map(|entry| Message::Native(entry, is_seam)));
            } else {
                // Without a message, the model would seem to be in the middle of its own turn.
                let is_models =
                    |at: usize| history.get(at).is_none_or(|entry| entry.role() == Role::Assistant);
                let is_needed =
                    entry.role() == Role::User && is_models(at.wrapping_sub(1)) && is_models(at + 1);
                let empty = || Message::Translated(Role::User, vec![Portable::Text(EMPTY.into())]);
                messages.extend(self.translate(entry)?.or_else(|| is_needed.then(empty)));
            }
        }
        Ok(messages)
    }

    /// An entry in the upstream's own format, without any reasoning that another API issued.
    fn keep<'a>(&mut self, entry: &'a Entry, is_mixed: bool) -> Option<Draft<'a>> {
        if is_mixed {
            entry.calls().iter().for_each(|call| self.ids.keep(call.id));
        }
        let is_wrapped = |part: &Part<'_>| matches!(part, Part::Thinking(it) if Envelope::is_one(it.opaque));
        if entry.has_signed_thinking() && entry.parts().iter().any(is_wrapped) {
            return codec(entry.format())
                .without_thinking(vec![entry.json().to_value()])
                .pop()
                .map(Draft::Value);
        }
        let mut draft = Draft::from(entry.json());
        let parts = if is_mixed && entry.has_results() { entry.parts() } else { Vec::new() };
        if let [Part::Result(ToolResult { kind: ToolKind::Freeform, call_id, .. })] = parts[..]
            && self.functions.contains(self.id_of_result(call_id))
        {
            draft.set("type", "function_call_output");
        }
        if !parts
            .iter()
            .any(|part| matches!(part, Part::Result(it) if self.id_of_result(it.call_id) != it.call_id))
        {
            return Some(draft);
        }
        let rename = |result: &mut Draft<'a>| {
            if let Some(key) = RESULT_IDS.into_iter().find(|key| !result.text_at(key).is_empty()) {
                result.set(key, self.id_of_result(result.text_at(key)).to_owned());
            }
        };
        rename(&mut draft);
        draft.list_mut("content").iter_mut().for_each(rename);
        Some(draft)
    }

    fn id_of_result<'i>(&'i self, id: &'i str) -> &'i str {
        self.ids.of_result(self.translation.call_ids.get(id).map_or(id, String::as_str))
    }

    /// None if nothing of the entry is left.
    pub(super) fn translate<'a>(&mut self, entry: &'a Entry) -> Result<Option<Message<'a>>, RequestError> {
        let (target, mut role, mut parts) = (self.translation.target, entry.role(), Vec::new());
        let mut blanks = String::new();
        for part in entry.parts() {
            let part = match part {
                Part::Text(text) | Part::Refusal(text) | Part::Source(text, _) if !text.is_blank() => {
                    Portable::Text(text)
                }
                Part::Text(blank) | Part::Refusal(blank) | Part::Source(blank, _) => {
                    blanks.push_str(blank.as_str());
                    continue;
                }
                Part::Media(media) if role != Role::Assistant => {
                    self.media(media).map_err(RequestError::untranslatable)?
                }
                Part::Media(media) => {
                    self.dropped.add(&media.kind.to_string());
                    continue;
                }
                Part::Thinking(thinking) => match Envelope::unwrap(thinking.opaque, target) {
                    Some(seal) => Portable::Thinking(thinking.text, seal),
                    None => continue,
                },
                Part::Call(ToolCall { kind: ToolKind::Approval, .. })
                | Part::Result(ToolResult { kind: ToolKind::Approval, .. })
                | Part::Tools(_) => continue,
                Part::Call(call) => Portable::Call(self.call(entry.format(), &call)),
                Part::Result(result) => Portable::Result(self.result(result)),
                Part::Hosted(kind) => {
                    self.dropped.add(kind);
                    continue;
                }
                Part::Other(kind) => {
                    return Err(RequestError::untranslatable(format!("Content of the type `{kind:.64}`")));
                }
            };
            add_blanks(&mut parts, &mut blanks);
            parts.push(part);
        }
        add_blanks(&mut parts, &mut blanks);
        let keeps_role = target.profile.takes_system_turns || target.format == Format::OpenAiResponses;
        if role == Role::System && !(keeps_role && parts.iter().all(|part| matches!(part, Portable::Text(_))))
        {
            role = Role::User;
            for part in &mut parts {
                if let Portable::Text(text) = part {
                    *text = format!("<system>\n{}\n</system>", text.as_str()).into();
                }
            }
        }
        let has_content = parts.iter().any(|part| !matches!(part, Portable::Thinking(..)))
            || entry.is_item() && !parts.is_empty();
        Ok(has_content.then_some(Message::Translated(role, parts)))
    }

    /// The error says what cannot be carried.
    fn media<'a>(&self, mut media: Media<'a>) -> Result<Portable<'a>, String> {
        let (target, kind) = (self.translation.target, media.kind);
        let is_text = |media_type: &str| media_type.starts_with("text/") || media_type == "application/json";
        let titled = |text: &str| {
            if media.name.is_empty() { text.to_owned() } else { format!("{}\n\n{text}", media.name) }
        };
        match (kind, &mut media.source) {
            (_, MediaSource::Stored) => return Err(format!("A stored {kind} (`file_id`)")),
            (_, MediaSource::Text(text)) => return Ok(document(titled(text.as_str()))),
            (MediaKind::Document, MediaSource::Inline(media_type, data)) if is_text(media_type) => {
                let bytes =
                    BASE64_STANDARD.decode(*data).map_err(|_| "A document whose data is not Base64")?;
                return Ok(document(titled(&String::from_utf8_lossy(&bytes))));
            }
            (MediaKind::Audio, _) if target.format != Format::OpenAiChat => {
                return Err("Audio (`input_audio`)".into());
            }
            (MediaKind::Audio, _) => {}
            _ if !target.profile.takes_images => return Err(format!("The {kind}")),
            (MediaKind::Document, MediaSource::Url(_)) if target.format == Format::OpenAiChat => {
                return Err("A document at a URL".into());
            }
            (MediaKind::Document, MediaSource::Inline(media_type, _)) if *media_type != PDF => {
                return Err(format!("A document of the type `{media_type:.64}`"));
            }
            (MediaKind::Image, MediaSource::Inline(media_type, _)) if target.format == Format::Anthropic => {
                let known = ImageType::from_media_type(&media_type.replace("/jpg", "/jpeg"));
                *media_type =
                    known.ok_or_else(|| format!("An image of the type `{media_type:.64}`"))?.as_str();
            }
            _ => {}
        }
        Ok(Portable::Media(media))
    }

    /// Whoever wrote a call in another API than the client's knew the client's tools as plain functions.
    fn call(&mut self, format: Format, call: &ToolCall<'_>) -> PortableCall {
        let (names, client) = (&self.translation.names, self.translation.client.format());
        let (id, text) = (self.ids.of_call(call.id), call.input_text());
        let object = || {
            let is_object = Json::parse(text.as_bytes()).is_ok_and(|input| input.node().is_object());
            if is_object { text } else { "{}" }.to_owned()
        };
        let as_function = |name, input| PortableCall {
            id: id.clone(),
            name,
            namespace: String::new(),
            kind: ToolKind::Function,
            input,
        };
        if self.translation.is_across() {
            let input =
                if call.kind == ToolKind::Freeform { json!({FREE_TEXT: text}).to_string() } else { object() };
            return as_function(names.function(call.namespace, call.name), input);
        }
        let (mut written, tool) =
            (as_function(names.function(call.namespace, call.name), object()), names.tool(call.name));
        if format == client {
            written.name = call.name.to_owned();
        }
        if call.kind == ToolKind::Freeform {
            (written.kind, written.input) = (call.kind, text.to_owned());
        } else if let Some(tool) = tool.filter(|_| format != client) {
            (written.name, written.namespace, written.kind) =
                (tool.name.clone(), tool.namespace.clone(), tool.kind);
            match names.input_for_client(call.name, &written.input) {
                Ok(input) => written.input = input,
                // The host answered it, as a function's call.
                Err(_) => written.kind = ToolKind::Function,
            }
        }
        self.functions.extend((written.kind == ToolKind::Function).then(|| written.id.clone()));
        written
    }

    /// What cannot be carried becomes a note, since a refusal would recur on every later turn.
    fn result<'a>(&mut self, result: ToolResult<'a>) -> PortableResult<'a> {
        let note = |what: String| {
            Portable::Text(format!("[{what} was left out: this model cannot be given it.]").into())
        };
        let portable = |part| match part {
            Part::Text(text) | Part::Refusal(text) | Part::Source(text, _) => {
                (!text.is_blank()).then_some(Portable::Text(text))
            }
            Part::Media(media) => Some(self.media(media).unwrap_or_else(note)),
            Part::Tools(tools) => {
                let mut found = Vec::new();
                for tool in tools.items() {
                    codec(Format::OpenAiResponses).read_tool(tool, &mut |spec| {
                        if let ToolSpec::Function(it) = spec {
                            found.push(self.translation.names.function(it.namespace.0, it.name));
                        }
                    });
                }
                Some(Portable::Text(format!("These tools are now available: {}", json!(found)).into()))
            }
            Part::Hosted(kind) | Part::Other(kind) => Some(note(format!("Content of the type `{kind:.64}`"))),
            Part::Thinking(_) | Part::Call(_) | Part::Result(_) => None,
        };
        let content = result.content.into_iter().filter_map(portable).collect();
        PortableResult {
            call_id: self.id_of_result(result.call_id).to_owned(),
            is_error: result.is_error,
            content,
        }
    }
}

/// Between two cited passages, a blank text is the space between two words.
fn add_blanks(parts: &mut [Portable<'_>], blanks: &mut String) {
    if let Some(Portable::Text(before)) = parts.last_mut().filter(|_| !blanks.is_empty()) {
        *before = [before.as_str(), blanks].concat().into();
    }
    blanks.clear();
}

fn document(text: String) -> Portable<'static> {
    Portable::Text(format!("<document>\n{text}\n</document>").into())
}
