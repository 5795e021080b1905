//! A conversation as plain text, for a plugin that is granted it.

use serde_json::{Value, json};

use crate::api::entry::{calls, texts};
use crate::json::Loose;

/// The newest part of a longer transcript is kept. No model would take more, and the guest must hold it in memory.
const MAX_BYTES: usize = 2 << 20;

/// An array of `{role, text}`, with calls and results as text. Thinking and media are left out.
pub(crate) fn write<'a>(body: &Value, entries: impl DoubleEndedIterator<Item = &'a Value>) -> String {
    let system = [&body["system"], &body["instructions"]].map(|content| ("system", text_of(content)));
    let newest_first = entries.rev().flat_map(|entry| passages(entry).into_iter().rev()).chain(system);
    let (mut kept, mut room) = (Vec::new(), MAX_BYTES);
    for (role, text) in newest_first.filter(|(_, text)| !text.trim().is_empty()) {
        let end = &text[text.ceil_char_boundary(text.len().saturating_sub(room))..];
        if end.is_empty() {
            break;
        }
        room = room.saturating_sub(text.len() + 64);
        kept.push(json!({"role": role, "text": end}));
    }
    kept.into_iter().rev().collect::<Value>().to_string()
}

fn passages(entry: &Value) -> Vec<(&'static str, String)> {
    let role = match entry["role"].text() {
        "tool" => return vec![("tool", text_of(&entry["content"]))],
        "user" => "user",
        "system" | "developer" => "system",
        _ => "assistant",
    };
    let blocks = entry["content"].items().iter().filter(|block| block["type"] == "tool_result");
    let results = blocks
        .map(|block| &block["content"])
        .chain([&entry["output"]])
        .map(|content| ("tool", text_of(content)));
    let entry = std::slice::from_ref(entry);
    let calls = calls(entry).map(|call| {
        let input = call.input.as_str().map_or_else(|| call.input.to_string(), str::to_owned);
        format!("[Calls {} with {input}]", call.function.unwrap_or("a tool"))
    });
    let said: Vec<_> = texts(entry).map(str::to_owned).chain(calls).collect();
    results.chain([(role, said.join("\n"))]).collect()
}

fn text_of(content: &Value) -> String {
    let part = |part: &Value| part["text"].as_str().map_or_else(|| text_of(&part["content"]), str::to_owned);
    content
        .as_str()
        .map_or_else(|| content.items().iter().map(part).collect::<Vec<_>>().join("\n"), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_part_of_a_long_conversation_is_kept() {
        let entries = ["old".to_owned(), "é".repeat(MAX_BYTES), "new".to_owned()]
            .map(|text| json!({"role": "user", "content": text}));
        let written = write(&json!({"system": "rules"}), entries.iter());
        assert!(written.len() <= MAX_BYTES && written.ends_with(r#"é"},{"role":"user","text":"new"}]"#));
        assert!(!written.contains("old") && !written.contains("rules"));
    }
}
