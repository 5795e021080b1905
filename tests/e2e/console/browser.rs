//! Real Chromium on the console. The steps are in `tests/clients/typescript/console`.

use serde_json::json;

use super::{ADMIN, AGENT, KEY, TOKEN, link};
use crate::doors::support::claiming;
use crate::gateway::Stage;
use crate::harness::{Site, interpreter, keep_clear_of_midnight, succeed};

const FILES: &str = "[plugins.files]\nsource = 'builtin:files'\n\
    dirs = [{ host = 'data', guest = '/data', access = 'write' }]\napproval = ['create', 'replace']\n";
const PATCH: &str = "[plugins.apply_patch]\nsource = 'builtin:apply_patch'\n\
    dirs = [{ host = 'data', guest = '/data', access = 'write' }]\n";
/// This table goes last in a config, so that a test can add a line to it.
const NET: &str = "[plugins.net]\nsource = '${GUESTS}/net.wasm'\nkv = true\nenv = { SPARE = 'unused' }\n";

fn browse(site: &Site, file: &str, tests: usize) {
    let (server, mut node) = (site.serve(), interpreter("typescript"));
    node.envs([("CONSOLE_LINK", &*link(site, &server)), ("CALLER_KEY", KEY), ("TOKEN", TOKEN)]);
    node.env("CONFIG", site.path("toolcell.toml")).env("HOST_PID", server.pid().to_string());
    node.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", site.path("data"));
    node.env("TOOLCELL", env!("CARGO_BIN_EXE_toolcell"));
    let printed = succeed(node.args(["--test", "--test-reporter=tap", &format!("console/{file}.test.ts")]));
    assert!(printed.contains(&format!("# pass {tests}\n")), "{printed}");
}

fn markup(place: &str) -> String {
    format!("<img src=x onerror=alert(1)><b>{place}</b>")
}

/// A site with the tools `raw_say`, `raw_erase`, `raw_form` and `raw_marked`.
fn site(lines: &str) -> Site {
    let form = json!({
        "type": "object",
        "required": ["title"],
        "properties": {
            "title": {"type": "string"},
            "serial": {"type": ["integer", "null"]},
            "size": {"anyOf": [{"$ref": "#/$defs/size"}, {"type": "null"}]},
            "urgent": {"type": "boolean"},
            "tags": {"type": "array", "items": {"type": "string"}},
            "place": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
            "extra": {},
        },
        "$defs": {"size": {"enum": ["small", "large"]}},
    });
    let property = json!({"description": markup("help"), "enum": [markup("choice")]});
    let inner = json!({"type": "object", "properties": {markup("property"): property}});
    let marked = json!({"type": "object", "properties": {"inner": inner}});
    let mut wasm = claiming(&json!([
        {"name": "say"},
        {"name": "erase", "description": "Erases for good.", "acts": true, "destroys": true},
        {"name": "form", "input": form.to_string()},
        {"name": "marked", "description": markup("description"), "input": marked.to_string()},
    ]));
    let (reason, hostile) = (b"To meet other calls.", b"<b>why</b><img src=>");
    let start = wasm.windows(reason.len()).position(|window| window == reason).unwrap();
    wasm[start..start + reason.len()].copy_from_slice(hostile);
    let site = Site::new(&format!("{AGENT}{lines}\n[plugins.raw]\nsource = 'raw.wasm'\n{NET}"));
    site.write("raw.wasm", wasm);
    site
}

#[test]
fn every_view_of_the_console_works() {
    browse(&site("[plugins.absent]\nsource = 'absent.wasm'"), "views", 7);
}

#[test]
fn the_console_asks_for_a_configured_token() {
    browse(&Site::new(&format!("{ADMIN}{AGENT}")), "sign-in", 3);
}

#[test]
fn the_queue_shows_the_exact_input_and_no_card_moves_under_the_pointer() {
    browse(&site(""), "approvals", 2);
}

#[test]
fn hostile_text_stays_text_in_the_console() {
    let site = site("[audit]\ninput = true\n[plugins.broken]\nsource = 'broken.wasm'");
    site.write("broken.wasm", claiming(&json!([{"name": markup("problem")}])));
    browse(&site, "hostile", 4);
}

#[test]
fn the_console_shows_users_conversations_and_a_held_request_as_text() {
    browse(&Site::new(&format!("{AGENT}{NET}http = ['http://127.0.0.1:*']\n")), "flow", 2);
}

#[test]
fn a_conversation_pauses_for_approval_and_goes_on_after_a_click_in_the_browser() {
    let stage = Stage::bare(&format!("{AGENT}{NET}tools = ['set', 'keys']\napproval = ['set']\n"));
    browse(&stage.site, "conversation", 3);
}

#[test]
fn the_console_finds_a_callers_calls_in_an_earlier_minute_and_why_they_failed() {
    browse(&site("[callers.former]\nkey = 'the-key-of-the-former'\ntools = ['*']"), "search", 5);
}

#[test]
fn the_console_tells_a_conversation_in_order() {
    let others = "[plugins.code]\nsource = 'builtin:code'\n\
        [plugins.web_fetch]\nsource = 'builtin:web_fetch'\n\
        http = [{ origin = 'http://127.0.0.1:*', public = true }]";
    let site = site(&format!("{FILES}{others}"));
    site.write("data/plans.md", "The plans.");
    browse(&site, "story", 5);
}

#[test]
fn an_approval_card_is_readable_and_says_whether_anybody_waits() {
    browse(&site(&format!("{FILES}{PATCH}")), "review", 6);
}

#[test]
fn trying_a_tool_loses_nothing_and_calls_no_other_tool() {
    let shape = |kind: &str, size: &str| {
        let properties = json!({"kind": {"const": kind}, size: {"type": "number"}});
        json!({"type": "object", "required": ["kind"], "properties": properties})
    };
    let shapes =
        json!({"type": "array", "items": {"oneOf": [shape("circle", "radius"), shape("square", "side")]}});
    let input = json!({"type": "object", "properties": {"shapes": shapes}});
    let site = site(&format!("{PATCH}approval = []\n[plugins.draw]\nsource = 'draw.wasm'"));
    site.write("draw.wasm", claiming(&json!([{"name": "shapes", "input": input.to_string()}])));
    browse(&site, "try", 6);
}

#[test]
fn the_console_follows_todays_config() {
    let others = "[plugins.files]\nsource = 'builtin:files'\n\
        dirs = [{ host = 'data', guest = '/one' }, { host = 'more', guest = '/two', public = true }]\n\
        [plugins.web_fetch]\nsource = 'builtin:web_fetch'\n\
        http = [{ origin = 'http://wiki.test', private = true }]\n";
    let site = Site::new(&format!("{AGENT}{others}{NET}"));
    site.write("more/empty", "");
    browse(&site, "config", 3);
}

#[test]
fn the_console_shows_a_bridged_servers_state_and_its_held_change() {
    browse(&Site::new(AGENT).with_bridges(), "bridges", 1);
}

#[test]
fn the_console_shows_spending_against_budgets() {
    keep_clear_of_midnight();
    let stage = Stage::bare(&format!("{AGENT}budget = '10_000/month'\nuser_budget = '2_000/month'\n"));
    browse(&stage.site, "spending", 1);
}
