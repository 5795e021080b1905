//! A plugin that does the ordinary work that the benchmarks measure.

use std::hint::black_box;
use std::time::Duration;

use toolcell_sdk::{Need, Result, http, plugin, tool};

plugin! {
    name: "work",
    tools: [look, change, download, hold],
    needs: [Need::http("http://127.0.0.1:*", "To reach a stand-in for an API").optional()],
}

/// Returns its text.
#[tool(read_only)]
fn look(text: String) -> String {
    text
}

/// Returns its text. It does not claim to be read-only, so the host treats it as having side effects.
#[tool]
fn change(text: String) -> String {
    text
}

/// Gets a URL, and counts the bytes and lines of its body.
#[tool(read_only)]
fn download(url: String) -> Result<String> {
    let body = http::get(url).send()?.error_for_status()?.text()?;
    Ok(format!("{} bytes in {} lines", body.len(), body.lines().count()))
}

/// Fills memory, one MiB at a time, and keeps it for a while.
#[tool(read_only)]
fn hold(mebibytes: usize, ms: u64) -> String {
    let blocks: Vec<_> = (0..mebibytes).map(|_| black_box(vec![1u8; 1 << 20])).collect();
    std::thread::sleep(Duration::from_millis(ms));
    format!("held {} MiB", black_box(&blocks).len())
}
