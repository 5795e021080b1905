//! Cases that run under the flow rules.

use super::{case, check, run};
use crate::gateway::assert_has;

const POST: &str = "input = { url = 'http://127.0.0.1:PORT/', body = 'user-1' }";
const POSTED: &str = "http = [{ method = 'POST', url = 'http://127.0.0.1:PORT/' }]";
const GET: &str = "input.url = 'http://127.0.0.1:PORT/a?b=1'\nmarks = ['untrusted', 'private']";
const GOT: &str = "http = [{ url = 'http://127.0.0.1:PORT/a' }]";
const HELD: &str = "expect = { error = 'denied', held = 'http' }";

#[test]
fn a_hold_fails_at_once_and_no_case_inherits_anothers_marks() {
    check(
        "net",
        &[
            ("post", &format!("{POST}\nmarks = 'untrusted'\n{HELD}"), &[]),
            ("post", &format!("{POST}\n{POSTED}"), &[]),
            ("post", &format!("{POST}\nmarks = 'private'\n{POSTED}"), &[]),
            (
                "post",
                &format!("{POST}\nmarks = 'untrusted'"),
                &["held: a flow rule held POST", "`expect.held`"],
            ),
            (
                "post",
                &format!("{POST}\n{POSTED}\n{HELD}"),
                &["held: expected a hold of http, and there was none"],
            ),
            (
                "post",
                &format!(
                    "{POST}\nmarks = 'untrusted'\nexpect = {{ error = 'denied', held = 'http', refused = 'http' }}"
                ),
                &["expected a refusal of http"],
            ),
        ],
    );
}

#[test]
fn a_case_can_show_each_release() {
    let origin = "'http://127.0.0.1:PORT'";
    let link = "http://127.0.0.1:PORT/a?b=1";
    let wrote = "user_message = 'Tell user-1, at http://127.0.0.1:PORT/'";
    let to =
        format!("{POST}\nmarks = ['untrusted', 'private']\nnamed = {origin}\nrecipients.post = ['body']");
    let set = "input = { key = 'k', value = 'v' }\nmarks = 'untrusted'";
    check(
        "net",
        &[
            ("fetch", &format!("{GET}\n{HELD}"), &[]),
            ("fetch", &format!("{GET}\nuser_message = 'Read {link} for me'\n{GOT}"), &[]),
            ("fetch", &format!("{GET}\nnamed = {origin}\n{GOT}"), &[]),
            ("post", &format!("{POST}\nmarks = 'untrusted'\nsafe_to_send = {origin}\n{POSTED}"), &[]),
            ("post", &format!("{to}\n{wrote}\n{POSTED}"), &[]),
            ("post", &format!("{to}\n{}\n{HELD}", wrote.replace("user-1", "user-2")), &[]),
            (
                "post",
                &format!("{to}\nrecipients.allow = ['user-?']\n{}\n{POSTED}", wrote.replace("user-1", "all")),
                &[],
            ),
            ("post", &format!("{to}\n{wrote}\nstrict = true\n{HELD}"), &[]),
            (
                "set",
                &format!("{set}\nstrict = true\nexpect = {{ error = 'denied', held = 'kv', kv.k = false }}"),
                &[],
            ),
            ("set", &format!("{set}\nexpect.kv.k = 'v'"), &[]),
        ],
    );
    let fetch = "input.authority = '127.0.0.1:PORT'\nmarks = ['untrusted', 'private']";
    check("plain_reach", &[("fetch", &format!("{fetch}\nnamed = 'http://127.0.0.1:*'\n{HELD}"), &[])]);
}

#[test]
fn a_case_can_expect_the_marks_that_its_call_raises() {
    check(
        "net",
        &[
            ("get", "input.key = 'k'\nexpect.raises = ['private', 'untrusted']", &[]),
            ("get", "input.key = 'k'\npublic = 'kv'\nmarks = 'private'\nexpect.raises = 'untrusted'", &[]),
            (
                "get",
                "input.key = 'k'\nexpect.raises = []",
                &[r#"raises: expected [], and the call raised ["untrusted","private"]"#],
            ),
        ],
    );
}

#[test]
fn a_mistake_in_a_flow_key_names_its_cause() {
    check(
        "net",
        &[
            (
                "keys",
                "safe_to_send = 'https://example.com'",
                &["setup: in `safe_to_send`, `https://example.com` is not granted"],
            ),
            ("keys", "trusted = 'kv'", &["`kv` cannot be `trusted`"]),
            ("keys", "recipients.pots = ['body']", &["`recipients` has `pots`, which is no tool"]),
            ("post", &format!("{POST}\nrecipients.post = ['to']"), &["no field of `post`"]),
        ],
    );
    let site = super::folder("net");
    for (keys, why) in [
        ("marks = ['untrustd']", "the nearest is `untrusted`"),
        ("strict = 'true'", "true or false, without quotes"),
        ("expect.held = 'models'", "valid here: http, dirs, kv"),
    ] {
        assert_has(&run(&site, &case("keys", keys), &[]).expect(2).stderr, &["cases.toml:4", why]);
    }
}
