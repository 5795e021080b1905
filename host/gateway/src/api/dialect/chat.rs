//! OpenAI Chat Completions.

use std::collections::HashSet;

use serde_json::Value;
use toolcell_wire::Format;

use super::{Dialect, Hidden, check_parts};
use crate::api::entry::mend_arguments;
use crate::failure::{Failure, Result};
use crate::json::{Loose, mint_id};

/// The fields of a message that every round adds to.
pub(crate) const PROSE: [&str; 3] = ["content", "reasoning_content", "reasoning"];
/// Goes between two rounds' prose, which would otherwise run together.
pub(crate) const ROUND_BREAK: &str = "\n\n";

const MESSAGE: &str = "/choices/0/message";

pub(super) struct ChatDialect;

impl Dialect for ChatDialect {
    fn format(&self) -> Format {
        Format::OpenAiChat
    }

    fn check_request(&self, body: &Value) -> Result<()> {
        if body["n"].is_number() && body["n"].as_f64().is_none_or(|choices| choices > 1.0) {
            return Err(Failure::invalid("`n` must be 1: each choice would need its own tool loop."));
        }
        if !body["functions"].is_null() {
            return Err(Failure::invalid("`functions` cannot be mixed with the host's tools. Use `tools`."));
        }
        Ok(())
    }

    fn output_format<'a>(&self, body: &'a Value) -> Option<&'a Value> {
        Some(&body["response_format"]).filter(|format| format["type"].text().starts_with("json"))
    }

    fn without_thinking(&self, mut entries: Vec<Value>) -> Vec<Value> {
        entries.retain(|message| message["role"] != "assistant" || !is_empty(message));
        let calls = entries.iter_mut().filter_map(|message| message.list_mut("tool_calls")).flatten();
        calls.filter_map(|call| call.get_mut("function")).for_each(mend_arguments);
        entries
    }

    fn accept(&self, reply: &mut Value) -> Result<()> {
        let message = reply.pointer_mut(MESSAGE).filter(|message| message.is_object());
        let message = message.ok_or_else(|| Failure::malformed("it has no `choices[0].message`"))?;
        check_parts(message["tool_calls"].items().len())?;
        let mut ids = HashSet::new();
        for call in message.list_mut("tool_calls").into_iter().flatten() {
            if call["id"].text().is_empty() || !ids.insert(call["id"].text().to_owned()) {
                call.set("id", mint_id("call"));
            }
        }
        Ok(())
    }

    fn entries(&self, reply: &Value) -> Vec<Value> {
        let mut message = reply["choices"][0]["message"].clone();
        if let Some(fields) = message.as_object_mut() {
            fields
                .retain(|key, value| key == "content" || !value.is_null() && *value != Value::Array(vec![]));
        }
        message.set("role", "assistant");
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

    fn hide(&self, reply: &mut Value, hidden: Hidden<'_>) {
        let Some(message) = reply.pointer_mut(MESSAGE) else { return };
        if hidden.text {
            message.set("content", Value::Null);
        }
        let Some(calls) = message.list_mut("tool_calls") else { return };
        calls.retain(|call| !hidden.hides(call));
        if calls.is_empty() {
            message.remove("tool_calls");
        }
    }

    fn join(&self, earlier: Value, later: &mut Value) {
        let Some(message) = later.pointer_mut(MESSAGE) else { return };
        for key in PROSE {
            let before = earlier["choices"][0]["message"][key].text();
            match message[key].text() {
                _ if before.is_empty() => {}
                "" => message.set(key, before),
                after => message.set(key, [before, ROUND_BREAK, after].concat()),
            }
        }
    }

    fn say(&self, reply: &mut Value, text: &str) {
        if let Some(message) = reply.pointer_mut(MESSAGE) {
            message.grow("content", &text.into());
        }
    }

    fn end_turn(&self, reply: &mut Value) {
        if let Some(reason) = reply.pointer_mut("/choices/0/finish_reason")
            && *reason == "tool_calls"
        {
            *reason = "stop".into();
        }
    }
}

fn is_empty(message: &Value) -> bool {
    let has_none = |key: &str| {
        let value = &message[key];
        !value.is_object() && value.items().is_empty() && value.text().is_empty()
    };
    ["content", "tool_calls", "refusal", "audio", "function_call"].into_iter().all(has_none)
}
