//! OpenAI Responses.

use std::collections::HashSet;

use serde_json::{Value, json};
use toolcell_wire::Format;

use super::{Dialect, Hidden, check_parts, prepend};
use crate::api::entry::{is_thinking, mend_arguments};
use crate::failure::{Failure, Result};
use crate::json::{Loose, mint_id};

/// The items without a role that a client writes. The vendor's own tools leave other outputs inside a reply.
const FROM_CLIENTS: [&str; 7] = [
    "",
    "function_call_output",
    "custom_tool_call_output",
    "apply_patch_call_output",
    "computer_call_output",
    "local_shell_call_output",
    "mcp_approval_response",
];
const ID_IS_OPTIONAL: [&str; 5] =
    ["message", "function_call", "custom_tool_call", "apply_patch_call", "shell_call"];

pub(super) struct ResponsesDialect;

impl Dialect for ResponsesDialect {
    fn format(&self) -> Format {
        Format::OpenAiResponses
    }

    fn history_key(&self) -> &'static str {
        "input"
    }

    fn check_request(&self, body: &Value) -> Result<()> {
        if body["background"] == true {
            return Err(Failure::invalid(
                "`background` is not supported: tools run while the request is open.",
            ));
        }
        if !body["conversation"].is_null() {
            return Err(Failure::invalid(
                "`conversation` is not supported. Use `previous_response_id`, or send the whole history.",
            ));
        }
        Ok(())
    }

    fn output_format<'a>(&self, body: &'a Value) -> Option<&'a Value> {
        Some(&body["text"]["format"]).filter(|format| format["type"].text().starts_with("json"))
    }

    fn reply_length<'e>(&self, entries: &'e [Value]) -> usize {
        let mut hosted_shells = HashSet::new();
        let is_output = |item: &&'e Value| match (item.field("role").as_str(), item.field("type").text()) {
            (Some(role), _) => role == "assistant",
            (_, "shell_call") => {
                let is_hosted = item.field("environment").field("type").text().starts_with("container");
                hosted_shells.extend(is_hosted.then(|| item.field("call_id").text()));
                true
            }
            (_, "shell_call_output") => hosted_shells.contains(item.field("call_id").text()),
            (_, "tool_search_output") => item.field("execution") == "server",
            (_, kind) => !FROM_CLIENTS.contains(&kind),
        };
        entries.iter().take_while(is_output).count()
    }

    // An item's id ties it to the reasoning before it, and the API refuses one without the other.
    fn without_thinking(&self, mut entries: Vec<Value>) -> Vec<Value> {
        let needs_its_id = |item: &Value| {
            item["type"].text().ends_with("_call") && !ID_IS_OPTIONAL.contains(&item["type"].text())
        };
        // A call that has been answered cannot be left out, so its reasoning must stay.
        let must_stay = entries.iter().any(|item| needs_its_id(item) && item["call_id"].is_string());
        if entries.iter().any(is_thinking) && !must_stay {
            entries.retain(|item| !is_thinking(item) && !needs_its_id(item));
            for item in entries.iter_mut().filter(|item| ID_IS_OPTIONAL.contains(&item["type"].text())) {
                item.remove("id");
            }
        }
        entries
    }

    fn accept(&self, reply: &mut Value) -> Result<()> {
        let items = reply.list_mut("output").ok_or_else(|| Failure::malformed("it has no `output` list"))?;
        check_parts(items.len())?;
        for item in items {
            if item["type"] == "function_call" && item["call_id"].text().is_empty() {
                item.set("call_id", mint_id("call"));
            }
        }
        Ok(())
    }

    fn entries(&self, reply: &Value) -> Vec<Value> {
        let mut items = reply["output"].items().to_vec();
        while items.pop_if(|item| is_thinking(item)).is_some() {}
        items.iter_mut().filter(|item| item["type"] == "function_call").for_each(mend_arguments);
        items
    }

    fn as_seen(&self, reply: &Value) -> Vec<Value> {
        reply["output"].items().to_vec()
    }

    fn hide(&self, reply: &mut Value, hidden: Hidden<'_>) {
        // A response repeats the request's tools.
        if let Some(tools) = reply.list_mut("tools") {
            let is_ours = |tool: &Value| hidden.offers.iter().any(|offer| tool["name"] == offer.name);
            tools.retain(|tool| !is_ours(tool));
        }
        if let Some(items) = reply.list_mut("output") {
            items.retain(|item| !hidden.hides(item));
        }
    }

    fn join(&self, mut earlier: Value, later: &mut Value) {
        // Later rounds ran with the choice relaxed.
        if let Some(choice) = earlier.get_mut("tool_choice") {
            later.set("tool_choice", choice.take());
        }
        // Some servers add `output_text`, which would hold only the last round's text.
        later.remove("output_text");
        prepend("output", earlier, later);
    }

    fn say(&self, reply: &mut Value, text: &str) {
        let message = json!({
            "type": "message", "id": mint_id("msg"), "role": "assistant", "status": "completed",
            "content": [{"type": "output_text", "text": text, "annotations": []}],
        });
        reply.grow("output", &json!([message]));
    }
}
