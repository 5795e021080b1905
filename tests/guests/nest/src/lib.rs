//! A plugin that calls other tools, and checks nothing itself.

use std::time::Duration;

use serde_json::Value;
use toolcell_sdk::{Need, Result, plugin, tool, tools};

plugin! {
    name: "nest",
    tools: [pass, peek, repeat, neglect],
    needs: [Need::calls(["*"], "To call others").optional(), Need::write_dirs("To hold their lock").optional()],
}

/// Calls a tool, and returns its text or its error.
#[tool(exclusive)]
fn pass(name: String, input: Value) -> String {
    tools::call(&name, &input)
        .map_or_else(|error| format!("{}: {}", error.code(), error.message()), |it| it.text)
}

/// The same, with a claim to be read-only.
#[tool(read_only)]
fn peek(name: String, input: Value) -> String {
    pass(name, input)
}

/// Makes a call `count` times, and says how many succeeded.
#[tool]
fn repeat(name: String, input: Value, count: usize) -> String {
    (0..count).filter(|_| tools::call(&name, &input).is_ok()).count().to_string()
}

/// Starts calls, and collects none until `until` is a file.
#[tool]
fn neglect(name: String, input: Value, count: usize, until: String) -> Result<String> {
    let started = (0..count).map(|_| tools::start(&name, &input)).collect::<Result<Vec<_>, _>>()?;
    while !std::fs::exists(&until)? {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(format!("{} of {}", tools::wait(Some(Duration::ZERO)).len(), started.len()))
}
