//! What an operator relies on: callers, reloads, approvals, the audit and idempotency.

mod approvals;
mod audit;
mod callers;
mod complete;
mod counts;
mod crowding;
mod idempotency;
mod listing;
mod reload;

use serde_json::Value;

use crate::harness::{Outcome, Reply, Server, Site, wait_until};

/// Changes a file, and waits until the host has dealt with it.
pub(crate) fn edit(site: &Site, server: &Server, file: &str, content: impl AsRef<[u8]>) {
    let reloads = || server.log().matches(" reloaded ").count();
    let before = reloads();
    site.replace(file, content);
    wait_until("the host reloads", || reloads() > before);
}

/// Replaces some text of the config.
pub(crate) fn amend(site: &Site, server: &Server, old: &str, new: &str) {
    let config = site.read("toolcell.toml");
    assert!(config.contains(old));
    edit(site, server, "toolcell.toml", config.replace(old, new));
}

fn call_as(server: &Server, key: &str, tool: &str, input: Value) -> Outcome {
    Outcome(
        server
            .request(
                "POST",
                &format!("/v1/tools/{tool}"),
                &[("x-api-key", key)],
                input.to_string().as_bytes(),
            )
            .ok(),
    )
}

pub(crate) fn records(site: &Site, filters: &[&str]) -> Vec<Value> {
    let printed = site.run(&[&["audit", "--json"], filters].concat()).expect(0).stdout;
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Stops the host, so that no record can follow, and gives each one's tool and outcome.
fn final_records(site: &Site, mut server: Server) -> Vec<String> {
    server.terminate();
    server.wait_for_exit();
    let brief = |record: &Value| {
        format!("{} {}", record["tool"].as_str().unwrap(), record["outcome"].as_str().unwrap())
    };
    records(site, &[]).iter().map(brief).collect()
}

const ADMIN: &str = "[admin]\ntoken = 'the-token-of-the-operator'\n";

fn as_operator(server: &Server, method: &str, path: &str, body: &str) -> Reply {
    server.request(method, path, &[("authorization", "Bearer the-token-of-the-operator")], body.as_bytes())
}

/// Waits until exactly `count` calls wait for a person.
pub(crate) fn waiting(site: &Site, count: usize) -> Vec<Value> {
    let mut found: Vec<Value> = Vec::new();
    wait_until("the approvals are asked for", || {
        found = serde_json::from_str(&site.run(&["approvals", "--json"]).expect(0).stdout).unwrap();
        found.len() == count
    });
    found
}

pub(crate) fn approve(site: &Site, approval: &Value) {
    site.run(&["approvals", "approve", approval["id"].as_str().unwrap()]).expect(0);
}
