//! Requests that a call leaves with the host, to be sent if it is stopped.

use serde_json::{Value, json};

use super::finder;
use crate::harness::{Site, wait_until};
use crate::install::support::{has, run};
use crate::network::origin::Origin;

fn stalling() -> Origin {
    Origin::plain(
        |request, peer| if request.path() == "/wait" { peer.stay_silent() } else { peer.reply(200, "", "") },
    )
}

fn site(origin: &Origin, labels: &str, lines: &str) -> Site {
    let tools = r#"config = { tools = '[{"name": "a"}]' }"#;
    finder(&format!("{tools}\nhttp = [{{ origin = '{}'{labels} }}]\n{lines}", origin.url))
}

fn leaving(origin: &Origin, wait: &str) -> Value {
    json!({"leave": [origin.at("/first"), origin.at("/second")], "wait": origin.at(wait)})
}

const SENT: [&str; 3] = ["GET /wait", "POST /first", "POST /second"];

#[test]
fn they_are_sent_in_order_when_the_client_leaves_and_not_when_the_call_returns() {
    let origin = stalling();
    let site = site(&origin, ", safe_to_send = true", "");
    let mut server = site.serve();
    server.call("f_a", leaving(&origin, "/quick")).expect("ok");
    let client = server.begin_call("f_a", leaving(&origin, "/wait"));
    wait_until("the call waits", || origin.requests().len() == 2);
    drop(client);
    wait_until("both are sent", || origin.requests().len() == 4);
    server.terminate();
    server.wait_for_exit();
    assert_eq!(origin.lines()[1..], SENT);
    let last = origin.last();
    assert_eq!((&last.body[..], last.header("toolcell-if-stopped").len()), (&b"xxxx"[..], 0));
}

#[test]
fn they_are_sent_after_a_timeout_before_the_command_exits_and_the_receipt_has_them() {
    let origin = stalling();
    let site = site(&origin, "", "limits = { timeout = '2s' }");
    has(&run(&site, &format!("call f_a {} --json", leaving(&origin, "/wait")), 1), &["timeout", "/second"]);
    assert_eq!(origin.lines(), SENT);
}

#[test]
fn they_are_dropped_if_a_flow_rule_would_hold_them_or_the_grant_is_gone() {
    for (labels, is_revoked) in [("", false), (", safe_to_send = true", true)] {
        let origin = stalling();
        let site = site(&origin, labels, "");
        let mut server = site.serve();
        // Its result is untrusted.
        server.call("f_a", json!({})).expect("ok");
        let client = server.begin_call("f_a", leaving(&origin, "/wait"));
        wait_until("the call waits", || origin.requests().len() == 1);
        if is_revoked {
            site.paste("http = []");
        } else {
            client.shutdown(std::net::Shutdown::Both).unwrap();
        }
        origin.wait_until_all_are_closed();
        server.terminate();
        server.wait_for_exit();
        assert_eq!(origin.lines(), SENT[..1]);
    }
}

#[test]
fn they_need_a_grant_and_are_few_and_small() {
    let (origin, other) = (stalling(), stalling());
    let site = site(&origin, "", "");
    let server = site.serve();
    server.call("f_a", json!({"leave": vec![&origin.url; 4], "bytes": 64 << 10})).expect("ok");
    for (input, why) in [
        (json!({"leave": [other.url]}), "the origin is not granted"),
        (json!({"leave": vec![&origin.url; 5]}), "a call can leave four requests"),
        (json!({"leave": [origin.url], "bytes": (64 << 10) + 1}), "at most 64 KiB"),
    ] {
        has(&server.call("f_a", input).expect("denied").receipt().to_string(), &[why]);
    }
    assert_eq!(origin.connections() + other.connections(), 0);
}
