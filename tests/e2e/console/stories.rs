//! What the console is told of conversations, callers and the config as it is now.

use serde_json::{Value, json};

use super::{ADMIN, AGENT, KEY, TOKEN, read, with_token};
use crate::bridges::servers::call_with;
use crate::doors::support::{ECHO, assert_has, assert_refused};
use crate::gateway::vendor::items;
use crate::gateway::{Api, Client, Stage};
use crate::harness::{Server, Site, keep_clear_of_midnight, wait_until};
use crate::network::origin::Origin;
use crate::operating::{amend, records, waiting};

const NET: &str = "[plugins.net]\nsource = '${GUESTS}/net.wasm'\n";

fn each(list: &Value, key: &str) -> Value {
    items(list).iter().map(|item| item[key].clone()).collect()
}

fn wait_for_records(site: &Site, count: usize) {
    wait_until("all are recorded", || {
        records(site, &[]).iter().filter(|it| it["receipt"].is_object()).count() == count
    });
}

#[test]
fn calls_are_found_by_time_error_and_id_and_paged_both_ways() {
    let site = Site::new(&format!("{ADMIN}{ECHO}{NET}"));
    let server = site.serve();
    let failed = server.call("net_count", json!({"key": "k"})).expect("denied");
    wait_for_records(&site, 1);
    (0..110).for_each(|_| drop(server.call("echo", json!({"text": "hello"})).expect("ok")));
    wait_for_records(&site, 111);
    let ids = |query: &str| each(&read(&server, &format!("/admin/calls?{query}"))["calls"], "id");
    let (id, second) = (failed.receipt()["call_id"].as_str().unwrap(), read(&server, "/admin/calls/2"));
    for query in
        ["errors=true".into(), format!("call_id={id}"), format!("until={}", second["time"].as_str().unwrap())]
    {
        assert_eq!(ids(&query), json!([1]), "{query}");
    }
    assert_eq!(ids(&format!("errors=true&since={}", second["time"].as_str().unwrap())), json!([]));
    assert_eq!(read(&server, &format!("/admin/calls/{id}"))["id"], 1);

    let newest = read(&server, "/admin/calls");
    let middle = read(&server, &format!("/admin/calls?before={}", newest["next"]));
    assert_eq!(
        [&newest["previous"], &middle["previous"], &middle["next"]],
        [&Value::Null, &json!(61), &json!(12)]
    );
    assert_eq!(read(&server, "/admin/calls?after=61"), newest);
    for (query, cause) in [("since=today", "such as 2026"), ("before=1&after=1", "not both")] {
        assert_refused(&with_token(&server, TOKEN, "GET", &format!("/admin/calls?{query}"), ""), 400, cause);
    }
}

#[test]
fn a_conversation_is_told_with_its_nested_calls_its_marks_and_its_hold_and_apart_from_another_callers() {
    let origin = Origin::plain(|_, peer| peer.reply(200, "", "a page"));
    let code = "[plugins.code]\nsource = 'builtin:code'\n";
    let site =
        Site::new(&format!("flow.mode = 'refuse'\n{ADMIN}{AGENT}{ECHO}{code}{NET}http = ['{}']", origin.url));
    site.warm_code();
    let server = site.serve();
    let headers = [("x-api-key", KEY), ("toolcell-user", "user-1"), ("toolcell-conversation", "one")];
    let program = json!({"code": format!("await net_fetch(url='{}')", origin.url)});
    call_with(&server, &headers, "code", program).expect("ok");
    call_with(&server, &headers, "net_post", json!({"url": origin.url, "body": "a"})).expect("denied");
    let as_operator = [("authorization", &*format!("Bearer {TOKEN}")), headers[2]];
    server.request("POST", "/admin/tools/echo", &as_operator, br#"{"text": "a"}"#).ok();
    wait_for_records(&site, 4);

    let listed = read(&server, "/admin/conversations")["conversations"].take();
    assert_eq!([each(&listed, "caller"), each(&listed, "calls")], [json!(["", "agent"]), json!([1, 3])]);
    assert_eq!(
        [&listed[1]["holds"], &listed[1]["errors"], &listed[1]["user"]],
        [&json!(1), &json!(1), &json!("user-1")]
    );
    assert_eq!(read(&server, "/admin/conversations?user=user-1")["conversations"], json!([listed[1]]));
    let story = read(&server, &format!("/admin/conversations/{}", listed[1]["key"]));
    let calls = &story["calls"];
    assert_eq!(each(calls, "tool"), json!(["code", "net_fetch", "net_post"]));
    assert_eq!(calls[1]["parent_id"], calls[0]["call_id"]);
    assert_eq!(each(&story["rises"], "mark"), json!(["untrusted", "private"]));
    assert_eq!(story["rises"][1]["at"], calls[1]["call_id"]);
    assert_has(calls[2]["receipt"]["holds"][0]["fix"].as_str().unwrap(), "safe_to_send = true");
}

fn refusal(server: &Server) -> Value {
    let mut call = read(server, "/admin/calls/1");
    let refusal = call["receipt"]["refusals"][0].take();
    json!(["fix", "fix_table", "fix_replaces", "is_allowed_now"].map(|key| &refusal[key]))
}

#[test]
fn an_old_receipts_line_is_made_from_todays_config() {
    let site = Site::new(&format!("{ADMIN}{NET}http = ['http://127.0.0.1:1']"));
    let server = site.serve();
    let refused = server.call("net_fetch", json!({"url": "http://127.0.0.1:9"})).expect("denied");
    wait_for_records(&site, 1);
    amend(&site, &server, "127.0.0.1:1'", "127.0.0.1:2'");
    let line = r#"http = ["http://127.0.0.1:2", "http://127.0.0.1:9"]"#;
    assert_eq!(refusal(&server), json!([line, "plugins.net", "http", false]));
    let conversation = records(&site, &[])[0]["conversation"].take();
    assert_has(
        &site.run(&["audit", "--conversation", conversation.as_str().unwrap()]).expect(0).stdout,
        line,
    );
    assert_eq!(records(&site, &[])[0]["receipt"]["refusals"], refused.receipt()["refusals"]);
    amend(&site, &server, "127.0.0.1:2'", "127.0.0.1:9'");
    assert_eq!(refusal(&server), json!([null, null, null, true]));
}

#[test]
fn an_approval_says_whether_its_call_still_waits() {
    let site = Site::new(&format!("{ADMIN}{ECHO}approval = ['*']"));
    let server = site.serve();
    let client = server.begin_call("echo", json!({"text": "a"}));
    let id = waiting(&site, 1)[0]["id"].take();
    let is_awaited =
        || read(&server, &format!("/admin/approvals/{}", id.as_str().unwrap()))["is_awaited"] == true;
    wait_until("the call waits", is_awaited);
    // Longer than one sign of life lasts.
    std::thread::sleep(std::time::Duration::from_secs(5));
    wait_until("the call still waits", || read(&server, "/admin/approvals")["awaited"] == json!([id]));
    drop(client);
    wait_until("nobody waits", || !is_awaited());
    assert_eq!(read(&server, "/admin/approvals"), json!({"pending": [id], "awaited": []}));
}

#[test]
fn callers_come_with_their_spending_and_one_that_was_removed_stays_listed() {
    keep_clear_of_midnight();
    let gone = "[callers.gone]\nkey = 'the-key-of-another'\ntools = ['*']\n";
    let stage =
        Stage::bare(&format!("{ADMIN}{ECHO}{gone}{AGENT}budget = '1000/month'\nuser_budget = '500/week'"));
    let server = stage.site.serve();
    for (user, tokens) in [("user-1", 97), ("user-2", 197)] {
        let client = Client::new(&server, Api::Chat, false).with_header("x-api-key", KEY);
        client.with_header("toolcell-user", user).say(json!([{"tokens": tokens, "text": "Hello."}]));
    }
    call_with(&server, &[("x-api-key", "the-key-of-another")], "echo", json!({"text": "a"})).expect("ok");
    wait_for_records(&stage.site, 1);
    amend(&stage.site, &server, gone, "");
    let callers = read(&server, "/admin/callers")["callers"].take();
    assert_eq!(
        [each(&callers, "name"), each(&callers, "is_configured")],
        [json!(["", "agent", "gone"]), json!([true, true, false])]
    );
    let agent = &callers[1];
    assert_eq!([&agent["budget"]["spent"], &agent["budget"]["period"]], [&json!(300), &json!("month")]);
    assert_eq!(agent["today"], json!({"input": 294, "output": 6}));
    assert_eq!(agent["users"], json!([{"user": "user-2", "spent": 200}, {"user": "user-1", "spent": 100}]));
}

#[test]
fn plugins_show_what_tells_grants_apart_the_engine_to_grant_and_what_needs_a_restart() {
    let search = "[plugins.web_search]\nsource = 'builtin:web_search'\n\
                  config = { engines = 'searxng', searxng_url = 'http://127.0.0.1:8888' }\n";
    let dirs = "dirs = [{ host = 'data', guest = '/a' }, { host = 'more', guest = '/b', trusted = true }]";
    let http = "http = [{ origin = 'https://wiki.example.com', private = true }]";
    let site = Site::new(&format!("queue = 5\n{ADMIN}{search}{NET}{dirs}\n{http}"));
    site.write("more/file", "");
    let server = site.serve();
    amend(&site, &server, "queue = 5", "queue = 6");
    let listed = read(&server, "/admin/plugins");
    assert_eq!(listed["needs_restart"], json!(["queue"]));
    let granted = [
        r#"read /a (host = "data")"#,
        r#"read /b (host = "more", trusted = true)"#,
        "requests to https://wiki.example.com (private = true)",
    ];
    assert_eq!(listed["plugins"][1]["granted"], json!(granted));
    assert!(
        items(&each(&listed["plugins"][0]["needs"], "fix"))
            .contains(&json!(r#"http = ["http://127.0.0.1:8888"]"#)),
        "{listed}"
    );
}
