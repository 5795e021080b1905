//! `web_fetch`, against loopback sites and stand-ins for its engines.

mod direct;
mod engines;
mod left_out;
mod sizes;

use serde_json::{Value, json};

use crate::gateway::{Api, Client};
use crate::harness::Server;
use crate::network::origin::Origin;

const HTML: &str = "content-type: text/html\r\n";

/// The plugin's table, with only these origins granted.
fn table(origins: &[&Origin]) -> String {
    let urls: Vec<_> = origins.iter().map(|origin| &origin.url).collect();
    format!("[plugins.web_fetch]\nsource = 'builtin:web_fetch'\nhttp = {urls:?}\n")
}

fn selector(parameters: Value) -> Value {
    json!([{"type": "toolcell:web_fetch", "parameters": parameters}])
}

fn plan(url: &str) -> Value {
    json!([{"calls": [["web_fetch", {"url": url}]]}, {"recite": true}])
}

/// What the model reads when it fetches `url` under a caller's `parameters`.
fn fetch_with(server: &Server, parameters: Value, url: &str) -> String {
    Client::new(server, Api::Anthropic, false).with("tools", selector(parameters)).say(plan(url)).text()
}
