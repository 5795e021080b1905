//! One entry of a case's `calls`: a call to another tool to expect, and its outcome.

use serde_json::Value;
use toolcell_engine::output::{Content, Failure, FailureKind, Output};
use toolcell_engine::{Outcome, Stop};
use toolcell_policy::Node;

use super::diff;
use super::values::{self, Read, one_of, text};

const KEYS: [&str; 6] = ["tool", "input", "read_only", "text", "structured", "error"];
const ERRORS: [&str; 5] = ["tool_error", "invalid_input", "denied", "timeout", "crashed"];

#[derive(Clone)]
pub(crate) struct CallMock {
    /// The file and line where the mock is written.
    pub(crate) place: String,
    pub(crate) tool: String,
    pub(crate) is_read_only: bool,
    input: Option<Value>,
    text: Option<String>,
    structured: Option<Value>,
    error: Option<&'static str>,
}

impl CallMock {
    pub(crate) fn read(node: &Node<'_>) -> Read<Self> {
        let table = node.table(&KEYS)?;
        let tool = table.required("tool", "\"notes_read\"")?;
        let name = text(tool)?;
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        {
            return Err(tool.error("expected a tool's exposed name, such as notes_read"));
        }
        let error = table.optional("error", |node| one_of(node, &ERRORS))?;
        if let Some(structured) = table.get("structured").filter(|_| error.is_some()) {
            return Err(
                structured.error("a call that fails has no structured output; give its message as `text`")
            );
        }
        if let Some(text) = table.get("text").filter(|_| matches!(error, Some("timeout" | "crashed"))) {
            return Err(text.error("the host words this error itself; remove `text`"));
        }
        Ok(Self {
            place: tool.place(),
            tool: name,
            is_read_only: table.optional("read_only", Node::bool)?.unwrap_or(true),
            input: table.optional("input", values::json_object)?,
            text: table.optional("text", text)?,
            structured: table.optional("structured", values::json)?,
            error,
        })
    }

    /// Says how `input` differs from the expected one. Gives None if it matches.
    pub(crate) fn mismatch(&self, input: &Value) -> Option<String> {
        diff::of_json(self.input.as_ref()?, input)
    }

    pub(crate) fn outcome(&self) -> Outcome {
        let kind = match self.error {
            None => {
                let (content, structured) = (self.text.clone().map(Content::Text), self.structured.as_ref());
                let (content, structured) = (Vec::from_iter(content), structured.map(Value::to_string));
                return Ok(Ok(Output { content, structured, usage: Vec::new() }));
            }
            Some("timeout") => return Err(Stop::Timeout),
            Some("crashed") => return Err(Stop::Crashed),
            Some("invalid_input") => FailureKind::InvalidInput,
            Some("denied") => FailureKind::Denied,
            Some(_) => FailureKind::Failed,
        };
        Ok(Err(Failure { kind, message: self.text.clone().unwrap_or_default(), usage: Vec::new() }))
    }
}
