//! A conversation as plain text, for a plugin that is granted it.

use serde_json::{Value, json};
use toolcell_wire::{Entry, Part, Request, Role, ToolKind};

/// The newest part of a longer transcript is kept. No model would take more, and the guest must hold it in memory.
const MAX_BYTES: usize = 2 << 20;

/// An array of `{role, text}`, with calls and results as text. Thinking and media are left out.
pub(crate) fn write<'a>(request: &Request, entries: impl DoubleEndedIterator<Item = &'a Entry>) -> String {
    let system = [("system", request.system_text())];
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

fn passages(entry: &Entry) -> Vec<(&'static str, String)> {
    let role = match entry.role() {
        Role::System => "system",
        Role::User => "user",
        Role::Assistant => "assistant",
        Role::Tool => "tool",
    };
    let (mut passages, mut said) = (Vec::new(), Vec::new());
    for part in entry.parts() {
        match part {
            Part::Result(result) => {
                passages.push(("tool", Vec::from_iter(result.content.iter().filter_map(words)).join("\n")))
            }
            Part::Call(call) => {
                let is_plain = call.kind == ToolKind::Function && call.namespace.is_empty();
                said.push(format!(
                    "[Calls {} with {}]",
                    if is_plain { call.name } else { "a tool" },
                    call.input_text()
                ));
            }
            other => said.extend(words(&other).map(str::to_owned)),
        }
    }
    passages.push((role, said.join("\n")));
    passages
}

fn words<'a>(part: &'a Part<'_>) -> Option<&'a str> {
    if let Part::Text(text) | Part::Source(text, _) = part { Some(text.as_str()) } else { None }
}

#[cfg(test)]
mod tests {
    use toolcell_wire::Format;

    use super::*;

    #[test]
    fn only_the_newest_part_of_a_long_conversation_is_kept() {
        let entries = ["old".to_owned(), "é".repeat(MAX_BYTES), "new".to_owned()]
            .map(|text| Entry::user(Format::Anthropic, &text));
        let written =
            write(&Request::new(Format::Anthropic, (&json!({"system": "rules"})).into()), entries.iter());
        assert!(written.len() <= MAX_BYTES && written.ends_with(r#"é"},{"role":"user","text":"new"}]"#));
        assert!(!written.contains("old") && !written.contains("rules"));
    }
}
