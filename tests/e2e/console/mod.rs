//! The operator's routes, and the console in Chromium.

mod browser;
mod commands;
mod guards;
mod routes;
mod stories;

use crate::harness::{Reply, Server, Site};

const TOKEN: &str = "the-token-of-the-operator";
const ADMIN: &str = "[admin]\ntoken = 'the-token-of-the-operator'\n";
const KEY: &str = "the-key-of-the-agent";
const AGENT: &str = "[callers.agent]\nkey = 'the-key-of-the-agent'\ntools = ['*']\n";

fn link(site: &Site, server: &Server) -> String {
    site.run(&["console", "--listen", &server.address.to_string()]).expect(0).stdout.trim().to_owned()
}

fn with_token(server: &Server, token: &str, method: &str, path: &str, body: &str) -> Reply {
    server.request(method, path, &[("authorization", &format!("Bearer {token}"))], body.as_bytes())
}

#[track_caller]
fn read(server: &Server, path: &str) -> serde_json::Value {
    with_token(server, TOKEN, "GET", path, "").ok()
}
