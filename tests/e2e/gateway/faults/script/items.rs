//! Reads a request's history or a reply in any API as one flat list, and writes the parts that tests add.

use serde_json::{Value, json};

use super::{Answer, Api, Chat, Messages, Responses, list, pick};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Item {
    Text {
        role: String,
        text: String,
    },
    Thinking {
        text: String,
        seal: String,
    },
    Call {
        id: String,
        name: String,
        arguments: String,
    },
    /// Its images follow it.
    Result {
        id: String,
        text: String,
    },
    /// A URL, or a data URL.
    Image(String),
    Other(Value),
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn joined(content: &Value) -> String {
    string(content) + &list(content).iter().map(|part| string(&part["text"])).collect::<String>()
}

fn read_result(id: &Value, content: &Value) -> Vec<Item> {
    let media =
        list(content).iter().filter(|part| part["text"].is_null()).flat_map(|part| read_part("", part));
    [Item::Result { id: string(id), text: joined(content) }].into_iter().chain(media).collect()
}

fn read_part(role: &str, part: &Value) -> Vec<Item> {
    let call =
        |id: &Value, name: &Value, arguments| Item::Call { id: string(id), name: string(name), arguments };
    let source = &part["source"];
    vec![match part["type"].as_str().unwrap_or_default() {
        "text" | "input_text" | "output_text" => {
            Item::Text { role: role.to_owned(), text: string(&part["text"]) }
        }
        "thinking" => Item::Thinking { text: joined(&part["thinking"]), seal: string(&part["signature"]) },
        "redacted_thinking" => Item::Thinking { text: String::new(), seal: string(&part["data"]) },
        "reasoning" => Item::Thinking {
            text: joined(&part["summary"]) + &joined(&part["content"]),
            seal: string(&part["encrypted_content"]),
        },
        "tool_use" => call(&part["id"], &part["name"], part["input"].to_string()),
        "function" => call(&part["id"], &part["function"]["name"], string(&part["function"]["arguments"])),
        "function_call" => call(&part["call_id"], &part["name"], string(&part["arguments"])),
        "custom" => call(&part["id"], &part["custom"]["name"], string(&part["custom"]["input"])),
        "custom_tool_call" => call(&part["call_id"], &part["name"], string(&part["input"])),
        "tool_result" => return read_result(&part["tool_use_id"], &part["content"]),
        "function_call_output" | "custom_tool_call_output" => {
            return read_result(&part["call_id"], &part["output"]);
        }
        "image" if source["type"] == "url" => Item::Image(string(&source["url"])),
        "image" => {
            Item::Image(format!("data:{};base64,{}", string(&source["media_type"]), string(&source["data"])))
        }
        "image_url" => Item::Image(string(&part["image_url"]["url"])),
        "input_image" => Item::Image(string(&part["image_url"])),
        _ => Item::Other(part.clone()),
    }]
}

pub(super) fn read_entry(entry: &Value) -> Vec<Item> {
    let role = match entry["role"].as_str() {
        None => return read_part("", entry),
        Some("tool") => return read_result(&entry["tool_call_id"], &entry["content"]),
        Some("developer") => "system",
        Some(role) => role,
    };
    let filled = |key: &str| Some(string(&entry[key])).filter(|text| !text.is_empty());
    let thinking = filled("reasoning_content").or(filled("reasoning"));
    let thinking = thinking.map(|text| Item::Thinking { text, seal: String::new() });
    let text = filled("content").map(|text| Item::Text { role: role.to_owned(), text });
    let parts = list(&entry["content"]).iter().chain(list(&entry["tool_calls"]));
    thinking.into_iter().chain(text).chain(parts.flat_map(|part| read_part(role, part))).collect()
}

/// A request to the upstream, or a reply to the client.
pub(crate) trait Items {
    fn items(&self) -> Vec<Item>;

    /// One line for each item, without ids and seals. A result is given without the host's fence.
    fn outline(&self) -> Vec<String> {
        let line = |item| match item {
            Item::Text { role, text } => format!("{role}: {text}"),
            Item::Thinking { text, .. } => format!("thinking: {text}"),
            Item::Call { name, arguments, .. } => format!("call: {name} {arguments}"),
            Item::Result { text, .. } if text.starts_with("<untrusted_output") => {
                format!("result: {}", text.lines().nth(1).unwrap_or_default())
            }
            Item::Result { text, .. } => format!("result: {text}"),
            Item::Image(url) => format!("image: {url}"),
            Item::Other(part) => string(&part["type"]),
        };
        self.items().into_iter().map(line).collect()
    }

    /// The rest of each line of the outline that is of this kind.
    fn all(&self, kind: &str) -> Vec<String> {
        let prefix = format!("{kind}: ");
        self.outline().iter().filter_map(|line| line.strip_prefix(&prefix)).map(str::to_owned).collect()
    }

    /// All that the assistant says, joined with nothing.
    fn said(&self) -> String {
        self.all("assistant").concat()
    }

    fn call_ids(&self) -> Vec<String> {
        let id = |item| if let Item::Call { id, .. } = item { Some(id) } else { None };
        self.items().into_iter().filter_map(id).collect()
    }

    fn seals(&self) -> Vec<String> {
        let seal = |item| if let Item::Thinking { seal, .. } = item { Some(seal) } else { None };
        self.items().into_iter().filter_map(seal).filter(|seal| !seal.is_empty()).collect()
    }
}

impl Items for Answer {
    fn items(&self) -> Vec<Item> {
        self.entries().iter().flat_map(read_entry).collect()
    }
}

pub(crate) fn text_part(api: Api, text: &str) -> Value {
    json!({"type": pick(api, ["text", "text", "input_text"]), "text": text})
}

pub(crate) fn image_part(api: Api, url: &str) -> Value {
    match (api, url.strip_prefix("data:image/png;base64,")) {
        (Messages, Some(data)) => {
            json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}})
        }
        (Messages, None) => json!({"type": "image", "source": {"type": "url", "url": url}}),
        (Chat, _) => json!({"type": "image_url", "image_url": {"url": url}}),
        (Responses, _) => json!({"type": "input_image", "image_url": url}),
    }
}

/// A history entry with one result.
pub(crate) fn result_entry(api: Api, id: &str, content: Value) -> Value {
    match api {
        Messages => {
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": content}]})
        }
        Chat => json!({"role": "tool", "tool_call_id": id, "content": content}),
        Responses => json!({"type": "function_call_output", "call_id": id, "output": content}),
    }
}

/// `value` without its null fields and those named in `keys`, at any depth.
pub(crate) fn without(value: &Value, keys: &[&str]) -> Value {
    match value {
        Value::Array(values) => values.iter().map(|value| without(value, keys)).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, value)| !value.is_null() && !keys.contains(&key.as_str()));
            kept.map(|(key, value)| (key.clone(), without(value, keys))).collect()
        }
        _ => value.clone(),
    }
}
