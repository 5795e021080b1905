//! Secrets, flow rules and approvals apply to a server's tools as to any plugin's.

use serde_json::json;

use crate::bridges::servers::{NO_WAITING, Service, add, assert_is_not_written, call_with, site, table};
use crate::gateway::assert_has;
use crate::gateway::vendor::items;
use crate::operating::{approve, waiting};

const TOKEN: &str = "the-token-of-the-notes-server";

#[test]
fn a_token_reaches_the_server_and_never_the_guest() {
    let (site, service) = (site("").env("NOTES_TOKEN", TOKEN), Service::python_mcp(&["--token", TOKEN]));
    assert_has(
        &add(&site, &service.source, "notes", &[]).expect(1).stderr,
        &["status 401", "--secret VARIABLE"],
    );
    assert_eq!(site.read("toolcell.toml"), "");

    let added = service.add_to(&site, "notes", &["--secret", "NOTES_TOKEN"]);
    assert!(!added.stdout.contains(TOKEN) && !added.stderr.contains(TOKEN));
    let secret =
        json!({"origin": service.origin, "header": "authorization", "value": "Bearer ${NOTES_TOKEN}"});
    assert_eq!(table(&site, "notes")["secrets"], json!([secret]));
    let server = site.serve();
    let echoed = server.call("notes_token", json!({})).expect("ok");
    assert_has(&echoed.text(), &["****"]);
    assert!(!echoed.0.to_string().contains(TOKEN), "{echoed:?}");
    assert_is_not_written(&site, &server, TOKEN);
}

#[test]
fn a_result_is_untrusted_and_a_read_only_hint_does_not_lift_the_hold() {
    let (site, service) = (site(NO_WAITING), Service::python_mcp(&[]));
    let added = add(&site, &service.source, "notes", &[]).expect(0);
    assert_has(&added.stdout, &["echo (read_only", "--safe-to-send"]);
    let server = site.serve();
    let echo = |conversation| {
        call_with(&server, &[("toolcell-conversation", conversation)], "notes_echo", json!({"text": "a"}))
    };
    assert!(items(&echo("one").expect("ok").receipt()["marks"]).contains(&json!("untrusted")));
    echo("one").expect("approval_required");
    assert_eq!(items(&service.seen()["calls"]).len(), 1);

    let approval = waiting(&site, 1).remove(0);
    let flow = &approval["flow"];
    assert_eq!([&flow["request"]["method"], &flow["marks"]["untrusted"]["tool"]], ["POST", "notes_echo"]);
    approve(&site, &approval);
    echo("one").expect("ok");
    echo("two").expect("ok");
}

#[test]
fn opening_a_session_does_not_get_the_first_call_held() {
    let (site, service) = (site(NO_WAITING), Service::typescript_mcp(&[]));
    add(&site, &service.source, "notes", &[]).expect(0);
    let server = site.serve();
    server.call("notes_echo", json!({"text": "a"})).expect("ok");
    server.call("notes_echo", json!({"text": "a"})).expect("approval_required");
}

#[test]
fn a_tool_without_annotations_waits_for_a_person() {
    let (site, service) = (site(""), Service::typescript_mcp(&[]));
    assert_has(&service.add_to(&site, "notes", &[]).stdout, &["erase (destructive)"]);
    let server = site.serve();
    std::thread::scope(|threads| {
        let call = threads.spawn(|| server.call("notes_erase", json!({})));
        let approval = waiting(&site, 1).remove(0);
        assert_eq!((&approval["tool"], &service.seen()["calls"]), (&json!("notes_erase"), &json!([])));
        approve(&site, &approval);
        assert_has(&call.join().unwrap().expect("ok").text(), &["Erased."]);
    });
}
