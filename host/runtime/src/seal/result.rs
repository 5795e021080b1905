//! A sealed result.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};
use toolcell_policy::ToolSearch;
use toolcell_sandbox::Rejection;
use toolcell_wire::{Answer, Block, Call, Fence, Format, write_content};

use crate::receipt::Receipt;

/// Why a call failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorCode {
    /// The input does not fit the schema, or the tool says that it is wrong.
    InvalidInput,
    /// The tool reported a failure.
    ToolError,
    /// It used all its `fuel`.
    OutOfFuel,
    /// It needed more than its `memory`.
    OutOfMemory,
    /// It ran past its `timeout`.
    Timeout,
    /// It trapped, exited, or misused the host.
    Crashed,
    /// What it returned is malformed, or does not fit its output schema.
    InvalidOutput,
    /// It failed after the host refused it an access, or a person refused it.
    Denied,
    /// It waits for a person, who has not decided yet.
    ApprovalRequired,
    /// The plugin or the caller is over its `rate`.
    RateLimited,
    /// No slot was free.
    Overloaded,
}

impl ErrorCode {
    /// Every code.
    pub const ALL: &[Self] = &[
        Self::InvalidInput,
        Self::ToolError,
        Self::OutOfFuel,
        Self::OutOfMemory,
        Self::Timeout,
        Self::Crashed,
        Self::InvalidOutput,
        Self::Denied,
        Self::ApprovalRequired,
        Self::RateLimited,
        Self::Overloaded,
    ];

    /// Such as `out_of_fuel`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InvalidInput => "invalid_input",
            Self::ToolError => "tool_error",
            Self::OutOfFuel => "out_of_fuel",
            Self::OutOfMemory => "out_of_memory",
            Self::Timeout => "timeout",
            Self::Crashed => "crashed",
            Self::InvalidOutput => "invalid_output",
            Self::Denied => "denied",
            Self::ApprovalRequired => "approval_required",
            Self::RateLimited => "rate_limited",
            Self::Overloaded => "overloaded",
        }
    }

    /// The host's words to the model.
    pub(crate) fn note(self, advice: &str) -> String {
        format!("{self}: {advice}")
    }
}

impl std::fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.as_str())
    }
}

impl Serialize for ErrorCode {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// A failed call's code, and what the model should do next.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ToolError {
    /// For programs.
    pub code: ErrorCode,
    /// The tool's own words where it gave any, or else the host's.
    pub message: String,
}

/// The result of one call: bounded, visible, and valid for every model API.
#[derive(Debug)]
pub struct ToolResult {
    /// The guest's words, which go inside the fence.
    pub(super) blocks: Vec<Block>,
    /// The host's words, which go outside it.
    pub(super) notes: Vec<String>,
    pub(super) structured: Option<Value>,
    pub(super) error: Option<ToolError>,
    pub(super) fence: Option<Fence>,
    pub(super) receipt: Receipt,
}

impl ToolResult {
    /// A failure in the host's words. `advice` must hold nothing that a running guest chose.
    pub(crate) fn refused(code: ErrorCode, advice: String, receipt: Receipt) -> Self {
        let notes = vec![code.note(&advice)];
        let error = Some(ToolError { code, message: advice });
        Self { blocks: Vec::new(), notes, structured: None, error, fence: None, receipt }
    }

    /// A search's result. `definitions` were checked as they loaded, and are still their plugins' words.
    pub(crate) fn found(definitions: String, notes: Vec<String>, receipt: Receipt) -> Self {
        let blocks = if definitions.is_empty() { Vec::new() } else { vec![Block::Text(definitions)] };
        let fence = Some(Fence::new(ToolSearch::SEARCH, rand::random()));
        Self { blocks, notes, structured: None, error: None, fence, receipt }
    }

    pub(crate) fn rejected(rejection: Rejection, receipt: Receipt) -> Self {
        let (code, advice) = match rejection {
            Rejection::Overloaded => (
                ErrorCode::Overloaded,
                "The tool is busy, and did not run. Try again in a moment.".to_owned(),
            ),
            Rejection::RateLimited { retry_after } => {
                let seconds = retry_after.as_secs() + 1;
                let advice =
                    format!("The tool is over its rate limit, and did not run. Try again in {seconds} s.");
                (ErrorCode::RateLimited, advice)
            }
        };
        Self::refused(code, advice, receipt)
    }

    pub(super) fn set_guest_message(&mut self, blocks: Vec<Block>, notes: Vec<String>) {
        if let (Some(error), [Block::Text(message)]) = (&mut self.error, &blocks[..]) {
            error.message.clone_from(message);
        }
        self.blocks = blocks;
        self.notes.extend(notes);
    }

    pub(crate) fn set_duration(&mut self, duration: Duration) {
        self.receipt.duration = duration;
    }

    /// What the tool returned, unfenced.
    pub fn content(&self) -> &[Block] {
        &self.blocks
    }

    /// What the host adds: that something was cut or left out, or what to do about an error.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Satisfies the tool's output schema, if it has one. Left out, with a note, when over the `output` limit.
    pub fn structured(&self) -> Option<&Value> {
        self.structured.as_ref()
    }

    /// None if the call succeeded.
    pub fn error(&self) -> Option<&ToolError> {
        self.error.as_ref()
    }

    /// What the call used, did and was refused.
    pub fn receipt(&self) -> &Receipt {
        &self.receipt
    }

    /// `{content, structured, is_error, error, receipt}`, unfenced, with `content` as in `format`.
    pub fn to_json(&self, format: Format) -> Value {
        let mut result = json!({
            "content": null,
            "structured": self.structured,
            "is_error": self.error.is_some(),
            "error": self.error,
            "receipt": self.receipt,
        });
        result["content"] = write_content(format, &self.blocks, &self.notes).into();
        result
    }

    pub(crate) fn answer<'a>(&'a self, call: &'a Call) -> Answer<'a> {
        let (blocks, notes) = (&self.blocks, &self.notes);
        Answer { call, blocks, is_error: self.error.is_some(), fence: self.fence.as_ref(), notes }
    }

    pub(crate) fn media_bytes(&self) -> usize {
        self.blocks.iter().filter_map(media_bytes).sum()
    }

    pub(crate) fn drop_media(&mut self) {
        if self.blocks.extract_if(.., |block| media_bytes(block).is_some()).count() > 0 {
            self.notes
                .push("Images and PDFs were left out: this turn has too many. Ask for fewer at once.".into());
        }
    }
}

fn media_bytes(block: &Block) -> Option<usize> {
    match block {
        Block::Image { data, .. } | Block::Pdf { data, .. } => Some(data.len()),
        Block::Text(_) | Block::SearchResult { .. } => None,
    }
}
