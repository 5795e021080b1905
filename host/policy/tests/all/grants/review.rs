//! Needs set against grants.

use toolcell_policy::Capability::{Config, Env, KeyValue, Secret, Unknown};
use toolcell_policy::Standing::{Granted, Missing, Narrowed};

use crate::support::*;

const SECRET: &str = "secrets = [{ origin = 'https://a.test', header = 'x', value = 'Bearer ${TOKEN}' }]";

#[test]
fn each_need_has_its_standing_and_a_line_that_meets_it() {
    let site = Site::with_dirs(&["data", "DIRECTORY"]);
    let data = dirs_line(&[("data", "read")]);
    for (lines, need, standing) in [
        (data.as_str(), directory(None, false), Granted),
        (&data, directory(Some("/0"), true), Narrowed),
        (&data, directory(Some("/other"), true), Missing),
        ("", directory(None, false), Missing),
        ("http = ['https://*.test']", http("https://a.test"), Granted),
        ("http = ['https://a.test']", http("*"), Narrowed),
        ("http = [{ origin = '*', methods = ['GET'] }]", http("https://a.test"), Narrowed),
        ("http = ['*']", http("http://127.0.0.1:9000"), Narrowed),
        ("http = ['*']", http("http://localhost"), Narrowed),
        ("http = ['http://a.test']", http("https://a.test"), Missing),
        ("env = { A = '${TOKEN}' }", Env("A".into()), Granted),
        ("env = { A = '${TOKEN}' }", Env("B".into()), Missing),
        ("config = { a = '' }", Config("\"${b}\n".into()), Missing),
        (SECRET, Secret(rule("https://*.test")), Granted),
        (SECRET, Secret(rule("https://b.test")), Missing),
        ("kv = true", KeyValue, Granted),
        ("", KeyValue, Missing),
    ] {
        let review = |lines: &str| {
            let origins = if lines.starts_with("secrets") { "http = ['*']" } else { "" };
            site.access(&format!("{origins}\n{lines}"), [need.clone()]).review().needs.remove(0)
        };
        let before = review(lines);
        assert_eq!((before.standing, before.reason.as_str()), (standing, "to work"), "{lines} {need:?}");
        let is_narrowed_wildcard = lines == "http = ['https://a.test']";
        assert_eq!(before.fix.is_none(), standing == Granted || is_narrowed_wildcard, "{lines} {need:?}");
        if let Some(fix) = before.fix {
            assert_eq!(review(&fix).standing, Granted, "{fix}");
        }
    }
}

#[test]
fn a_need_that_no_line_can_meet_has_no_fix() {
    for need in [
        Unknown("gpu".into()),
        Env("A B".into()),
        directory(Some("../x"), false),
        Secret(rule("http://a.test")),
    ] {
        let review = access("", [need]).review().needs.remove(0);
        assert_eq!((review.standing, review.fix), (Missing, None), "{}", review.asks);
    }
}

#[test]
fn a_line_that_hides_a_literal_secret_cannot_be_pasted_over_it() {
    let lines = format!("http = ['*']\n{}", SECRET.replace("${TOKEN}", TOKEN));
    let fix = access(&lines, [Secret(rule("https://b.test"))]).review().needs.remove(0).fix.unwrap();
    assert_refused(parse(&with_plugin(&format!("http = ['*']\n{fix}"))), "not valid TOML");
}

#[test]
fn grants_that_are_not_asked_for_are_listed() {
    let site = Site::with_dirs(&["a", "b"]);
    let dirs = dirs_line(&[("a", "write"), ("b", "read")]);
    let lines = format!(
        "{dirs}\nenv.A = ''\nconfig.b = ''\nhttp = ['https://a.test', 'https://b.test']\n{SECRET}\nkv = true"
    );
    let expected = [
        "write access to /0",
        "the directory /1",
        "the variable A",
        "the setting b",
        "requests to https://a.test",
        "the secret for https://a.test",
        "key-value storage",
    ];
    assert_eq!(
        site.access(&lines, [directory(Some("/0"), false), http("https://b.test")]).review().unused,
        expected
    );
    let all =
        [directory(None, true), Env("A".into()), Config("b".into()), http("*"), Secret(rule("*")), KeyValue];
    assert_eq!(site.access(&lines, all).review().unused, [""; 0]);
}
