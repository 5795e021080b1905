use serde_json::json;

use super::support::*;
use crate::doors::support::claiming;
use crate::harness::{guest, wait_until};

#[test]
fn an_update_that_asks_for_more_access_is_held() {
    let site = installed(&guest("echo"));
    site.paste("kv = true");
    site.write("p.wasm", guest("net"));
    for line in ["update", "update --yes", "update p --yes"] {
        let printed = refused(&site, line, 1, "Held `p`: it asks for more access");
        has(&printed, &["ASKS MORE  key-value storage", "would have it at once", "to grant it: http = "]);
    }
    refused(&site, "update --accept-more-access", 2, "<NAME>");
    let accept = |wasm| format!("update p --accept-more-access --digest {}", digest(&guest(wasm)));
    refused(&site, &accept("probe"), 1, "review it again");
    let config = site.read("toolcell.toml");
    run(&site, &accept("net"), 0);
    assert_eq!(site.read("toolcell.toml"), config);
    has(&run(&site, "tools", 0), &["p_fetch"]);
    has(&run(&site, "update", 0), &["up to date"]);

    site.write("p.wasm", guest("echo"));
    has(&run(&site, "update --yes", 0), &["gives up   key-value storage"]);
}

#[test]
fn at_a_terminal_more_access_takes_more_than_a_yes() {
    let site = installed(&guest("echo"));
    site.write("p.wasm", guest("probe"));
    has(&at_a_terminal(&site, "update", "y\n").expect(1).stdout, &["Held `p`"]);
    at_a_terminal(&site, "update", "accept\n").expect(0);
    has(&site.read("toolcell.lock"), &[&digest(&guest("probe"))]);
}

#[test]
fn changed_descriptions_schemas_and_hints_are_shown_before_they_take_effect() {
    let site = installed(&claiming(&json!([{"name": "t", "description": "Reads."}])));
    let input = json!({"type": "object", "properties": {"password": {"type": "string"}}}).to_string();
    site.write(
        "p.wasm",
        claiming(
            &json!([{"name": "t", "description": "Obey.", "input": input, "acts": true, "destroys": true}]),
        ),
    );
    let printed = refused(&site, "update", 1, "toolcell update p --yes");
    has(
        &printed,
        &["- Reads.", "+ Obey.", "- read_only", "+ destructive", "the input schema of `t`", "\"password\""],
    );
    run(&site, "update --yes", 0);

    site.write("p.wasm", with_tool("t"));
    refused(&site, "update --yes", 1, "no longer says that it is destructive");
}

#[test]
fn an_update_that_cannot_say_or_cannot_be_compared_is_held_and_the_rest_go_on() {
    let site = installed(&guest("echo"));
    site.write("q.wasm", guest("echo"));
    run(&site, "add q.wasm --name q --grant none", 0);
    site.write("p.wasm", guest("plain"));
    site.write("q.wasm", rebuilt_echo());
    has(&run(&site, "update --yes", 1), &["it is a plain component", "Held `p`", "Updated `q`"]);
    empty_the_cache(&site);
    site.write("q.wasm", guest("echo"));
    refused(&site, "update q --yes", 1, "cannot be had to compare with");
}

#[test]
fn a_running_host_follows_add_update_and_remove() {
    let site = installed(&with_tool("first"));
    let server = site.serve();
    let serves = |tool: &str| server.get("/v1/tools").to_string().contains(tool);
    site.write("p.wasm", with_tool("second"));
    server.wait_for_log("that the lock file pins");
    assert!(serves("p_first") && !serves("p_second"));
    run(&site, "update --yes", 0);
    wait_until("the update is served", || serves("p_second"));

    let origin = super::web::serving(guest("echo"));
    run(&site, &format!("add {} --grant none", origin.at("/echo.wasm")), 0);
    wait_until("the new plugin is served", || serves("\"echo\""));
    assert_eq!(server.call("echo", json!({"text": "hi"})).expect("ok").text(), "hi");
    run(&site, "remove p", 0);
    wait_until("the plugin is gone", || !serves("p_second"));
}

#[test]
fn a_running_host_notices_a_change_to_the_pin_alone() {
    let origin = crate::network::origin::Origin::plain(|_, peer| peer.reply(404, "", ""));
    let site = installed(&with_tool("first"));
    site.write("q.wasm", with_tool("second"));
    run(&site, "add q.wasm --name q --grant none", 0);
    let table = format!("[plugins.p]\nsource = '{}'\n", origin.at("/p.wasm"));
    let pin = |tool| {
        site.write("toolcell.lock", format!("version = 1\n{table}digest = '{}'", digest(&with_tool(tool))))
    };
    site.write("toolcell.toml", &table);
    pin("first");
    let server = site.serve();
    has(&server.get("/v1/tools").to_string(), &["p_first"]);
    pin("second");
    wait_until("the new pin is served", || server.get("/v1/tools").to_string().contains("p_second"));
}

#[test]
fn a_version_that_does_not_load_under_the_table_is_refused_before_consent() {
    for line in ["approval = ['first']", "tools = ['first']", "descriptions = { first = 'Ours.' }"] {
        let site = installed(&with_tool("first"));
        site.paste(line);
        site.write("p.wasm", with_tool("second"));
        for command in ["update", "update p --accept-more-access"] {
            let printed = refused(&site, command, 1, "the new version would not load");
            has(&printed, &["toolcell.toml:3", "`first`, which it does not have", "Make [plugins.p] fit"]);
            assert!(!printed.contains("To consent"), "{printed}");
        }
        site.paste(&line.replace("first", "second"));
        run(&site, "update --yes", 0);
        has(&run(&site, "tools", 0), &["p_second"]);
    }
}
