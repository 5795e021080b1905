//! How a request's method and authority, and a grant's origin, are read.

use toolcell_policy::{HttpRule, Target, TargetError};

#[test]
fn each_origin_has_one_spelling() {
    for (authority, meant) in [
        ("A.Test", "a.test"),
        ("a.test.", "a.test"),
        ("a.test:443", "a.test"),
        ("a.test.:0080", "a.test:80"),
        ("a.test:65535", "a.test:65535"),
        ("%61.test", "a.test"),
        ("bücher.test", "xn--bcher-kva.test"),
        ("127.1", "127.0.0.1"),
        ("0x7f.1", "127.0.0.1"),
        ("0177.0.0.1", "127.0.0.1"),
        ("2130706433", "127.0.0.1"),
        ("127.0.0.1.", "127.0.0.1"),
        ("１２７。０。０。１", "127.0.0.1"),
        ("0", "0.0.0.0"),
        ("[0:0:0:0:0:0:0:1]:8", "[::1]:8"),
        ("[::FFFF:127.0.0.1]", "[::ffff:7f00:1]"),
    ] {
        assert_eq!(Target::new("GET", "HTTPS", authority, "/").unwrap().origin(), format!("https://{meant}"));
    }
}

#[test]
fn a_doubtful_authority_is_refused() {
    let long = ["a"; 128].join(".");
    for authority in [
        "",
        ".",
        ":80",
        "user@a.test",
        "user:pw@a.test",
        "a.test:80@b.test",
        "a.test%40b.test",
        "a.test:",
        "a.test:0",
        "a.test:65536",
        "a.test:+80",
        "a.test:-1",
        "a.test:8x",
        "a.test:1:2",
        "a.test:*",
        "*.a.test",
        "a..test",
        "a.test..",
        "a.test/b",
        "a.test\\b",
        "a.test#b",
        "a.test?b",
        "a .test",
        "a.test\n",
        "a\0.test",
        "1.2.3.256",
        "1.2.3.4.5",
        "127.0.0.1..",
        "::1",
        "[::1",
        "[::1]x",
        "[::1]:",
        "[fe80::1%25eth0]",
        &long,
    ] {
        assert_eq!(Target::new("GET", "https", authority, "/"), Err(TargetError::Origin), "{authority:?}");
    }
    assert_eq!(Target::new("GET", "ftp", "a.test", "/"), Err(TargetError::Origin));
}

#[test]
fn tunnels_echoes_and_odd_methods_are_refused() {
    for method in ["CONNECT", "connect", "TRACE", "Track", "", "GET /", "GET\r\n", &"A".repeat(33)] {
        assert_eq!(Target::new(method, "https", "a.test", "/"), Err(TargetError::Method), "{method:?}");
    }
    assert_eq!(Target::new("propfind", "https", "a.test", "/").unwrap().method(), "PROPFIND");
}

#[test]
fn a_huge_url_is_refused() {
    assert_eq!(Target::new("GET", "https", "a.test", &"/".repeat(16 << 10)), Err(TargetError::TooLong));
}

#[test]
fn the_query_is_kept_as_given_and_not_shown() {
    let target = Target::new("GET", "https", "a.test", "/a?b=../%7e?c").unwrap();
    assert_eq!((target.query(), target.to_string().as_str()), (Some("b=../%7e?c"), "GET https://a.test/a"));
}

#[test]
fn a_doubtful_origin_cannot_be_granted() {
    for origin in [
        "",
        "a.test",
        "*.a.test",
        "ftp://a.test",
        "*://a.test",
        "https://",
        "https://a.test/v1",
        "https://a.test?x",
        "https://u@a.test",
        "https://a.test:0",
        "https://a*.test",
        "https://a.*.test",
        "https://*.",
        "https://*.*.test",
        "https://*.0.0.1",
    ] {
        assert!(HttpRule::new(origin, &[], &[]).is_err(), "{origin:?}");
    }
    assert_eq!(HttpRule::new("HTTPS://*.A.test.:443/", &[], &[]).unwrap().to_string(), "https://*.a.test");
}
