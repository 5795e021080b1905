//! One reply of a model, as each API sends it whole and as a stream.

use serde_json::{Value, json};

use super::{Api, Chat, Messages, Responses, list, pick, with};

#[derive(Clone)]
pub(crate) enum Part {
    Text(String),
    /// `seal` is the signature or the encrypted content. Chat has none.
    Thinking {
        text: &'static str,
        seal: &'static str,
    },
    /// `fields` are added to the API's object for the call.
    Call {
        id: String,
        name: String,
        arguments: String,
        fields: Value,
    },
    /// A block of Messages or an item of Responses.
    Exact(Value),
}

/// `fresh`, `read` and `written` are the parts of the input by what the cache did. `output` includes `reasoning`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tokens {
    pub(crate) fresh: u64,
    pub(crate) read: u64,
    pub(crate) written: u64,
    pub(crate) output: u64,
    pub(crate) reasoning: u64,
}

#[derive(Clone)]
pub(crate) struct Turn {
    pub(crate) id: String,
    pub(crate) parts: Vec<Part>,
    tokens: Tokens,
    /// The API's word for why it ended, if that is not the usual one.
    reason: Option<&'static str>,
    fields: Value,
}

fn random_id(prefix: &str) -> String {
    format!("{prefix}_{:023x}z", fastrand::u128(..) >> 36)
}

pub(crate) fn turn(parts: impl IntoIterator<Item = Part>) -> Turn {
    let (parts, tokens) = (parts.into_iter().collect(), Tokens { fresh: 10, output: 3, ..Tokens::default() });
    Turn { id: random_id("reply"), parts, tokens, reason: None, fields: Value::Null }
}

pub(crate) fn text(text: &str) -> Part {
    Part::Text(text.to_owned())
}

pub(crate) fn think(text: &'static str, seal: &'static str) -> Part {
    Part::Thinking { text, seal }
}

/// `arguments` is JSON, or a string to be sent as it is.
pub(crate) fn call(name: &str, arguments: impl ToString) -> Part {
    let (name, arguments) = (name.to_owned(), arguments.to_string());
    Part::Call { id: random_id("call"), name, arguments, fields: Value::Null }
}

/// A call to the host's tool.
pub(crate) fn echo(text: &str) -> Part {
    call("echo", json!({"text": text}))
}

/// A call to the client's tool.
pub(crate) fn ask(text: &str) -> Part {
    call("ask", json!({"text": text}))
}

impl Part {
    pub(crate) fn with_id(mut self, new: &str) -> Self {
        let Self::Call { id, .. } = &mut self else { panic!("not a call") };
        *id = new.to_owned();
        self
    }

    pub(crate) fn with(mut self, new: Value) -> Self {
        let Self::Call { fields, .. } = &mut self else { panic!("not a call") };
        *fields = new;
        self
    }

    fn block(&self) -> Value {
        match self {
            Self::Text(text) => json!({"type": "text", "text": text}),
            Self::Thinking { text, seal } => json!({"type": "thinking", "thinking": text, "signature": seal}),
            Self::Call { id, name, arguments, fields } => {
                let input = serde_json::from_str(arguments).unwrap_or(json!({}));
                with(json!({"type": "tool_use", "id": id, "name": name, "input": input}), fields)
            }
            Self::Exact(block) => block.clone(),
        }
    }

    fn chat_call(&self) -> Option<Value> {
        let Self::Call { id, name, arguments, fields } = self else { return None };
        Some(with(
            json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}),
            fields,
        ))
    }

    fn item(&self, place: &str) -> Value {
        match self {
            Self::Text(text) => json!({
                "type": "message", "id": format!("msg_{place}"), "role": "assistant", "status": "completed",
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            }),
            Self::Thinking { text, seal } => {
                let summary =
                    Vec::from_iter((!text.is_empty()).then(|| json!({"type": "summary_text", "text": text})));
                json!({"type": "reasoning", "id": format!("rs_{place}"), "summary": summary, "encrypted_content": seal})
            }
            Self::Call { id, name, arguments, fields } => {
                let item = json!({
                    "type": "function_call", "id": format!("fc_{place}"), "call_id": id, "name": name,
                    "arguments": arguments, "status": "completed",
                });
                with(item, fields)
            }
            Self::Exact(item) => item.clone(),
        }
    }
}

fn halves(text: &str) -> impl Iterator<Item = &str> {
    let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
    [first, second].into_iter().filter(|half| !half.is_empty())
}

impl Turn {
    pub(crate) fn counting(self, tokens: Tokens) -> Self {
        Self { tokens, ..self }
    }

    pub(crate) fn ending(self, reason: &'static str) -> Self {
        Self { reason: Some(reason), ..self }
    }

    /// Adds top-level fields to the reply.
    pub(crate) fn with(self, fields: Value) -> Self {
        Self { fields, ..self }
    }

    fn usage(&self, api: Api) -> Value {
        let Tokens { fresh, read, written, output, reasoning } = self.tokens;
        if api == Messages {
            return json!({
                "input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": written,
                "output_tokens": output,
            });
        }
        let [input_name, output_name] =
            if api == Chat { ["prompt", "completion"] } else { ["input", "output"] };
        let input = fresh + read + written;
        json!({
            format!("{input_name}_tokens"): input, format!("{output_name}_tokens"): output,
            "total_tokens": input + output,
            format!("{input_name}_tokens_details"): {"cached_tokens": read, "cache_write_tokens": written},
            format!("{output_name}_tokens_details"): {"reasoning_tokens": reasoning},
        })
    }

    pub(crate) fn whole(&self, api: Api) -> Value {
        let has_calls = self.parts.iter().any(|part| matches!(part, Part::Call { .. }));
        let usual =
            pick(api, if has_calls { ["tool_use", "tool_calls", ""] } else { ["end_turn", "stop", ""] });
        let reason = self.reason.unwrap_or(usual);
        let reply = match api {
            Messages => json!({
                "type": "message", "role": "assistant", "content": Vec::from_iter(self.parts.iter().map(Part::block)),
                "stop_reason": reason, "stop_sequence": null,
            }),
            Chat => json!({
                "object": "chat.completion", "created": 1,
                "choices": [{"index": 0, "message": self.chat_message(), "finish_reason": reason}],
            }),
            Responses => {
                let output =
                    self.parts.iter().enumerate().map(|(at, part)| part.item(&format!("{at}{}", self.id)));
                json!({
                    "object": "response", "created_at": 1, "output": Vec::from_iter(output), "error": null,
                    "status": if self.reason.is_some() { "incomplete" } else { "completed" },
                    "incomplete_details": self.reason.map(|reason| json!({"reason": reason})),
                })
            }
        };
        with(
            with(json!({"id": self.id, "model": "as-served", "usage": self.usage(api)}), &reply),
            &self.fields,
        )
    }

    fn chat_message(&self) -> Value {
        let mut message = json!({"role": "assistant", "content": null});
        for part in &self.parts {
            let (key, more) = match part {
                Part::Text(text) => ("content", text.as_str()),
                Part::Thinking { text, .. } => ("reasoning_content", *text),
                _ => continue,
            };
            message[key] = format!("{}{more}", message[key].as_str().unwrap_or_default()).into();
        }
        let calls: Vec<_> = self.parts.iter().filter_map(Part::chat_call).collect();
        if !calls.is_empty() {
            message["tool_calls"] = calls.into();
        }
        message
    }

    pub(crate) fn events(&self, api: Api) -> Vec<Value> {
        pick(api, [Self::messages_events, Self::chat_events, Self::responses_events])(self)
    }

    fn messages_events(&self) -> Vec<Value> {
        let whole = self.whole(Messages);
        let usage = with(whole["usage"].clone(), &json!({"output_tokens": 1}));
        let opening = with(whole.clone(), &json!({"content": [], "stop_reason": null, "usage": usage}));
        let mut events = vec![json!({"type": "message_start", "message": opening})];
        for (index, part) in self.parts.iter().enumerate() {
            let deltas = |kind: &str, key: &str, text: &str| {
                Vec::from_iter(halves(text).map(|half| json!({"type": kind, key: half})))
            };
            let (empty, deltas) = match part {
                Part::Text(text) => (json!({"text": ""}), deltas("text_delta", "text", text)),
                Part::Thinking { text, seal } => {
                    let mut deltas = deltas("thinking_delta", "thinking", text);
                    deltas.push(json!({"type": "signature_delta", "signature": seal}));
                    (json!({"thinking": "", "signature": ""}), deltas)
                }
                Part::Call { arguments, .. } => {
                    (json!({"input": {}}), deltas("input_json_delta", "partial_json", arguments))
                }
                Part::Exact(_) => (Value::Null, Vec::new()),
            };
            let event = |kind: &str, fields| {
                with(json!({"type": format!("content_block_{kind}"), "index": index}), &fields)
            };
            events.push(event("start", json!({"content_block": with(part.block(), &empty)})));
            events.extend(deltas.into_iter().map(|delta| event("delta", json!({"delta": delta}))));
            events.push(event("stop", Value::Null));
        }
        let (delta, output) = (
            json!({"stop_reason": whole["stop_reason"], "stop_sequence": null}),
            &whole["usage"]["output_tokens"],
        );
        events.push(json!({"type": "message_delta", "delta": delta, "usage": {"output_tokens": output}}));
        events.push(json!({"type": "message_stop"}));
        events
    }

    fn chat_events(&self) -> Vec<Value> {
        let (mut deltas, mut index) = (vec![json!({"role": "assistant"})], 0);
        for part in &self.parts {
            match part {
                Part::Text(text) => deltas.extend(halves(text).map(|half| json!({"content": half}))),
                Part::Thinking { text, .. } => {
                    deltas.extend(halves(text).map(|half| json!({"reasoning_content": half})))
                }
                Part::Call { name, arguments, .. } => {
                    let opening = json!({"index": index, "function": {"name": name, "arguments": ""}});
                    let rest = halves(arguments)
                        .map(|half| json!({"index": index, "function": {"arguments": half}}));
                    let fragments = [with(part.chat_call().unwrap(), &opening)].into_iter().chain(rest);
                    deltas.extend(fragments.map(|fragment| json!({"tool_calls": [fragment]})));
                    index += 1;
                }
                Part::Exact(_) => panic!("Chat has no blocks"),
            }
        }
        self.chunks(deltas)
    }

    /// A Chat stream with these deltas, and then this turn's ending and usage.
    pub(crate) fn chunks(&self, deltas: Vec<Value>) -> Vec<Value> {
        let whole = self.whole(Chat);
        let head =
            json!({"id": self.id, "object": "chat.completion.chunk", "created": 1, "model": whole["model"]});
        let chunk = |delta, reason: &Value| {
            with(head.clone(), &json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}))
        };
        let mut chunks: Vec<_> = deltas.into_iter().map(|delta| chunk(delta, &Value::Null)).collect();
        chunks.push(chunk(json!({}), &whole["choices"][0]["finish_reason"]));
        chunks.extend([with(head, &json!({"choices": [], "usage": whole["usage"]})), "[DONE]".into()]);
        chunks
    }

    fn responses_events(&self) -> Vec<Value> {
        let whole = self.whole(Responses);
        let opening =
            json!({"output": [], "status": "in_progress", "usage": null, "incomplete_details": null});
        let mut events = vec![("created".to_owned(), json!({"response": with(whole.clone(), &opening)}))];
        for (index, item) in list(&whole["output"]).iter().enumerate() {
            let (empty, inner) = events_inside(item);
            let place = json!({"output_index": index, "item_id": item["id"]});
            events.push((
                "output_item.added".into(),
                json!({"output_index": index, "item": with(item.clone(), &empty)}),
            ));
            events.extend(inner.into_iter().map(|(kind, event)| (kind, with(event, &place))));
            events.push(("output_item.done".into(), json!({"output_index": index, "item": item})));
        }
        events.push((whole["status"].as_str().unwrap().to_owned(), json!({"response": whole})));
        let number = |(number, (kind, event))| {
            with(json!({"type": format!("response.{kind}"), "sequence_number": number}), &event)
        };
        events.into_iter().enumerate().map(number).collect()
    }
}

/// The fields that differ when `item` is added, and the events that fill it.
fn events_inside(item: &Value) -> (Value, Vec<(String, Value)>) {
    let filling = |kind: &str, key: &str, whole: &Value| {
        let deltas =
            halves(whole.as_str().unwrap()).map(|half| (format!("{kind}.delta"), json!({"delta": half})));
        Vec::from_iter(deltas.chain([(format!("{kind}.done"), json!({key: whole}))]))
    };
    let parts = |parts: &Value, part_kind: &str, text_kind: &str, index_key: &str| {
        let of_part = |(at, part): (usize, &Value)| {
            let added =
                (format!("{part_kind}.added"), json!({"part": with(part.clone(), &json!({"text": ""}))}));
            let done = (format!("{part_kind}.done"), json!({"part": part}));
            let events = [vec![added], filling(text_kind, "text", &part["text"]), vec![done]].concat();
            Vec::from_iter(
                events.into_iter().map(|(kind, event)| (kind, with(event, &json!({index_key: at})))),
            )
        };
        list(parts).iter().enumerate().flat_map(of_part).collect()
    };
    match item["type"].as_str().unwrap() {
        "message" if item["content"][0]["text"].is_string() => (
            json!({"content": [], "status": "in_progress"}),
            parts(&item["content"], "content_part", "output_text", "content_index"),
        ),
        "reasoning" => (
            json!({"summary": [], "encrypted_content": null}),
            parts(&item["summary"], "reasoning_summary_part", "reasoning_summary_text", "summary_index"),
        ),
        "function_call" => (
            json!({"arguments": "", "status": "in_progress"}),
            filling("function_call_arguments", "arguments", &item["arguments"]),
        ),
        _ => (Value::Null, Vec::new()),
    }
}
