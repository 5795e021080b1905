//! Users and conversations in the audit: its filters, and the story of one conversation.

use serde_json::{Value, json};

use super::door::{Door, Who, admin, stage};
use super::{MEMORY, NO_WAITING, READ_AND_SEND, read_note, write_note};
use crate::doors::support::{ECHO, assert_has};
use crate::gateway::Api;
use crate::harness::{Server, Site, wait_until};
use crate::network::origin::Origin;
use crate::operating::{approve, records, waiting};

const DATETIME: &str = "[plugins.datetime]\nsource = 'builtin:datetime'\n";

/// Stops the host, so that every record is whole, and gives the story.
fn story(site: &Site, mut server: Server, conversation: &str) -> String {
    server.terminate();
    server.wait_for_exit();
    site.run(&["audit", "--conversation", conversation]).expect(0).stdout
}

/// Ignores how the words are spaced.
#[track_caller]
fn assert_in_order(story: &str, parts: &[&str]) {
    let words = story.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut rest = &*words;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place in:\n{story}")).1;
    }
}

#[test]
fn the_story_tells_what_each_call_did_where_the_marks_rose_and_who_decided() {
    let stage = stage(&format!("{DATETIME}{ECHO}approval = ['echo']\n{READ_AND_SEND}"));
    let (site, sink) = (&stage.site, Origin::plain(|_, peer| peer.reply(200, "", "taken")));
    site.write("data/secret", "the plans");
    let (server, who) = (site.serve(), Who::user("user-1").within("c-1"));
    let call = |tool, input| Door::Tool.call(site, &server, who, tool, &input);
    let decided = |tool, input, decision| {
        std::thread::scope(|threads| {
            threads.spawn(|| call(tool, input));
            let id = waiting(site, 1)[0]["id"].as_str().unwrap().to_owned();
            site.run(&["approvals", decision, &id]).expect(0);
            format!("(approval {id})")
        })
    };
    call("datetime", json!({}));
    call("files_view", json!({"path": "/data/secret"}));
    Door::Tool.call(site, &server, who.within("c-2"), "files_view", &json!({"path": "/data/elsewhere"}));
    call("files_create", json!({"path": "/data/copy", "file_text": "x"}));
    let refused = decided("net_fetch", json!({"url": sink.at("/first")}), "refuse");
    let approved = decided("net_fetch", json!({"url": sink.at("/second")}), "approve");
    let whole = decided("echo", json!({"text": "hi"}), "approve");
    let story = story(site, server, "c-1");
    assert_in_order(
        &story,
        &[
            "Conversation c-1 of caller one, user user-1",
            "datetime ok",
            "files_view ok",
            "read dirs /data/secret",
            "raised untrusted, private",
            "files_create ok",
            "wrote dirs /data/copy",
            "net_fetch denied",
            &format!("held http GET {}", sink.at("/first")),
            "because the conversation has read untrusted text",
            &format!("a person refused it {refused} to allow it, in [plugins.net]: http = ["),
            "net_fetch ok",
            &format!("request GET {}: 200", sink.at("/second")),
            &format!("a person approved it {approved}"),
            "echo ok",
            &format!("a person approved the call {whole}"),
            "Calls: 6. Marks: untrusted, private.",
        ],
    );
    assert_eq!([story.matches("raised").count(), story.matches("/first").count()], [1, 1], "{story}");
    assert!(!story.contains("elsewhere"));
    let marks: Vec<_> =
        records(site, &["--conversation", "c-1"]).iter().map(|it| it["marks"].clone()).collect();
    assert_eq!(marks[..2], [json!([]), json!(["untrusted", "private"])]);
}

#[test]
fn the_story_is_whole_and_in_the_order_in_which_calls_began() {
    let stage = stage(&format!("{ECHO}{MEMORY}"));
    let (site, server) = (&stage.site, stage.site.serve());
    let mut ids = Vec::new();
    // A call of `echo` is stored a moment after it ends, and one of `memory` before it runs.
    for _ in 0..110 {
        for (tool, input) in [("echo", json!({"text": "hi"})), ("memory", read_note())] {
            let answered = Door::Tool.call(site, &server, Who::NOBODY.within("c-1"), tool, &input);
            ids.push(answered.json()["receipt"]["call_id"].as_str().unwrap().to_owned());
        }
    }
    let story = story(site, server, "c-1");
    let told: Vec<_> = story.lines().filter_map(|line| line.split_once("  call_")).collect();
    assert!(told.is_sorted_by_key(|(title, _)| title.split(' ').next()), "{story}");
    assert!(told.len() == ids.len() && ids.iter().all(|id| story.contains(id)));
    assert_in_order(&story, &["echo ok", "raised untrusted ", "memory", "raised private"]);
    assert_eq!(records(site, &["--conversation", "c-1"]).len(), ids.len());
}

#[test]
fn the_story_keeps_callers_apart_names_a_mark_that_no_call_raised_and_shows_hostile_text_as_text() {
    let stage = stage(&format!("{NO_WAITING}{DATETIME}{MEMORY}{READ_AND_SEND}"));
    let (site, sink) = (&stage.site, Origin::plain(|_, peer| peer.reply(200, "", "taken")));
    let server = site.serve();
    let hostile = Who::user("user-1\nCalls: 0.\u{1b}[2J").of("two").within("c-1");
    let note = json!({"command": "create", "path": "/memories/a\u{202e}b", "file_text": "x"});
    Door::ModelBody(Api::Chat).call(site, &server, hostile, "memory", &note);

    let keyed =
        |who| Door::Tool.prepare(&server, who, "memory", &write_note("x")).with("idempotency-key", "k");
    keyed(Who::NOBODY.within("c-1")).send(&server);
    let own = keyed(Who::NOBODY).send(&server).conversation().to_owned();
    Door::Tool.call(site, &server, Who::NOBODY, "net_fetch", &json!({"url": sink.url}));
    approve(site, &waiting(site, 1)[0]);

    let story = story(site, server, "c-1");
    assert_in_order(
        &story,
        &["of caller one", "Calls: 1.", r#"of caller two, user "user-1\nCalls: 0.\u001b[2J""#],
    );
    let listed = site.run(&["audit"]).expect(0).stdout;
    assert_eq!(listed.lines().count(), 3);
    assert_has(&listed, r#"conversation=c-1  user="user-1\nCalls: 0.\u001b[2J""#);
    for shown in [story, listed] {
        assert!(shown.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')), "{shown}");
    }
    assert_in_order(
        &site.run(&["audit", "--conversation", &own]).expect(0).stdout,
        &["The mark untrusted rose:", "replayed", "net_fetch approval_required", "nobody decided"],
    );
    let unknown = site.run(&["audit", "--conversation", "c-9"]).expect(0);
    assert_eq!((&*unknown.stdout, &*unknown.stderr), ("", "No call matches.\n"));
}

#[test]
fn the_audit_and_the_admin_route_filter_by_user_and_conversation() {
    let stage = stage(MEMORY);
    let (site, server) = (&stage.site, stage.site.serve());
    let (first, second) = (Who::user("user-1"), Who::user("user-1' OR 1=1 --\u{202e}"));
    for who in [first.within("c-1"), second.within("c-1"), first.within("c-2"), first.of("two"), Who::NOBODY]
    {
        Door::Tool.call(site, &server, who, "memory", &read_note());
    }
    wait_until("the calls are recorded", || records(site, &["--outcome", "started"]).is_empty());
    let ids = |calls: &[Value]| calls.iter().map(|call| call["id"].as_i64().unwrap()).collect::<Vec<_>>();
    for (filters, expected) in [
        (&[("user", "user-1")][..], &[1, 3, 4][..]),
        (&[("user", second.user.unwrap())], &[2]),
        (&[("user", "user-1"), ("caller", "two")], &[4]),
        (&[("conversation", "c-1")], &[1, 2]),
        (&[("conversation", "c-1"), ("user", "user-1")], &[1]),
        (&[("user", "user-%")], &[]),
    ] {
        let flags: Vec<_> = filters.iter().map(|(name, value)| format!("--{name}={value}")).collect();
        assert_eq!(ids(&records(site, &flags.iter().map(String::as_str).collect::<Vec<_>>())), expected);
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(filters).finish();
        let mut listed = ids(admin(&server, &format!("calls?{query}")).json()["calls"].as_array().unwrap());
        listed.reverse();
        assert_eq!(listed, expected, "{query}");
    }
    for shown in [admin(&server, "calls/2").json(), admin(&server, "calls").json()["calls"][3].take()] {
        let fields = json!([shown["user"], shown["conversation"], shown["marks"]]);
        assert_eq!(fields, json!([r"user-1' OR 1=1 --\u{202E}", "c-1", ["untrusted", "private"]]));
    }
    for query in ["user=", "user=%00", "conversation=%0A"] {
        assert_eq!(admin(&server, &format!("calls?{query}")).has("cannot be used").status, 400);
    }
}
