//! The bodies that the host shapes itself. The tests validate real replies against these schemas.
#![expect(dead_code, reason = "these types only describe")]

use std::collections::BTreeMap;

use serde_json::Value;
use toolcell_engine::ErrorCode;
use utoipa::ToSchema;
use utoipa::openapi::{Object, ObjectBuilder, Type};

/// JSON that a vendor's API, MCP or a tool's own schema defines.
#[derive(ToSchema)]
pub(crate) struct Foreign(BTreeMap<String, Value>);

/// What to append to the conversation, unchanged.
#[derive(ToSchema)]
#[serde(untagged)]
pub(crate) enum Answers {
    /// For Anthropic, one user message of `tool_result` blocks.
    Message { role: String, content: Vec<Foreign> },
    /// For OpenAI, `tool` messages or `function_call_output` items.
    Items(Vec<Foreign>),
}

/// The result of one call, unfenced.
#[derive(ToSchema)]
pub(crate) struct CallResult {
    /// Parts in `format`.
    content: Vec<Foreign>,
    /// The tool's JSON output, or null.
    structured: Value,
    is_error: bool,
    #[schema(required)]
    error: Option<CallError>,
    receipt: Receipt,
}

#[derive(ToSchema)]
struct CallError {
    #[schema(schema_with = error_codes)]
    code: String,
    /// Tells the model what to do next.
    message: String,
}

fn error_codes() -> Object {
    let codes = ErrorCode::ALL.iter().map(|code| code.as_str());
    ObjectBuilder::new().schema_type(Type::String).enum_values(Some(codes)).build()
}

/// What a call used, did and was refused.
#[derive(ToSchema)]
struct Receipt {
    /// Names the call in the log and the audit.
    call_id: String,
    plugin: String,
    /// `sha256:` and the hash of the component that ran.
    digest: String,
    /// Roughly, WebAssembly instructions.
    fuel_used: u64,
    /// In bytes.
    peak_memory: u64,
    duration_ms: f64,
    requests: Vec<OutboundRequest>,
    refusals: Vec<Refusal>,
    /// The tool's own counters, which the host cannot verify.
    usage: BTreeMap<String, u64>,
}

#[derive(ToSchema)]
struct OutboundRequest {
    method: String,
    /// Without its query.
    url: String,
    /// Null if no response came.
    #[schema(required)]
    status: Option<u16>,
}

#[derive(ToSchema)]
struct Refusal {
    /// The kind of grant.
    #[schema(example = "http")]
    access: String,
    /// What the guest asked for: untrusted text.
    target: String,
    reason: String,
    /// The line of the plugin's table that would allow it.
    #[schema(required)]
    fix: Option<String>,
}
