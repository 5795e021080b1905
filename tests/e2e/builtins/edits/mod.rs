//! The built-ins that change things: `apply_patch`, `files` and `memory`.

mod anthropic_tools;
mod apply_patch;
mod files;
mod memory;

use serde_json::{Value, json};

use crate::harness::Server;

/// Sends the calls as one turn of a model, so that they run at once. All must succeed.
fn call_at_once(server: &Server, tool: &str, inputs: impl Iterator<Item = Value>) {
    let call =
        |(id, input)| json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": tool, "input": input});
    let calls: Vec<_> = inputs.enumerate().map(call).collect();
    let results = server.post("/v1/execute", &json!({"role": "assistant", "content": calls})).ok();
    assert!(
        results["content"].as_array().unwrap().iter().all(|result| result["is_error"] != true),
        "{results}"
    );
}
