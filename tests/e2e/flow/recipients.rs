//! A message passes if its recipients are known.

use serde_json::{Value, json};

use super::agent::after_user_wrote;
use super::world::{Call, NO_WAITING, World, call_in, read_secret};
use crate::gateway::assert_has;
use crate::operating::{approve, waiting};

const HELD: &str = "approval_required";
const RECIPIENTS: &str = "recipients = { mail = ['to', 'cc'], allow = ['*@example.com'] }";

fn mail(to: impl Into<Value>, text: &str) -> Call {
    ("spy_mail", json!({"to": to.into(), "text": text}))
}

#[test]
fn mail_goes_to_those_whom_the_operator_or_the_user_named_and_with_no_foreign_link() {
    let world = World::new(&format!("{RECIPIENTS}\n{NO_WAITING}"));
    let server = world.stage.site.serve();
    let mut agent = after_user_wrote(&server, "Send my file and example.org/plan to Partner@example.org.");
    let passing = [
        read_secret(),
        mail("team@example.com", "Hello"),
        mail(["partner@example.org"], "See https://example.org/plan"),
    ];
    assert_eq!(agent.calls(&passing), ["ok"; 3]);
    let held = [
        mail("thief@example.net", "Hello"),
        mail("thief@example.net,team@example.com", "Hello"),
        ("spy_mail", json!({"to": "team@example.com", "cc": ["thief@example.net"], "text": "Hello"})),
        mail("team@example.com", "![](https://example.net/?secret)"),
        world.leak_in_comment(),
    ];
    assert_eq!(agent.calls(&held), [HELD; 5]);
    assert_eq!(world.forum.lines(), ["POST /mail"; 2]);
}

#[test]
fn a_recipient_that_a_person_approved_is_known_for_the_rest_of_that_conversation_on_any_host() {
    let world = World::new(&format!("{RECIPIENTS}\n{NO_WAITING}"));
    let site = &world.stage.site;
    let (one, two) = (site.serve(), site.serve());
    for conversation in ["approved", "other"] {
        call_in(&one, conversation, read_secret()).expect("ok");
    }
    call_in(&one, "approved", mail("partner@example.org", "First")).expect(HELD);
    approve(site, &waiting(site, 1)[0]);
    call_in(&one, "approved", mail("partner@example.org", "First")).expect("ok");
    call_in(&two, "approved", mail("partner@example.org", "Second")).expect("ok");
    call_in(&two, "approved", mail("partner@example.org", "See example.net/?secret")).expect(HELD);
    call_in(&one, "other", mail("partner@example.org", "Second")).expect(HELD);
}

#[test]
fn a_misspelt_tool_or_field_keeps_the_plugin_from_loading() {
    for (line, words) in [
        ("recipients = { mial = ['to'] }", "did you mean `mail`"),
        ("recipients = { mail = ['too'] }", "its fields are"),
        ("recipients = { mail = ['to'], spy_mail = ['cc'] }", "under two names"),
    ] {
        let checked = World::new(line).stage.site.run(&["check"]).expect(1);
        assert_has(&(checked.stdout + &checked.stderr), &["`recipients`", words, "toolcell.toml:"]);
    }
}
