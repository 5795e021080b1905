//! The marks that a request brings with it, beside those that its own calls raise.

use toolcell_engine::{Engine, Requester, ToolError};
use toolcell_policy::Marks;
use toolcell_wire::{Entry, Reply, Request, Role};

use super::user_words::FROM_THE_CLIENT;

pub(crate) const RESTORED: &str = "the earlier replies and results that this request goes on from";
pub(crate) const UNKNOWN_REPLY: &str = "a reply in the history that the host does not know";
const CLIENT_RESULT: &str = "a result of the client's own tools";
const VENDOR_RESULT: &str = "a result of the vendor's own tools";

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
    pub(super) fn add_from_client(&mut self, entries: &[Entry]) {
        let has_results = |entry: &Entry| {
            entry.role() == Role::User
                && entry.texts().iter().any(|text| text.as_str().contains(FROM_THE_CLIENT))
        };
        if self.marks() != Marks::BOTH
            && (!entries.iter().all(Entry::is_written) || entries.iter().any(has_results))
        {
            self.add(Marks::BOTH, CLIENT_RESULT);
        }
    }

    /// Whatever is not plainly the model's own words, thinking or call counts as a result.
    pub(crate) fn add_from_model(&mut self, entries: &[Entry]) {
        if !entries.iter().all(Entry::is_said) {
            self.add(Marks::BOTH, VENDOR_RESULT);
        }
    }

    /// In Chat Completions, a vendor's search shows only beside the message, or not at all.
    pub(crate) fn add_from_search(&mut self, request: &Request, reply: &Reply) {
        if request.searches_web() || reply.has_sources() {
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use toolcell_wire::Format::{self, Anthropic, OpenAiChat, OpenAiResponses};

    use super::*;

    #[track_caller]
    fn assert_raises(marks: Marks, add: fn(&mut Exposure, &[Entry]), format: Format, entries: &[Value]) {
        for entry in entries {
            let mut exposure = Exposure::default();
            add(&mut exposure, &Entry::all_in(format, entry));
            assert_eq!(exposure.marks(), marks, "{entry}");
        }
    }

    #[test]
    fn only_a_persons_message_or_an_instruction_raises_nothing() {
        let user = |kind: &str| json!({"role": "user", "content": [{"type": "text", "text": "Hi."}, {"type": kind}]});
        let add = Exposure::add_from_client;
        assert_raises(Marks::NONE, add, Anthropic, &["image", "document"].map(user));
        assert_raises(Marks::NONE, add, OpenAiChat, &["image_url", "file", "input_audio"].map(user));
        assert_raises(
            Marks::NONE,
            add,
            OpenAiResponses,
            &[user("input_file"), json!({"role": "developer", "content": "Be brief."})],
        );
        assert_raises(Marks::BOTH, add, Anthropic, &["tool_result", "search_result", "a_new_kind"].map(user));
        let reminder = json!({"role": "user", "content": "Hi. <system-reminder>A file"});
        assert_raises(
            Marks::BOTH,
            add,
            OpenAiChat,
            &[reminder, json!({"role": "tool"}), json!({"role": "function"})],
        );
        assert_raises(Marks::BOTH, add, OpenAiResponses, &[json!({"type": "computer_call_output"})]);
    }

    #[test]
    fn only_the_models_words_thinking_and_calls_raise_nothing() {
        let block = |kind: &str| json!({"role": "assistant", "content": [{"type": kind}]});
        let (item, add) = (|kind: &str| json!({"type": kind}), Exposure::add_from_model);
        assert_raises(
            Marks::NONE,
            add,
            Anthropic,
            &["text", "redacted_thinking", "tool_use", "refusal"].map(block),
        );
        assert_raises(Marks::NONE, add, OpenAiResponses, &["reasoning", "function_call"].map(item));
        let blocks = ["web_fetch_tool_result", "mcp_tool_result", "compaction", "a_new_kind"].map(block);
        assert_raises(Marks::BOTH, add, Anthropic, &blocks);
        let items =
            ["web_search_call", "mcp_call", "mcp_list_tools", "shell_call_output", "compaction"].map(item);
        assert_raises(Marks::BOTH, add, OpenAiResponses, &items);
        let cited = json!({"role": "assistant", "content": "Hi.", "annotations": [{"type": "url_citation"}]});
        assert_raises(Marks::BOTH, add, OpenAiChat, &[cited]);
    }
}
