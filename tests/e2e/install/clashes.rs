//! A tool whose name another plugin has.

use serde_json::json;

use super::support::*;
use crate::doors::support::claiming;

const CLASH: &str = "a tool `apply_patch`, as plugin `apply_patch` does";

#[test]
fn neither_add_nor_update_takes_away_another_plugins_tool() {
    let site = site_with(&with_tool("patch"));
    site.write("toolcell.toml", "[plugins.apply_patch]\nsource = 'builtin:apply_patch'\n");
    has(&refused(&site, "add p.wasm --name apply --grant none", 1, CLASH), &["another --name"]);

    site.write("p.wasm", with_tool("other"));
    run(&site, "add p.wasm --name apply --grant none", 0);
    site.write("p.wasm", claiming(&json!([{"name": "other"}, {"name": "patch"}])));
    refused(&site, "update apply --accept-more-access", 1, CLASH);
    site.paste("tools = ['other']");
    run(&site, "update --yes", 0);
    has(&run(&site, "tools", 0), &["apply_patch", "apply_other"]);
}

#[test]
fn two_updates_in_one_run_cannot_claim_the_same_name() {
    let site = installed(&with_tool("first"));
    site.write("q.wasm", with_tool("first"));
    run(&site, "add q.wasm --name p_q --grant none", 0);
    site.write("p.wasm", with_tool("q_t"));
    site.write("q.wasm", with_tool("t"));
    has(&run(&site, "update --yes", 1), &["Updated `p`", "`p_q` would have a tool `p_q_t`"]);
    has(&site.read("toolcell.lock"), &[&digest(&with_tool("first"))]);
}
