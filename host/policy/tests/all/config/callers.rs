//! Keys, and the tools that each opens.

use sha2::{Digest, Sha256};
use toolcell_policy::Caller;

use crate::support::*;

fn digest(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}

#[test]
fn only_the_exact_key_finds_its_caller() {
    let text = format!(
        "[callers]\na = {{ key = 'one', tools = [] }}\nb = {{ key_sha256 = '{}', tools = [] }}",
        digest("two")
    );
    let callers = parse(&text).unwrap().callers;
    let find = |key: &str| Caller::with_key(&callers, key.as_bytes()).map(|it| it.name().to_owned());
    assert_eq!((find("one"), find("two")), (Some("a".into()), Some("b".into())));
    for wrong in ["", "on", "one ", "ONE", &digest("two")] {
        assert_eq!(find(wrong), None);
    }
}

#[test]
fn a_caller_may_use_only_the_tools_that_match() {
    let text = "[callers]\na = { key = 'a', tools = ['notes_*', 'datetime'] }\nb = { key = 'b', tools = [] }";
    let callers = parse(text).unwrap().callers;
    let tools = ["notes_add", "datetime", "notes", "my_notes_add", "datetime2", "Datetime"];
    assert_eq!(tools.map(|tool| callers[0].may_use(tool)), [true, true, false, false, false, false]);
    assert!(!callers[1].may_use("datetime"));
}

#[test]
fn the_local_caller_has_every_tool_and_no_key_or_name() {
    assert!(Caller::LOCAL.may_use("anything"));
    assert!(Caller::with_key(&[Caller::LOCAL], b"").is_none());
    assert_refused(parse(&format!("[callers.'{}']", Caller::LOCAL.name())), "a name is 1 to 64");
}

#[test]
fn an_unusable_caller_is_refused() {
    for (lines, words) in [
        ("tools = []", "exactly one of"),
        (&format!("key = 'a'\nkey_sha256 = '{}'", digest("a")), "exactly one of"),
        ("key = 'a'", "needs `tools`"),
        ("key = '${EMPTY}'", "not empty"),
        ("key = 'a b'", "no space"),
        ("key_sha256 = 'abcd'", "64 hex digits"),
        (&format!("key_sha256 = '{}'", digest("")), "an empty key"),
        (
            &format!("key = 'a'\ntools = []\n[callers.d]\nkey_sha256 = '{}'\ntools = []", digest("a")),
            "same key as `c`",
        ),
    ] {
        assert_refused(parse(&format!("[callers.c]\n{lines}")), words);
    }
}

#[test]
fn a_caller_is_shown_calls_only_if_its_table_says_so() {
    let text = "[callers]\na = { key = 'a', tools = [], show = 'calls' }\nb = { key = 'b', tools = [] }";
    let callers = parse(text).unwrap().callers;
    assert_eq!([&callers[0], &callers[1], &Caller::LOCAL].map(Caller::shows_calls), [true, false, false]);
    assert_refused(parse(&text.replace("'calls'", "'all'")), "\"none\" or \"calls\"");
}

#[test]
fn a_narrowed_caller_has_only_what_both_the_config_and_the_header_allow() {
    let caller =
        parse("callers.a = { key = 'a', tools = ['notes_*', 'datetime'] }").unwrap().callers.remove(0);
    for (header, normal, allowed) in [
        (" None ", "none", [false; 4]),
        ("*", "*", [true, true, true, false]),
        ("shell, notes_a??,,shell", "notes_a??,shell", [true, false, false, false]),
    ] {
        let narrowed = caller.narrowed(header).unwrap();
        assert_eq!(
            ["notes_add", "notes_list", "datetime", "shell"].map(|tool| narrowed.may_use(tool)),
            allowed
        );
        assert_eq!((narrowed.narrowing(), narrowed.name()), (Some(normal), "a"));
        assert!(narrowed.narrowed("*").is_err());
    }
    assert_eq!(caller.narrowing(), None);
}

#[test]
fn a_bad_narrowing_is_refused() {
    for header in ["", " , ", "none, a", "a b", "\"a\"", &"a".repeat(129), &"a,".repeat(65)] {
        assert!(Caller::LOCAL.narrowed(header).unwrap_err().starts_with("Toolcell-Tools"), "{header}");
    }
}
