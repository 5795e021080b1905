//! `builtin:code`, and calls that one tool makes to another.

mod calling;
mod doors;
mod gateway;
mod hostile;
mod language;
mod nesting;
mod oversight;
mod variables;
mod vendor_programs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Outcome, Server, Site, wait_until};
use crate::operating::records;

/// The raw guest: `raw_say` is read-only, and `raw_act` is not.
const RAW: &str = "[plugins.raw]\nsource = '${GUESTS}/raw.wasm'\n\
                   dirs = [{ host = 'data', guest = '/data', access = 'write' }]\n";
const ECHO: &str = "[plugins.echo]\nsource = '${GUESTS}/echo.wasm'\n";
const CODE: &str = "[plugins.code]\nsource = 'builtin:code'\n";

/// A small image, in Base64.
fn png() -> String {
    BASE64_STANDARD.encode(crate::doors::pipeline::media::picture(image::ImageFormat::Png, 2))
}

/// `config` comes first, and `lines` go on from the table of `code`.
fn site(config: &str, lines: &str) -> Site {
    crate::doors::support::with_board(&format!("{config}\n{CODE}{lines}"))
}

#[track_caller]
fn run(server: &Server, program: &str) -> Outcome {
    server.call("code", json!({"code": program}))
}

/// What a program that must succeed printed, with the host's notes.
#[track_caller]
fn printed(server: &Server, program: &str) -> String {
    run(server, program).expect("ok").text().trim_end().to_owned()
}

/// Each call in a receipt's `calls`, as `tool outcome`.
fn calls_of(outcome: &Outcome) -> Vec<String> {
    let brief =
        |call: &Value| format!("{} {}", call["tool"].as_str().unwrap(), call["outcome"].as_str().unwrap());
    outcome.receipt()["calls"].as_array().into_iter().flatten().map(brief).collect()
}

/// Waits until the audit has `count` calls that have ended.
#[track_caller]
fn ended(site: &Site, count: usize) -> Vec<Value> {
    let mut found = Vec::new();
    wait_until("the calls are on record", || {
        found = records(site, &["--limit", "1000"]);
        found.iter().filter(|record| !record["receipt"].is_null()).count() >= count
    });
    assert_eq!(found.len(), count);
    found
}
