//! The smallest useful plugin, for tests and benchmarks.

use toolcell_sdk::{plugin, tool};

plugin! { name: "echo", tools: [echo] }

/// Returns its text.
#[tool(read_only)]
fn echo(
    /// What to return.
    text: String,
    /// How often. Once if left out.
    #[schemars(range(min = 1))]
    times: Option<u32>,
) -> String {
    text.repeat(times.unwrap_or(1) as usize)
}
