//! The built-ins that change things: `apply_patch`, `files` and `memory`.

mod anthropic_tools;
mod apply_patch;
mod files;
mod memory;

use serde_json::Value;

use crate::harness::Server;

/// Sends each call as a request of its own, so that nothing puts them in order. All must succeed.
fn call_at_once(server: &Server, tool: &str, inputs: impl Iterator<Item = Value>) {
    std::thread::scope(|scope| {
        for input in inputs {
            scope.spawn(move || server.call(tool, input).expect("ok"));
        }
    });
}
