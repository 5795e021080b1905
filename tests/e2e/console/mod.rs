//! The operator's routes, and the console in Chromium.

mod browser;
mod guards;
mod routes;

use crate::harness::{Reply, Server};

const TOKEN: &str = "the-token-of-the-operator";
const ADMIN: &str = "[admin]\ntoken = 'the-token-of-the-operator'\n";
const KEY: &str = "the-key-of-the-agent";
const AGENT: &str = "[callers.agent]\nkey = 'the-key-of-the-agent'\ntools = ['*']\n";

/// As `serve` printed it.
fn link(server: &Server) -> String {
    let log = server.log();
    log.split_once("the console is at ").unwrap().1.split_whitespace().next().unwrap().to_owned()
}

fn with_token(server: &Server, token: &str, method: &str, path: &str, body: &str) -> Reply {
    server.request(method, path, &[("authorization", &format!("Bearer {token}"))], body.as_bytes())
}

#[track_caller]
fn read(server: &Server, path: &str) -> serde_json::Value {
    with_token(server, TOKEN, "GET", path, "").ok()
}
