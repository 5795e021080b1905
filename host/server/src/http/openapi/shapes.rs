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
    let codes = ErrorCode::ALL.iter().filter(|code| **code != ErrorCode::Deferred).map(|code| code.as_str());
    ObjectBuilder::new().schema_type(Type::String).enum_values(Some(codes)).build()
}

/// What a call used, did and was refused.
#[derive(ToSchema)]
struct Receipt {
    /// Names the call in the log and the audit.
    call_id: String,
    /// The `call_id` of the call that made this one. Absent if a client made it.
    #[schema(nullable = false)]
    parent_id: Option<String>,
    plugin: String,
    /// `sha256:` and the hash of the component that ran.
    digest: String,
    /// Roughly, WebAssembly instructions.
    fuel_used: u64,
    /// In bytes.
    peak_memory: u64,
    duration_ms: f64,
    requests: Vec<OutboundRequest>,
    /// The calls that it made to other tools, in the order of their start. Absent if it made none.
    #[schema(nullable = false)]
    calls: Option<Vec<NestedCall>>,
    /// The files, storage and transcript that it read.
    reads: Vec<Accessed>,
    /// How many reads did not fit in `reads`.
    #[schema(nullable = false)]
    more_reads: Option<u64>,
    /// The files and storage that it changed.
    writes: Vec<Accessed>,
    /// How many writes did not fit in `writes`.
    #[schema(nullable = false)]
    more_writes: Option<u64>,
    /// The marks that its reads raise in its conversation.
    #[schema(inline)]
    marks: Vec<Mark>,
    /// What the flow rules held. A hold that did not pass is in `refusals` too.
    holds: Vec<Hold>,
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
struct NestedCall {
    call_id: String,
    /// The name that the calling tool gave: untrusted text.
    tool: String,
    /// `ok`, an error code or `cancelled`.
    outcome: String,
}

#[derive(ToSchema)]
struct Accessed {
    /// `dirs`, `kv` or `transcript`.
    access: String,
    /// The path or the key: untrusted text.
    target: String,
}

#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
enum Mark {
    Untrusted,
    Private,
}

#[derive(ToSchema)]
struct Hold {
    /// The kind of grant.
    #[schema(example = "http")]
    access: String,
    /// The request or the write: untrusted text.
    target: String,
    reason: String,
    /// The config line that would let it pass.
    #[schema(required)]
    fix: Option<String>,
    /// The table that `fix` goes in, if it is not the plugin's.
    #[schema(nullable = false, example = "flow")]
    fix_table: Option<String>,
    #[schema(inline)]
    outcome: HoldOutcome,
    /// The id of the approval that it asked for.
    #[schema(required)]
    approval: Option<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
enum HoldOutcome {
    Approved,
    Refused,
    Undecided,
    Reported,
}

#[derive(ToSchema)]
struct Refusal {
    /// The kind of grant, such as `dirs`, `http`, `kv`, `config`, `models`, `calls` or `sockets`.
    #[schema(example = "http")]
    access: String,
    /// What the guest asked for: untrusted text.
    target: String,
    reason: String,
    /// The line of the plugin's table that would allow it.
    #[schema(required)]
    fix: Option<String>,
    /// The table that `fix` goes in, if it is not the plugin's.
    #[schema(nullable = false, example = "flow")]
    fix_table: Option<String>,
}
