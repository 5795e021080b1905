//! Remote sources, trusted keys, and what counts as asking for more.

use toolcell_policy::{Capability, HttpRule, TrustedKey, may_follow};

use crate::support::*;

#[test]
fn a_source_is_never_plain_http_beyond_loopback() {
    let source = |source| parse(&format!("plugins.p.source = '{source}'"));
    for good in ["https://a.test/p.wasm", "http://localhost:9/p", "http://[::1]/p", "oci://a.test/p:1"] {
        assert_eq!(source(good).err(), None);
    }
    for (bad, why) in [
        ("http://a.test/p.wasm", "loopback only"),
        ("http://127.0.0.1.a.test/p.wasm", "loopback only"),
        ("oci://team/p", "a registry and a repository"),
        ("oci://ada:word@a.test/p", "docker login"),
    ] {
        assert!(source(bad).unwrap_err().contains(why), "{bad}");
    }
    for (from, to, is_allowed) in [
        ("https://a.test", "https://b.test", true),
        ("https://a.test", "http://a.test", false),
        ("https://a.test", "https://localhost", false),
        ("http://localhost", "http://a.test", false),
    ] {
        assert_eq!(may_follow(&from.parse().unwrap(), &to.parse().unwrap()), is_allowed, "{from} {to}");
    }
}

#[test]
fn trusted_keys_that_would_check_nothing_are_refused() {
    let key = TrustedKey([7; 32]);
    assert_eq!(parse(&format!("trusted_keys = ['{key} ada@example.com']")).unwrap().trusted_keys, [key]);
    for (text, why) in [
        ("trusted_keys = []".to_owned(), "is empty"),
        ("trusted_keys = ['author.pub']".to_owned(), "the line in a .pub file"),
        (format!("plugins.p = {{ source = 'builtin:files', trusted_keys = ['{key}'] }}"), "not signed"),
    ] {
        assert!(parse(&text).unwrap_err().contains(why), "{text}");
    }
}

#[test]
fn a_wider_need_is_not_covered_by_a_narrower_one() {
    let list = |item: &str| item.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    let http = |origin, methods, paths| {
        Capability::Http(HttpRule::new(origin, &list(methods), &list(paths)).unwrap())
    };
    let dir = |path: Option<&str>, write| Capability::Directory { path: path.map(str::to_owned), write };
    for (narrow, wide) in [
        (http("https://a.a.test", "", ""), http("https://*.a.test", "", "")),
        (http("https://a.test", "GET", ""), http("https://a.test", "GET POST", "")),
        (http("https://a.test", "", "/v1/*"), http("https://a.test", "", "/*")),
        (dir(Some("/data"), false), dir(Some("/data/"), true)),
        (dir(Some("/data"), true), dir(None, true)),
    ] {
        assert!(wide.covers(&narrow) && !narrow.covers(&wide), "{narrow:?} {wide:?}");
    }
}
