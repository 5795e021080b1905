//! Where a secret may go, and where it never shows.

use toolcell_policy::{Capability, Placement, SecretValue};

use crate::support::*;

fn granted(fields: &str) -> String {
    format!("http = ['*']\nsecrets = [{{ {fields} }}]")
}

const BEARER: &str = "origin = 'https://a.test', header = 'Authorization', value = 'Bearer ${TOKEN}'";

#[test]
fn a_secret_goes_to_its_exact_origin_only() {
    let access = access(&granted(BEARER), [http("*"), Capability::Secret(rule("*"))]);
    let count = |url| access.secrets_for(&get(url)).count();
    assert_eq!(["https://a.test/x", "https://A.test.:443/"].map(count), [1, 1]);
    assert_eq!(
        ["http://a.test", "http://a.test:443", "https://a.test:8443", "https://b.a.test"].map(count),
        [0; 4]
    );
}

#[test]
fn an_undeclared_secret_is_not_sent_but_is_still_masked() {
    let access = access(&granted(BEARER), [http("*"), Capability::Secret(rule("https://b.test"))]);
    assert_eq!(access.secrets_for(&get("https://a.test")).count(), 0);
    assert_eq!(access.secrets().len(), 1);
}

#[test]
fn a_secret_is_a_header_or_a_query_parameter() {
    let is = |value: &_, text: &str| matches!(value, SecretValue::Text(value) if value.fixed() == Some(text));
    let header = access(&granted(BEARER), []).secrets()[0].clone();
    assert!(matches!(header.placement(), Placement::Header(name) if name == "authorization"));
    assert!(is(header.value(), &format!("Bearer {TOKEN}")));
    let query = access(&granted("origin = 'https://a.test', query = 'k', value = \"${TOKEN}\\n\""), []);
    assert!(matches!(query.secrets()[0].placement(), Placement::Query(name) if name == "k"));
    assert!(is(query.secrets()[0].value(), TOKEN));
}

#[test]
fn the_token_alone_is_sensitive_too() {
    for value in ["Bearer ${TOKEN}", "id=${TOKEN};v=1", &format!("Bearer {TOKEN}")] {
        let access =
            access(&granted(&format!("origin = 'https://a.test', header = 'x', value = '{value}'")), []);
        assert!(access.secrets()[0].sensitive_parts().any(|part| part == TOKEN), "{value}");
    }
}

#[test]
fn plain_http_carries_a_secret_to_loopback_only() {
    let to =
        |origin| parse(&with_plugin(&granted(&format!("origin = '{origin}', header = 'x', value = 'abcd'"))));
    for origin in ["http://localhost:1", "http://127.0.0.2", "http://[::1]"] {
        assert!(to(origin).is_ok(), "{origin}");
    }
    for origin in ["http://a.test", "http://10.0.0.1", "http://localhost.a.test"] {
        assert_refused(to(origin), "only over https");
    }
    for origin in ["*", "https://*.a.test", "https://a.test:*"] {
        assert_refused(to(origin), "no wildcard");
    }
}

#[test]
fn an_unusable_secret_is_refused() {
    for (fields, words) in [
        ("value = 'abcd'", "exactly one of"),
        ("header = 'x', query = 'x', value = 'abcd'", "exactly one of"),
        ("header = 'Host', value = 'abcd'", "credential header"),
        ("header = 'a b', value = 'abcd'", "credential header"),
        ("query = '', value = 'abcd'", "query parameter"),
        ("header = 'x', value = 'abc'", "at least 4 bytes"),
        ("query = 'x', value = \"ab\\r\\ncd\"", "one line"),
        ("header = 'x', value = 'Bearer ${EMPTY}'", "EMPTY is set but empty"),
    ] {
        assert_refused(parse(&with_plugin(&granted(&format!("origin = 'https://a.test', {fields}")))), words);
    }
    assert_refused(parse(&with_plugin(&format!("secrets = [{{ {BEARER} }}]"))), "is not granted");
    assert_refused(parse(&with_plugin(&granted(&format!("{BEARER} }}, {{ {BEARER}")))), "the same place");
}

#[test]
fn no_error_holds_a_secret_or_a_key() {
    let secret = |value: &str| {
        with_plugin(&granted(&format!("origin = 'https://a.test', header = 'x', value = {value}")))
    };
    let caller = |lines: &str| format!("[callers.c]\ntools = []\n{lines}");
    for text in [
        secret("SECRET"),
        secret("'SECRET"),
        secret("['SECRET']"),
        secret("\"SECRET\\q\""),
        secret("\"a\\nSECRET\""),
        secret("\"a\\n${TOKEN}\""),
        secret("'${SECRET'"),
        secret("'$${SECRET ${EMPTY}'"),
        secret("'SECRET', valeu = 'SECRET'"),
        caller("key = 'SECRET '"),
        caller("key = SECRET"),
        caller("key = 'SECRET'\nkey = 'SECRET'"),
        caller("key_sha256 = '${TOKEN}'"),
        caller("key = 'SECRET'\n[callers.d]\ntools = []\nkey = 'SECRET'"),
        with_plugin("http = ['https://user:SECRET@a.test']"),
    ] {
        let text = text.replace("SECRET", TOKEN);
        let error = parse(&text).unwrap_err();
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn no_debug_output_review_or_refusal_holds_a_secret_or_a_key() {
    let lines = format!(
        "http = [{{ origin = 'https://a.test', paths = ['/bot${{TOKEN}}/*'] }}]
        secrets = [{{ {BEARER} }}, {{ origin = 'https://a.test', query = 'k', value = '{TOKEN}' }}]
        env = {{ A = '${{TOKEN}}' }}\nconfig = {{ a = '${{TOKEN}}' }}
        [callers.c]\nkey = '{TOKEN}'\ntools = []"
    );
    let declared = [
        http("https://b.test"),
        Capability::Secret(rule("https://b.test")),
        Capability::Env("B".into()),
        Capability::Config("b".into()),
    ];
    let access = access(&lines, declared);
    let refusal = access.check_http(&get(&format!("https://b.test/?k={TOKEN}"))).unwrap_err();
    let shown =
        format!("{:?} {access:?} {:?} {refusal:?}", parse(&with_plugin(&lines)).unwrap(), access.review());
    assert!(shown.contains("/bot${TOKEN}/*") && !shown.contains(TOKEN), "{shown}");
}
