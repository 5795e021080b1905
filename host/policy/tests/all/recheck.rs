//! A past refusal, decided again under today's config.

use toolcell_policy::{Access, Limit, Limits, PastRefusal, Quota, Recheck, Refusal, Rule};

use crate::support::{Site, get, request, with_plugin};

/// `refuse` makes the refusal under the lines `then`. Each of `cases` is today's lines and the outcome.
#[track_caller]
fn assert_rechecks(then: &str, refuse: impl Fn(&Access) -> Refusal, cases: &[(&str, &str)]) {
    let site = Site::with_dirs(&["a", "b"]);
    let config = |lines| site.parse(&with_plugin(lines)).unwrap();
    let Refusal { target, reason, fix, .. } =
        refuse(&Access::as_granted(config(then).plugins.remove(0).grants));
    let past = PastRefusal { target: &target, reason: &reason, fix: &fix.unwrap() };
    assert_eq!(past.recheck(None, config("").flow) == Recheck::NoFix, !past.fix.starts_with("strict"));
    for (lines, expected) in cases {
        let today = config(lines);
        let found = match past.recheck(today.plugins.first(), today.flow) {
            Recheck::Allowed => "allowed".to_owned(),
            Recheck::NoFix => "no fix".to_owned(),
            Recheck::Fix { line, replaces, .. } => {
                line.replace('"', "'") + if replaces.is_some() { "" } else { " (new)" }
            }
        };
        assert_eq!(found, *expected, "under {lines}");
    }
}

#[test]
fn a_request_gets_a_line_with_todays_grants_and_none_of_the_old() {
    let refuse = |access: &Access| access.check_http(&get("https://a.test/x")).unwrap_err();
    let cases = [
        ("", "http = ['https://a.test'] (new)"),
        ("http = ['https://new.test']", "http = ['https://new.test', 'https://a.test']"),
        ("http = ['*']", "allowed"),
    ];
    assert_rechecks("http = ['https://revoked.test']", refuse, &cases);
    let cases = [
        (
            "http = ['https://a.test']",
            "http = ['https://a.test', { origin = 'https://a.test', private = true }]",
        ),
        ("http = [{ origin = 'https://a.test', private = true }]", "allowed"),
    ];
    assert_rechecks("http = ['*']", |access| access.refuse_address(&get("https://a.test/x")), &cases);
}

#[test]
fn a_path_that_was_cut_short_gets_no_line_that_names_it() {
    let long = get(&format!("https://a.test/{}", "a".repeat(400)));
    let narrow = "http = [{ origin = 'https://a.test', paths = ['/b'] }]";
    let cases = [(narrow, "no fix"), ("", "http = ['https://a.test'] (new)")];
    assert_rechecks(narrow, |access| access.check_http(&long).unwrap_err(), &cases);
}

#[test]
fn a_hold_stands_until_its_origin_is_named_or_the_rule_is_off() {
    let hold = |rule: Rule, method| {
        move |access: &Access| rule.refuse_request(access, &request(method, "https://a.test/x"))
    };
    let cases = [
        ("http = ['*', 'https://b.test']", "http = ['*', 'https://b.test', 'https://a.test']"),
        ("http = ['*', 'https://a.test']", "allowed"),
        ("http = ['*']\n[flow]\nmode = 'off'", "allowed"),
    ];
    assert_rechecks("http = ['*']", hold(Rule::OpenGrant, "GET"), &cases);
    let safe = "http = [{ origin = 'https://a.test', safe_to_send = true }]";
    assert_rechecks(
        "http = ['*']",
        hold(Rule::Effect, "POST"),
        &[("http = ['https://a.test']", safe), (safe, "allowed")],
    );
    let cases = [("[flow]\nstrict = true", "strict = false"), ("", "allowed")];
    assert_rechecks("http = ['*']", hold(Rule::Strict, "POST"), &cases);
}

#[test]
fn directories_storage_calls_and_limits_are_raised_from_what_they_are_now() {
    let [read, write] = ["read", "write"]
        .map(|access| format!("dirs = [{{ host = 'b', guest = '/d', access = '{access}' }}]"));
    let then = "dirs = [{ host = 'a', guest = '/d' }]";
    let cases =
        [(&*read, &*write), (&write, "allowed"), ("dirs = [{ host = 'a', guest = '/other' }]", "no fix")];
    assert_rechecks(then, |access| access.refuse_write(&access.dirs()[0], "/d/file"), &cases);
    let (enough, roomy) =
        (Quota { bytes: Some(1 << 20), files: None }, write.replace(" }", ", quota = '1MiB' }"));
    let grow = |access: &Access| access.refuse_growth(&access.dirs()[0], "/d/file", enough);
    assert_rechecks(
        &write,
        grow,
        &[(&write.replace(" }", ", quota = '1KiB' }"), &roomy), (&roomy, "allowed")],
    );

    assert_rechecks(
        "",
        |access| access.storage().unwrap_err(),
        &[("", "kv = true (new)"), ("kv = true", "allowed")],
    );
    let cases = [
        ("kv = { shared = true }", "kv = { quota = '64MiB', shared = true }"),
        ("kv = { quota = '1GiB' }", "allowed"),
    ];
    assert_rechecks("kv = true", |access| access.refuse_kv_growth(20 << 20), &cases);
    let cases = [("calls = ['new']", "calls = ['new', 'wanted']"), ("calls = ['*']", "allowed")];
    assert_rechecks("calls = ['old']", |access| access.refuse_call("wanted"), &cases);
    let over = |_: &Access| {
        Access::refuse_over_limit(&get("https://a.test"), &Limits::default(), Limit::HttpRequests)
    };
    let cases = [
        ("limits = { fuel = 7 }", "limits = { fuel = 7, http_requests = 1000 }"),
        ("limits = { http_requests = 1000 }", "allowed"),
    ];
    assert_rechecks("", over, &cases);
}
