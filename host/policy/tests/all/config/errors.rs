//! What an invalid file is told.

use toolcell_policy::{Config, nearest};

use crate::support::*;

#[test]
fn an_error_gives_the_file_and_line() {
    let cases = [
        ("\n\nqueue = 'x'", 3),
        ("queue = 1\nlisten = ", 2),
        ("queue = 1\n\nqueue = 2", 3),
        ("# é😀\n[plugins.p]\nsource = 'a'\n[plugins.p.limits]\nfuel = 1\nmemory = true", 6),
        ("[plugins.p]\nsource = 'a'\nlimits = { fuel = 1, fule = 2 }", 3),
        ("[plugins.p]\nsource = 'a'\nlimits.fuel = 1\nlimit.fuel = 1", 4),
        ("[plugins.p]\nsource = 'a'\nhttp = [\n'https://a.test',\n{ origin = 'b' },\n]", 5),
        (
            "[plugins.p]\nsource = 'a'\n[[plugins.p.http]]\norigin = '*'\n[[plugins.p.http]]\nprivate = true",
            5,
        ),
        ("[plugins.p]\nsource = 'a'\n[[plugins.p.http]]\norigin = '*'\n[[plugins.p.http]]\norigin = 1", 6),
        ("[plugins.p]\nsource = 'a'\n\n[[plugins.p.htp]]\norigin = '*'", 4),
        ("queue = 1\n\n[plugins.p]\nkv = true", 3),
        ("queue = 1\n\n[plugin.p]\nsource = 'a'", 3),
    ];
    for (text, line) in cases {
        for text in [text.to_owned(), text.replace('\n', "\r\n"), format!("\u{feff}{text}")] {
            let error = parse(&text).unwrap_err();
            assert!(error.starts_with(&format!("toolcell.toml:{line}: ")), "{text:?}: {error}");
        }
    }
}

#[test]
fn an_unknown_key_names_the_nearest_valid_one() {
    assert_refused(parse("lisen = 1"), "lisen: unknown key; the nearest is `listen`");
    assert_refused(parse("compile.Timeout = 1"), "nearest is `timeout`");
    assert_refused(parse("[callers.c]\ntool = []"), "nearest is `tools`");
    for (lines, guess) in [
        ("secret = []", "secrets"),
        ("limits = { memroy = 1 }", "memory"),
        ("dirs = [{ acess = 'read' }]", "access"),
        ("http = [{ path = ['/'] }]", "paths"),
        ("secrets = [{ headers = 'a' }]", "header"),
        ("kv = { qouta = 1 }", "quota"),
    ] {
        assert_refused(parse(&with_plugin(lines)), &format!("nearest is `{guess}`"));
    }
}

#[test]
fn nearest_suggests_only_what_is_close() {
    assert_eq!(nearest("Datetiem", ["files", "datetime"]), Some("datetime"));
    assert_eq!(nearest("weather", ["files", "datetime"]), None);
}

#[test]
fn a_bad_value_says_what_was_expected() {
    for (text, words) in [
        ("listen = 8722", "listen: expected a string in quotes, found an integer"),
        ("listen = 'example.test:80'", "expected an IP address and a port"),
        ("queue = 1.5", "expected a whole number, found a float"),
        (
            "memory = '511MiB'\nplugins.p.source = 'a'",
            "at least 512MiB, four times the `memory` limit of plugin `p`",
        ),
        ("plugins = []", "expected a table, found an array"),
        ("state = '~/x'", "${HOME}"),
        ("state = ''", "expected a path"),
        ("[plugins.p]", "needs `source`"),
        ("[plugins.'a b']", "a name is 1 to 64"),
        (&format!("[plugins.{}]", "a".repeat(65)), "a name is 1 to 64"),
        ("plugins.p.source = 'ftp://a.test/p.wasm'", "a source is a file"),
    ] {
        assert_refused(parse(text), words);
    }
    for (lines, words) in [
        ("trust_output = 'true'", "true or false, without quotes"),
        ("tools = 'a'", "expected a list"),
        ("kv = 'yes'", "expected true, false or"),
        ("dirs = ['data']", "plugins.p.dirs[0]: expected a table such as"),
        ("env = { A = 1 }", "plugins.p.env.A: expected a string"),
        ("env = { 'A=B' = '' }", "a variable's name"),
        ("limits.timeout = 30", "a duration with a unit"),
        ("limits.memory = 'lots'", "expected a size"),
        ("limits.rate = '0/s'", "expected a rate"),
        ("limits.rate = '5/day'", "expected a rate"),
        ("http = [{ origin = '*', methods = [] }]", "is empty"),
        ("http = [{ origin = '*', paths = [] }]", "is empty"),
        ("http = [{ origin = '*', methods = ['connect'] }]", "never allowed"),
        ("http = [{ origin = '*', paths = ['v1'] }]", "expected a path"),
        ("http = [{ origin = '*', paths = ['/a?b'] }]", "expected a path"),
        (&format!("http = [{{ origin = '*', paths = ['/{}'] }}]", "é".repeat(50)), "at most 256 bytes"),
    ] {
        assert_refused(parse(&with_plugin(lines)), words);
    }
}

#[test]
fn each_range_holds_at_both_ends() {
    let ranges: [(&str, i128, i128); 12] = [
        ("concurrency", 1, 4096),
        ("queue", 0, 65_536),
        ("compile.size", 1, 1 << 30),
        ("compile.memory", 1, 1 << 40),
        ("plugins.p.limits.fuel", 1, i64::MAX.into()),
        ("plugins.p.limits.memory", 64 << 10, 4 << 30),
        ("plugins.p.limits.output", 1, 8 << 20),
        ("plugins.p.limits.media", 0, 16 << 20),
        ("plugins.p.limits.http_requests", 1, 100_000),
        ("plugins.p.limits.http_bytes", 1, 1 << 40),
        ("plugins.p.limits.concurrency", 1, 4096),
        ("plugins.p.kv.quota", 1, 1 << 40),
    ];
    let set =
        |key: &str, value: &dyn std::fmt::Display| parse(&format!("plugins.p.source = 'a'\n{key} = {value}"));
    for (key, least, most) in ranges {
        assert!(set(key, &least).is_ok() && set(key, &most).is_ok(), "{key}");
        assert_refused(set(key, &(least - 1)), "must be from");
        assert_refused(set(key, &(most + 1)), "must be from");
    }
    for size in ["'63KiB'", "'5GiB'", "'99999999999PiB'"] {
        assert_refused(set("plugins.p.limits.memory", &size), "must be from 64KiB to 4GiB");
    }
    for (timeout, is_valid) in [("'0s'", false), ("'1ms'", true), ("'24h'", true), ("'24h 1ms'", false)] {
        assert_eq!(set("compile.timeout", &timeout).is_ok(), is_valid, "{timeout}");
    }
}

#[test]
fn a_missing_variable_is_named() {
    assert_refused(
        parse("\nstate = 'a/${NOWHERE}'"),
        ":2: state: the environment variable NOWHERE is not set",
    );
}

#[test]
fn a_malformed_variable_points_to_the_escape() {
    for written in ["${", "${}", "${PORT", "${A B}", "${PORT:-1}"] {
        assert_refused(parse(&format!("state = '{written}'")), "write `$${`");
    }
}

#[test]
fn deep_nesting_is_an_error_and_not_a_stack_overflow() {
    let depth = 100_000;
    for text in [
        format!("a = {}{}", "[".repeat(depth), "]".repeat(depth)),
        format!("a = {}1{}", "{a=".repeat(depth), "}".repeat(depth)),
        format!("{}a = 1", "a.".repeat(depth)),
        format!("[{}a]", "a.".repeat(depth)),
    ] {
        assert_refused(parse(&text), "not valid TOML");
    }
}

#[test]
fn a_file_that_is_missing_huge_or_not_text_is_refused() {
    let site = Site::with_dirs(&[]);
    let file = site.root.join("toolcell.toml");
    let load = || Config::load(&file).map_err(|error| error.to_string());
    assert_refused(load(), "toolcell.toml: cannot read the config file");
    // Sparse, so it takes no space.
    std::fs::File::create(&file).unwrap().set_len(1 << 30).unwrap();
    assert_refused(load(), "at most 4 MiB");
    std::fs::write(&file, b"\xff\xfeq\0").unwrap();
    assert_refused(load(), "not UTF-8");
}

#[test]
fn a_character_that_only_looks_like_tomls_is_named() {
    for (line, cause) in [("queue =\u{a0}1", "non-breaking"), ("state = “here”", "curly quotes")] {
        let error = parse(&format!("# A config\n{line}\n")).unwrap_err();
        assert!(error.contains(":2: not valid TOML") && error.contains(cause), "{error}");
    }
}
