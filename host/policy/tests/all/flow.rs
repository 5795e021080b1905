//! The flow rules, and the settings and texts that they read.

use serde_json::{Value, json};
use toolcell_policy::{
    Access, Capability, Link, Marks, Recipients, Rule, Sending, User, UserWords, has_plain_headers,
};

use crate::support::*;

fn route_of(lines: &str, url: &str) -> toolcell_policy::Route {
    let access = access(lines, [http("*"), Capability::Secret(rule("*"))]);
    access.route(&get(url), access.check_http(&get(url)).unwrap())
}

#[test]
fn a_response_is_private_if_its_origin_has_a_secret_or_may_be_inside() {
    let secret = "secrets = [{ origin = 'https://a.example', header = 'x-key', value = '${TOKEN}' }]";
    for (lines, url, marks) in [
        ("http = ['*']", "https://a.example/", Marks::UNTRUSTED),
        ("http = ['https://93.184.215.14']", "https://93.184.215.14/", Marks::UNTRUSTED),
        ("http = ['*', { origin = 'https://a.example', trusted = true }]", "https://a.example/", Marks::NONE),
        (
            "http = ['*', { origin = 'https://a.example', trusted = true }]",
            "https://b.example/",
            Marks::UNTRUSTED,
        ),
        (
            "http = ['*', { origin = 'https://a.example', paths = ['/docs'], trusted = true }]",
            "https://a.example/",
            Marks::UNTRUSTED,
        ),
        (&format!("http = ['*']\n{secret}"), "https://a.example/", Marks::BOTH),
        (&format!("http = ['*']\n{secret}"), "https://b.example/", Marks::UNTRUSTED),
        (
            &format!("http = [{{ origin = 'https://a.example', public = true }}]\n{secret}"),
            "https://a.example/",
            Marks::UNTRUSTED,
        ),
        ("http = ['http://localhost']", "http://localhost/", Marks::BOTH),
        ("http = ['http://10.0.0.1']", "http://10.0.0.1/", Marks::BOTH),
        (
            "http = [{ origin = 'https://wiki.internal', private = true }]",
            "https://wiki.internal/",
            Marks::BOTH,
        ),
    ] {
        assert_eq!(route_of(lines, url).marks, marks, "{lines} {url}");
    }
}

#[test]
fn a_request_is_open_unless_a_grant_with_no_wildcard_allows_all_of_it() {
    for (grants, is_open) in [
        ("'*'", true),
        ("'https://*.example'", true),
        ("'https://a.example:*'", true),
        ("'https://a.example'", false),
        ("'*', { origin = 'https://a.example', paths = ['/*'] }", false),
        ("'*', { origin = 'https://a.example', paths = ['/other'] }", true),
    ] {
        assert_eq!(
            route_of(&format!("http = [{grants}]"), "https://a.example/x").is_open,
            is_open,
            "{grants}"
        );
    }
}

#[test]
fn each_exception_lifts_its_own_rule_and_no_other() {
    use Rule::{Effect, OpenGrant, Relayed, Strict};
    let (untrusted, both) = (Marks::UNTRUSTED, Marks::BOTH);
    for (facts, marks, by_default, if_strict) in [
        ("POST open", Marks::PRIVATE, None, None),
        ("GET open", untrusted, None, Some(Strict)),
        ("GET open known", both, None, None),
        ("GET open", both, Some(OpenGrant), Some(OpenGrant)),
        ("HEAD open known", both, Some(OpenGrant), Some(OpenGrant)),
        ("POST open known safe builtin approved recipients", both, Some(OpenGrant), Some(OpenGrant)),
        ("POST open builtin approved", untrusted, Some(Effect), Some(Strict)),
        ("POST open safe", untrusted, None, Some(Strict)),
        ("GET", both, None, None),
        ("DELETE known", untrusted, Some(Effect), Some(Strict)),
        ("POST safe", both, None, Some(Strict)),
        ("POST recipients", both, None, Some(Strict)),
        ("POST builtin", both, None, None),
        ("POST approved", both, None, None),
        ("POST builtin relayed", untrusted, None, Some(Strict)),
        ("POST builtin relayed", both, Some(Relayed), Some(Relayed)),
        ("POST builtin relayed known", both, None, None),
        ("POST builtin relayed safe", both, None, None),
    ] {
        let (target, has) =
            (request(facts.split(' ').next().unwrap(), "https://a.example/"), |fact| facts.contains(fact));
        let sending = Sending {
            target: &target,
            route: toolcell_policy::Route {
                is_open: has("open"),
                is_safe_to_send: has("safe"),
                marks: Marks::NONE,
            },
            is_read_only_builtin: has("builtin"),
            is_relayed: has("relayed"),
            is_call_approved: has("approved"),
            is_known_link: has("known"),
            has_known_recipients: has("recipients"),
        };
        let held = |lines| parse(lines).unwrap().flow.hold_request(marks, &sending);
        assert_eq!(
            [held(""), held("flow.strict = true"), held("flow.mode = 'OFF'")],
            [by_default, if_strict, None],
            "{facts}"
        );
    }
}

#[test]
fn the_line_that_releases_a_request_grants_nothing_new_and_keeps_what_is_written() {
    let lines = "http = [{ origin = '*', methods = ['POST'] }, { origin = 'https://b.example:${PORT}', public = true }]";
    let (access, target) = (access(lines, [http("*")]), request("POST", "https://a.example/x"));
    let fix = Rule::OpenGrant.refuse_request(&access, &target).fix.unwrap();
    assert!(fix.contains("${PORT}\", public = true"), "{fix}");
    let fixed = crate::support::access(&fix, [http("*")]);
    let route = fixed.route(&target, fixed.check_http(&target).unwrap());
    assert!(
        !route.is_open && route.is_safe_to_send && fixed.check_http(&get("https://a.example/x")).is_err()
    );
}

#[test]
fn a_link_is_the_users_only_in_a_spelling_that_is_sent_alike() {
    let words = UserWords::new([
        "See (HTTPS://A.example.com/Caf%c3%a9?q=1#top), www.example.org.",
        "report.txt, me@example.net",
    ]);
    let has = |url| words.has_link(&Link::of(&get(url)));
    assert!(
        ["https://a.example.com/Café?q=1", "https://www.example.org", "http://www.example.org/"]
            .into_iter()
            .all(has)
    );
    for other in [
        "http://a.example.com/Café?q=1",
        "https://a.example.com/café?q=1",
        "https://a.example.com/Café?q=%31",
        "https://a.example.com:8443/Café?q=1",
        "https://www.example.org/?",
        "https://example.org",
        "https://report.txt",
        "https://example.net",
    ] {
        assert!(!has(other), "{other}");
    }
}

#[test]
fn only_a_few_fixed_headers_are_plain() {
    let is_plain = |pairs: &[(&str, &str)]| {
        has_plain_headers(
            &pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect(),
        )
    };
    assert!(is_plain(&[]) && is_plain(&[("Accept", "*/*"), ("content-length", "0")]));
    for carrier in
        [&[("accept", "secret")][..], &[("x", "")], &[("content-length", "7")], &[("accept", "*/*"); 2]]
    {
        assert!(!is_plain(carrier), "{carrier:?}");
    }
}

fn check_mail(input: Value) -> Recipients {
    let rule = plugin("recipients = { send = ['to', 'cc'], allow = ['*@Example.com', 'general'] }")
        .recipients
        .remove(0);
    rule.check(
        &input,
        &UserWords::new(["Tell first.last@example.org. Ask @Helper about example.org/plan, or +15550100."]),
    )
}

#[test]
fn a_recipient_is_known_only_as_one_whole_address_or_word() {
    let known = json!([
        "A@EXAMPLE.COM; b@example.com",
        "Team <team@example.com>",
        "First.Last@example.org",
        "helper",
        "+15550100",
        ""
    ]);
    assert_eq!(check_mail(json!({"to": known, "cc": null})), Recipients::default());
    for to in [
        json!("last@example.org"),
        json!("first.last@example.or"),
        json!("first.last@example"),
        json!("example.org>"),
        json!("help"),
        json!("a@example.com.example.net"),
        json!("a@example.net,b@example.com"),
        json!("a@example.net b@example.com"),
        json!("a%example.net@example.com"),
        json!("\"a@example.net\"@example.com"),
        json!("a@example.net <b@example.com>"),
        json!("b@example.com\r\nBcc: a@example.net"),
        json!([{"email": "a@example.net"}]),
        json!({"a@example.net": "general"}),
        json!(5550100),
    ] {
        assert!(!check_mail(json!({"to": "general", "cc": to})).unknown.is_empty(), "{to}");
    }
    assert!(check_mail(json!({"to": vec!["general"; 101]})).is_suspect);
}

#[test]
fn any_link_that_the_user_did_not_write_makes_a_message_suspect() {
    let is_suspect = |text: &str| check_mail(json!({"to": "general", "parts": [{"text": text}]})).is_suspect;
    for text in [
        "See https://example.org/plan.",
        "report.txt, e.g. at 10.30 // for a@example.net",
        "It&#39;s no link&#8230;",
    ] {
        assert!(!is_suspect(text), "{text}");
    }
    for text in [
        "https://example.org/plan?secret",
        "https://example.org/plan#secret",
        "https://secret@example.org/plan",
        "secret.example.net",
        "192.0.2.1/secret",
        "ftp://example.org/plan",
        "<img src=\"http:/example.net/secret\">",
        "<img src='&#104;ttp&#x3a;&#47;example&#46;net'>",
        &"1.1:".repeat(100_000),
        &"word ".repeat(300_000),
        "![](//example.net/secret)",
        "<img src='https&#58;//example&#46;net/secret'>",
    ] {
        assert!(is_suspect(text), "{text}");
    }
}

#[test]
fn a_place_that_a_plugin_can_write_to_cannot_be_trusted() {
    let site = Site::with_dirs(&["data/inner", "other"]);
    let two = |first: &str, second: &str| {
        let table = |name, dir| {
            format!("[plugins.{name}]\nsource = 'builtin:files'\ndirs = [{{ guest = '/d', {dir} }}]\n")
        };
        site.parse(&(table("a", first) + &table("b", second)))
    };
    let trusted = "host = 'data', trusted = true";
    assert_refused(two(&format!("{trusted}, access = 'write'"), "host = 'other'"), "cannot be `trusted`");
    for writable in ["data", "data/inner"] {
        assert_refused(
            two(trusted, &format!("host = '{writable}', access = 'write'")),
            "cannot be `trusted`",
        );
    }
    assert!(two(trusted, "host = 'other', access = 'write'").is_ok());
    assert_refused(parse(&with_plugin("kv = { trusted = true }")), "cannot be trusted");
}

#[test]
fn a_setting_that_would_not_do_what_it_seems_to_is_refused() {
    let site = Site::with_dirs(&["data"]);
    assert_refused(
        site.parse(&with_plugin("dirs = [{ host = 'data', guest = '/d', safe_to_send = true }]")),
        "unknown key",
    );
    assert_refused(parse("[flow]\nmode = 'off'\nstrict = true"), "has no effect");
    assert_refused(parse(&with_plugin("recipients = { allow = ['*'] }")), "names no tool");
    for pattern in ["", "example.com", "@example.com", "*example.com", "*.example.com"] {
        let lines = format!("recipients = {{ send = ['to'], allow = ['{pattern}'] }}");
        assert_refused(parse(&with_plugin(&lines)), "for a whole domain");
    }
    assert_refused(parse(&with_plugin("public = true")), "goes on one grant");
    assert_refused(
        site.parse(&with_plugin("dirs = [{ host = 'data', guest = '/{user}' }]")),
        "goes in `host`",
    );
}

#[test]
fn no_grant_shows_one_user_the_folder_of_another() {
    let site = Site::with_dirs(&["data/users/someone"]);
    let beside =
        |host| site.parse(&with_plugin(&dirs_line(&[("data/users/{user}", "read"), (host, "read")])));
    for host in ["data", "data/users", "data/users/someone", "data/{user}", "data/users/x-{user}"] {
        assert_refused(beside(host), "the folders of others");
    }
    for host in ["data/{user}/notes", "data/{USER}", "{user}/{user}"] {
        assert_refused(beside(host), "`{user}` goes once");
    }
    assert!(beside("data/users/{user}").is_ok() && beside("data/later/x-{user}").is_ok());
    assert_refused(beside("absent/later/{user}"), "cannot open");
}

#[test]
fn each_user_of_each_caller_has_one_folder_directly_under_the_grant() {
    let site = Site::with_dirs(&["data"]);
    let access: Access = site.access(&dirs_line(&[("data/{user}", "write")]), [directory(None, true)]);
    assert!(access.dirs().is_empty() && access.can_write());
    let long = ["x".repeat(1023) + "a", "x".repeat(1023) + "b", "é".repeat(512)];
    let names =
        ["a", "A", "%41", ".", "..", "../a", "a/b", "a@b", "a~", ".toolcell-commit", "é", "e\u{301}", "\n"];
    let mut seen = std::collections::HashSet::new();
    for caller in ["", "b", "B", &"C".repeat(64)] {
        for name in names.into_iter().chain(long.iter().map(String::as_str)) {
            let folder = access.for_user(caller, &User::parse(name).unwrap()).dirs()[0].host.clone();
            let file_name = folder.file_name().unwrap().to_str().unwrap();
            assert_eq!(folder.parent().unwrap(), site.root.join("data"));
            assert!(
                file_name.is_ascii() && file_name.len() <= 195 && !file_name.starts_with('.'),
                "{file_name}"
            );
            assert!(
                access.user_dirs()[0].is_folder_of_caller(caller, file_name)
                    && seen.insert(file_name.to_lowercase())
            );
        }
    }
}

#[test]
fn taking_a_label_away_counts_as_taking_a_grant_away() {
    let grants = |lines| plugin(lines).grants;
    for (more, less) in [
        ("http = [{ origin = '*', safe_to_send = true }]", "http = ['*']"),
        ("kv = { public = true }", "kv = true"),
    ] {
        assert!(grants(more).covers(&grants(less)) && !grants(less).covers(&grants(more)), "{more}");
    }
    assert!(!grants("kv = true").covers(&grants("kv = { shared = true }")));
}

#[test]
fn a_url_that_another_service_sends_must_be_spelt_as_the_host_would() {
    for written in ["https://example.com/a?b", "example.com/a?b", "HTTPS://EXAMPLE.com:443/x/../a?b#dropped"]
    {
        assert_eq!(Link::parse_exact(written), Link::parse("https://example.com/a?b"), "{written}");
    }
    for carrier in ["https://example.com/%61?b", "https://example.com/%c3%A9", "https://example.com./a?b"] {
        assert_eq!(Link::parse_exact(carrier), None, "{carrier}");
    }
}

/// Each of these would take hours if its cost were quadratic.
#[test]
fn text_that_is_built_to_be_slow_is_read_in_one_pass() {
    let rule = plugin("recipients = { send = ['to'] }").recipients.remove(0);
    for text in ["1.1:".repeat(250_000), format!("a{}", ".".repeat(1_000_000)), "a@".repeat(500_000)] {
        let words = UserWords::new([&*text, "example.org"]);
        assert!(words.has_link(&Link::parse("https://example.org").unwrap()));
        assert_eq!(rule.check(&json!({"to": [".", "nobody"]}), &words).unknown.last().unwrap(), "nobody");
    }
}
