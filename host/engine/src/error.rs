//! Why a call failed.

use serde::Serialize;

/// The kind of a failure, for programs.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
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
    /// The host had no room for it.
    Overloaded,
    /// Only in the audit: the gateway put the call off until its client has answered the other calls of that turn.
    Deferred,
}

impl ErrorCode {
    /// Every code.
    pub const ALL: &[Self] = <Self as strum::VariantArray>::VARIANTS;

    /// Such as `out_of_fuel`.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// An error with this code.
    pub fn with(self, message: impl Into<String>) -> ToolError {
        ToolError { code: self, message: message.into() }
    }
}

/// A failed call's code, and what the model should do next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ToolError {
    /// The kind of failure.
    pub code: ErrorCode,
    /// The tool's own words where it gave any, or else the host's.
    pub message: String,
}
