//! The marks that a request brings with it, beside those that its own calls raise.

use serde_json::Value;
use toolcell_engine::{Engine, Requester, ToolError};
use toolcell_policy::Marks;

use super::user_words::FROM_THE_CLIENT;
use crate::api::entry::{as_call, is_instruction, is_text, is_thinking, texts};
use crate::json::Loose;

pub(crate) const RESTORED: &str = "the earlier replies and results that this request goes on from";
pub(crate) const UNKNOWN_REPLY: &str = "a reply in the history that the host does not know";
const CLIENT_RESULT: &str = "a result of the client's own tools";
const VENDOR_RESULT: &str = "a result of the vendor's own tools";

/// The kinds of block, other than text, that a person can put in a message.
const ATTACHMENTS: [&str; 7] =
    ["image", "document", "image_url", "file", "input_image", "input_file", "input_audio"];

/// What the model has been given that no call of this request read.
///
/// Storing marks waits for the disk, so they are gathered here until something depends on them.
#[derive(Default)]
pub(crate) struct Exposure {
    /// What first raised each mark.
    causes: Vec<(Marks, &'static str)>,
}

impl Exposure {
    pub(crate) fn marks(&self) -> Marks {
        self.causes.iter().fold(Marks::NONE, |all, (marks, _)| all | *marks)
    }

    pub(crate) fn add(&mut self, marks: Marks, cause: &'static str) {
        if !self.marks().contains(marks) {
            self.causes.push((marks, cause));
        }
    }

    /// `marks` are a record's. An earlier release's record has none, and its calls may have read anything.
    pub(crate) fn add_restored(&mut self, marks: Option<Marks>) {
        self.add(marks.unwrap_or(Marks::BOTH), RESTORED);
    }

    /// Whatever is not plainly a person's message or an instruction counts as a result.
    pub(super) fn add_from_client(&mut self, entries: &[Value]) {
        let is_written = |block: &Value| is_text(block) || ATTACHMENTS.contains(&block.field("type").text());
        let is_message = |entry: &Value| {
            (entry.field("role") == "user" || is_instruction(entry)) && has_only(entry, is_written)
        };
        let has_results = |entry: &Value| {
            entry.field("role") == "user"
                && texts(std::slice::from_ref(entry)).any(|text| text.contains(FROM_THE_CLIENT))
        };
        if !entries.iter().all(is_message) || entries.iter().any(has_results) {
            self.add(Marks::BOTH, CLIENT_RESULT);
        }
    }

    /// Whatever is not plainly the model's own words, thinking or call counts as a result.
    pub(crate) fn add_from_model(&mut self, entries: &[Value]) {
        let is_said = |part: &Value| {
            is_text(part) || is_thinking(part) || part.field("type") == "refusal" || as_call(part).is_some()
        };
        let is_own = |entry: &Value| match entry.field("role").as_str() {
            Some(_) => has_only(entry, is_said) && !has_any(entry, &["annotations", "executed_tools"]),
            None => is_said(entry),
        };
        if !entries.iter().all(is_own) {
            self.add(Marks::BOTH, VENDOR_RESULT);
        }
    }

    /// In Chat Completions, a vendor's search shows only beside the message, or not at all.
    pub(crate) fn add_from_search(&mut self, request: &Value, reply: &Value) {
        if !request["web_search_options"].is_null() || has_any(reply, &["citations", "search_results"]) {
            self.add(Marks::BOTH, VENDOR_RESULT);
        }
    }

    /// Raises the marks in the requester's conversation. It costs nothing if they are stored already.
    pub(crate) async fn store(&self, engine: &Engine, requester: &Requester) -> Result<(), ToolError> {
        for (marks, cause) in &self.causes {
            engine.raise(requester, *marks, cause).await?;
        }
        Ok(())
    }
}

fn has_only(message: &Value, is_allowed: impl Fn(&Value) -> bool) -> bool {
    !message.field("content").is_object() && message.field("content").items().iter().all(is_allowed)
}

fn has_any(holder: &Value, lists: &[&str]) -> bool {
    lists.iter().any(|key| !holder.field(key).items().is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn marks_of(add: fn(&mut Exposure, &[Value]), entry: Value) -> Marks {
        let mut exposure = Exposure::default();
        add(&mut exposure, &[entry]);
        exposure.marks()
    }

    #[test]
    fn only_a_persons_message_or_an_instruction_raises_nothing() {
        let user = |kind: &str| json!({"role": "user", "content": [{"type": "text", "text": "Hi."}, {"type": kind}]});
        for entry in [user("image"), user("input_file"), json!({"role": "developer", "content": "Be brief."})]
        {
            assert_eq!(marks_of(Exposure::add_from_client, entry), Marks::NONE);
        }
        let results = [
            json!({"role": "user", "content": "Hi. <system-reminder>A file"}),
            json!({"role": "tool"}),
            json!({"role": "function"}),
            json!({"type": "computer_call_output"}),
        ];
        for entry in ["tool_result", "search_result", "a_new_kind"].map(user).into_iter().chain(results) {
            assert_eq!(marks_of(Exposure::add_from_client, entry.clone()), Marks::BOTH, "{entry}");
        }
    }

    #[test]
    fn only_the_models_words_thinking_and_calls_raise_nothing() {
        let block = |kind: &str| json!({"role": "assistant", "content": [{"type": kind}]});
        let item = |kind: &str| json!({"type": kind});
        let own = ["text", "redacted_thinking", "tool_use", "refusal"].map(block);
        for entry in own.into_iter().chain(["reasoning", "function_call"].map(item)) {
            assert_eq!(marks_of(Exposure::add_from_model, entry.clone()), Marks::NONE, "{entry}");
        }
        let blocks = ["web_fetch_tool_result", "mcp_tool_result", "compaction", "a_new_kind"].map(block);
        let items =
            ["web_search_call", "mcp_call", "mcp_list_tools", "shell_call_output", "compaction"].map(item);
        let cited = json!({"role": "assistant", "content": "Hi.", "annotations": [{"type": "url_citation"}]});
        for entry in blocks.into_iter().chain(items).chain([cited]) {
            assert_eq!(marks_of(Exposure::add_from_model, entry.clone()), Marks::BOTH, "{entry}");
        }
    }
}
