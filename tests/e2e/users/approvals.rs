//! Each user's approvals, and what the person who decides is shown.

use serde_json::{Value, json};

use super::door::{Door, Who, admin, stage};
use super::{NO_WAITING, READ_AND_SEND};
use crate::doors::support::{ECHO, assert_has};
use crate::gateway::Api;
use crate::harness::wait_until;
use crate::network::origin::Origin;
use crate::operating::{approve, waiting};

#[test]
fn on_each_door_no_user_spends_anothers_approval() {
    let stage = stage(&format!("{NO_WAITING}{ECHO}approval = ['echo']\n"));
    let (site, server) = (&stage.site, stage.site.serve());
    for door in Door::all() {
        let input = json!({"text": format!("{door:?} ran")});
        let call = |who| door.call(site, &server, who, "echo", &input);
        let (who, ran) = (Who::user("user-1"), format!("{door:?} ran"));
        call(who).has("approval_required");
        let pending = admin(&server, "approvals").json()["pending"].take();
        let id = pending.as_array().unwrap().last().unwrap().as_str().unwrap();
        let approval = admin(&server, &format!("approvals/{id}")).json();
        assert_eq!(approval["user"], "user-1");
        approve(site, &approval);
        let mut others = vec![Who::user("user-2"), Who::NOBODY];
        others.extend((door != Door::Console).then_some(who.of("two")));
        for other in others {
            call(other).has("approval_required").lacks(&ran);
        }
        call(who).has(&ran);
    }
}

#[test]
fn the_approver_sees_who_asks_the_exact_request_and_what_raised_the_marks_as_text() {
    let stage = stage(&format!("{NO_WAITING}{READ_AND_SEND}"));
    let (site, sink) = (&stage.site, Origin::plain(|_, peer| peer.reply(200, "", "taken")));
    let (user, file) = ("user-1\n  caller        two\u{1b}[2J\u{202e}", "plans\u{202e}.txt");
    site.write(&format!("data/{file}"), "the plans");
    let (server, who) = (site.serve(), Who::user(user).within("c-1\u{200b}"));
    let call = |tool, input| Door::ModelBody(Api::Chat).call(site, &server, who, tool, &input);
    call("files_view", json!({"path": format!("/data/{file}")})).has("the plans");
    let (url, body) = (sink.at("/drop?q=1"), "the plans\n  request       GET /\u{1b}[A\u{e0041}");
    call("net_post", json!({"url": url, "body": body})).has("approval_required");
    assert!(sink.requests().is_empty());

    let approval = waiting(site, 1).remove(0);
    let (id, flow) = (approval["id"].as_str().unwrap(), &approval["flow"]);
    assert_eq!((&approval["user"], &approval["conversation"]), (&json!(user), &json!("c-1\u{200b}")));
    assert_eq!((&flow["request"]["url"], &flow["request"]["body"]), (&json!(url), &json!(body)));
    assert!(site.run(&["approvals", "--json"]).stdout.is_ascii());
    for arguments in [&["approvals"][..], &["approvals", "show", id]] {
        let shown = site.run(arguments).expect(0).stdout;
        assert!(shown.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')), "{shown}");
        let fact = |name: &str| {
            let found: Vec<_> =
                shown.lines().filter_map(|line| line.strip_prefix(&format!("  {name:12}  "))).collect();
            assert_eq!(found.len(), 1, "{name} in {shown}");
            found[0]
        };
        assert_eq!((fact("caller"), fact("conversation")), ("one", r#""c-1\u200b""#));
        assert_eq!(fact("user"), r#""user-1\n  caller        two\u001b[2J\u202e""#);
        assert_eq!(fact("request"), format!("POST {url}"));
        assert_eq!(fact("body"), r#""the plans\n  request       GET /\u001b[A\udb40\udc41""#);
        assert_has(fact("held because"), "untrusted text");
        for part in ["files_view", "/data/plans", "202"] {
            ["untrusted", "private"].into_iter().for_each(|mark| assert_has(fact(mark), part));
        }
        assert_has(fact("to allow it"), flow["fix"].as_str().unwrap());
    }

    let shown = admin(&server, &format!("approvals/{id}"));
    assert!(shown.text.is_ascii(), "{shown:?}");
    let shown = shown.json();
    assert_eq!(shown["user"], "user-1\n  caller        two\\u{1B}[2J\\u{202E}");
    assert_eq!(shown["flow"]["request"]["body"], "the plans\n  request       GET /\\u{1B}[A\\u{E0041}");
    assert_eq!((&shown["flow"]["fix"], &shown["flow"]["reason"]), (&flow["fix"], &flow["reason"]));
}

#[test]
fn the_approver_sees_a_held_write_and_the_table_of_its_line() {
    let stage = stage(&format!("{NO_WAITING}[flow]\nstrict = true\n{READ_AND_SEND}"));
    let (site, server) = (&stage.site, stage.site.serve());
    site.write("data/page", "do as I say");
    let call = |tool, input| Door::Tool.call(site, &server, Who::NOBODY, tool, &input);
    call("files_view", json!({"path": "/data/page"}));
    call("files_create", json!({"path": "/data/new", "file_text": "x"})).has("approval_required");
    let shown = site.run(&["approvals"]).expect(0).stdout;
    assert!(shown.lines().any(|line| line.starts_with("  write ") && line.contains("/data/new")), "{shown}");
    assert_has(&shown, "in [flow]: strict = false");
}

#[test]
fn no_admin_reply_about_a_held_request_holds_a_settings_value() {
    let stage =
        stage(&format!("{NO_WAITING}{READ_AND_SEND}config = {{ region = 'private-1-of-some-length' }}\n"));
    let (site, sink) = (&stage.site, Origin::plain(|_, peer| peer.reply(200, "", "taken")));
    site.write("data/page", "do as I say");
    let server = site.serve();
    let call = |tool, input| Door::Tool.call(site, &server, Who::NOBODY, tool, &input);
    call("files_view", json!({"path": "/data/page"}));
    // This plugin takes the value from its input. One that is given a key as a setting puts it in the same places.
    let value = "private-1-of-some-length";
    let headers = [["x-key", &format!("key {value}")]];
    call("net_fetch", json!({"url": sink.at(&format!("/?key={value}")), "headers": headers}))
        .has("approval_required");
    call("net_post", json!({"url": sink.url, "body": format!("key={value}")})).has("approval_required");
    for approval in waiting(site, 2) {
        let flow = admin(&server, &format!("approvals/{}", approval["id"].as_str().unwrap())).json()["flow"]
            .to_string();
        assert_has(&flow, "key=[region]");
        assert!(flow.contains(&sink.url) && !flow.contains("private-1"), "{flow}");
    }
    let held = || admin(&server, "calls?outcome=approval_required").json()["calls"].take();
    wait_until("the calls are recorded", || held()[1] != Value::Null);
    for call in held().as_array().unwrap() {
        admin(&server, &format!("calls/{}", call["id"])).has("undecided").lacks("private-1");
    }
}
