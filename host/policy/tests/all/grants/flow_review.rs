//! The review of the flow rules, set against the rules' own decisions on real requests.

use toolcell_policy::{
    Access, Capability, FlowReview, HttpRule, Marks, ReviewedPlugin, ReviewedTool, Sending, Target,
};

use crate::support::{access, parse, request};

fn review(access: &Access) -> FlowReview {
    let tool =
        ReviewedTool { name: "t".into(), is_read_only: true, needs_approval: false, has_recipients: false };
    let (recipients, all_dirs) = (&[], Vec::new());
    let plugin = ReviewedPlugin {
        name: "p",
        builtin: None,
        trust_output: true,
        access,
        recipients,
        tools: vec![tool],
        all_dirs,
    };
    parse("").unwrap().flow.review(&plugin)
}

/// Whether the request is held under `marks`, and the marks that it raises. None if it is not allowed.
fn decide(access: &Access, target: &Target, marks: Marks) -> Option<(bool, Marks)> {
    let route = access.route(target, access.check_http(target).ok()?);
    let (is_read_only_builtin, is_relayed, is_call_approved, is_known_link, has_known_recipients) =
        Default::default();
    let sending = Sending {
        target,
        route,
        is_read_only_builtin,
        is_relayed,
        is_call_approved,
        is_known_link,
        has_known_recipients,
    };
    Some((parse("").unwrap().flow.hold_request(marks, &sending).is_some(), route.marks))
}

#[test]
fn a_review_finds_a_hold_exactly_if_some_request_is_held() {
    let entries = [
        "'*'",
        "'https://a.example.com'",
        "{ origin = 'https://*.example.com', methods = ['GET'] }",
        "{ origin = 'https://a.example.com:*', paths = ['/v1/*'] }",
        "{ origin = 'https://a.example.com', methods = ['POST'], safe_to_send = true }",
        "{ origin = 'https://a.example.com', paths = ['/v1/*'], safe_to_send = true, trusted = true }",
        "{ origin = 'http://10.0.0.1', methods = ['PUT'] }",
    ];
    let words = |list: &[&str]| list.iter().map(ToString::to_string).collect::<Vec<_>>();
    let needs = [
        ("*", &[][..], &[][..]),
        ("https://a.example.com", &["GET"], &[]),
        ("https://a.example.com", &["POST"], &["/*.json"]),
        ("https://*.example.com", &["GET", "PUT"], &["/v2"]),
        ("http://10.0.0.1", &[], &[]),
    ];
    let origins = ["a.example.com", "a.example.com:8", "b.example.com", "example.org"]
        .map(|it| format!("https://{it}"));
    let mut targets = Vec::new();
    for origin in origins.iter().map(String::as_str).chain(["http://10.0.0.1"]) {
        for path in ["/", "/v1/a", "/v1/a.json", "/a.json", "/v2"] {
            targets.extend(["GET", "POST", "PUT"].map(|method| request(method, &format!("{origin}{path}"))));
        }
    }
    let mut with_holds = 0;
    for (one, other) in entries.iter().flat_map(|one| entries.map(|other| (one, other))) {
        for (origin, methods, paths) in needs {
            let need = HttpRule::new(origin, &words(methods), &words(paths)).unwrap();
            let case = format!("{one}, {other} for {need}");
            let access = access(&format!("http = [{one}, {other}]"), [Capability::Http(need)]);
            let review = review(&access);
            for marks in [Marks::PRIVATE, Marks::UNTRUSTED, Marks::BOTH] {
                let decided: Vec<_> =
                    targets.iter().filter_map(|target| decide(&access, target, marks)).collect();
                let is_found = review.holds.iter().any(|hold| marks.contains(hold.when));
                assert_eq!(is_found, decided.iter().any(|(is_held, _)| *is_held), "{case} under {marks}");
                assert_eq!(review.raises, decided.iter().fold(Marks::NONE, |all, it| all | it.1), "{case}");
            }
            assert!(review.holds.iter().all(|hold| !hold.releases.is_empty()), "{case}");
            with_holds += usize::from(!review.holds.is_empty());
        }
    }
    assert!((50..200).contains(&with_holds), "{with_holds}");
}

#[test]
fn a_line_that_names_an_origin_keeps_the_wildcards_limits_and_shows_no_variables_value() {
    let lines = "http = [{ origin = 'https://*.example.com', methods = ['GET'], paths = ['/${TOKEN}/*'] }]";
    let review = review(&access(lines, [crate::support::http("*")]));
    let limits = r#"methods = ["GET"], paths = ["/${TOKEN}/*"] }"#;
    let line = format!(
        r#"http = [{{ origin = "https://*.example.com", {limits}, {{ origin = "https://HOST.example.com", {limits}]"#
    );
    assert_eq!(review.holds[0].releases[0].lines[0].line, line);
    assert!(!format!("{review:?}").contains(crate::support::TOKEN));
}
