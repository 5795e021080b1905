//! What holds over both transports, in both generations.

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::client::{GENERATIONS, Mcp};
use crate::doors::support::*;
use crate::harness::{Server, Site, compiler_of};

fn each_client(site: &Site, test: impl Fn(&mut Mcp)) {
    let server = site.serve();
    for version in GENERATIONS {
        test(&mut Mcp::http(&server, version, ""));
        test(&mut Mcp::stdio(site.command().arg("mcp"), version));
    }
}

#[test]
fn every_published_version_lists_and_calls() {
    let site = Site::new(ECHO);
    let server = site.serve();
    for version in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"] {
        for mut client in [Mcp::http(&server, version, ""), Mcp::stdio(site.command().arg("mcp"), version)] {
            assert_eq!(names(&client.tools()), ["echo"]);
            let result = client.call("echo", json!({"text": "hi"}));
            assert_eq!(result["content"], json!([{"type": "text", "text": "hi"}]));
            assert!(result["_meta"]["toolcell/receipt"]["fuel_used"].as_u64().unwrap() > 0);
            assert_eq!(client.ask("tools/list", json!({"cursor": "2"}))["error"]["code"], -32602);
        }
    }
}

#[test]
fn structured_content_that_cannot_be_given_is_an_error() {
    let site = Site::new("[plugins.p]\nsource = 'p.wasm'\nlimits = { output = '1KiB' }");
    site.write(
        "p.wasm",
        claiming(&json!([{"name": "typed", "output": r#"{"type": "object"}"#}, {"name": "free"}])),
    );
    let order = json!({"content": [], "structured": json!({"text": "x".repeat(2000)}).to_string()});
    each_client(&site, |client| {
        let result = client.call("p_typed", order.clone());
        assert_eq!(
            (&result["isError"], &result["_meta"]["toolcell/error"]),
            (&json!(true), &json!("invalid_output"))
        );
        assert_has(&result["content"].to_string(), "The tool ran, but its result is too large");
        assert_eq!(client.call("p_free", order.clone())["isError"], false);
    });
}

/// Stops the compiler of the host with this process id, so that its plugin stays loading.
fn hold_compiler(host: u32) -> Pid {
    let compiler = compiler_of(host);
    kill_process(compiler, Signal::STOP).unwrap();
    compiler
}

fn is_list_change(message: &Value) -> bool {
    message["method"] == "notifications/tools/list_changed"
}

const SLOW: &str = "[plugins.slow]\nsource = '${GUESTS}/probe.wasm'\ntools = ['sleep']\n";

#[test]
fn a_caller_hears_of_changes_to_its_own_list_alone() {
    let site = Site::cold(&format!(
        "{SLOW}[callers.a]\nkey = 'a'\ntools = ['*']\n[callers.b]\nkey = 'b'\ntools = ['other']"
    ));
    let server = Server::start_loading(&site, site.command());
    let compiler = hold_compiler(server.pid());
    let listening = |key| {
        let mut clients = GENERATIONS.map(|version| Mcp::http(&server, version, key));
        clients.iter_mut().for_each(Mcp::listen);
        clients
    };
    let (concerned, others) = (listening("a"), listening("b"));
    kill_process(compiler, Signal::CONT).unwrap();
    for mut client in concerned {
        client.wait_for(is_list_change);
        assert_eq!(names(&client.tools()), ["slow_sleep"]);
    }
    for mut client in others {
        assert_eq!(client.tools(), json!([]));
        assert!(!client.unclaimed.iter().any(is_list_change));
    }
}

#[test]
fn a_list_change_is_announced_on_stdio() {
    for version in GENERATIONS {
        let site = Site::cold(SLOW);
        let mut client = Mcp::stdio(site.command().arg("mcp"), version);
        let compiler = hold_compiler(client.child().id());
        client.listen();
        kill_process(compiler, Signal::CONT).unwrap();
        client.wait_for(is_list_change);
        assert_eq!(names(&client.tools()), ["slow_sleep"]);
    }
}

#[test]
fn subscriptions_are_limited() {
    let site = Site::new("");
    let mut client = Mcp::stdio(site.command().arg("mcp"), GENERATIONS[0]);
    (0..1025).for_each(|_| client.listen());
    let refusal = client.wait_for(|message| message["error"].is_object());
    assert_eq!(refusal["id"], 1025);
    assert_has(&refusal.to_string(), "1024 subscriptions");
}
