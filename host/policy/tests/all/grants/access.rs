//! A plugin gets what is both granted and declared.

use toolcell_policy::{AccessKind, Capability, Refusal};

use crate::support::*;

#[test]
fn a_directory_has_the_lesser_of_the_two_accesses() {
    let site = Site::with_dirs(&["data"]);
    for (granted, path, write, expected) in [
        ("write", None, true, Some(true)),
        ("write", Some("/0/"), true, Some(true)),
        ("write", None, false, Some(false)),
        ("read", Some("/0"), true, Some(false)),
        ("write", Some("/1"), true, None),
        ("write", Some("/"), true, None),
    ] {
        let access = site.access(&dirs_line(&[("data", granted)]), [directory(path, write)]);
        assert_eq!(access.dirs().first().map(|dir| dir.write), expected, "{granted} {path:?} {write}");
    }
}

#[test]
fn declaring_one_directory_writable_does_not_open_another() {
    let site = Site::with_dirs(&["a", "b"]);
    let lines = dirs_line(&[("a", "write"), ("b", "write")]);
    let access = site.access(&lines, [directory(None, false), directory(Some("/1"), true)]);
    assert_eq!(access.dirs().iter().map(|dir| dir.write).collect::<Vec<_>>(), [false, true]);
    assert_eq!(access.refuse_write(&access.dirs()[0], "/0/x").fix, None);
}

#[test]
fn variables_and_settings_need_both_sides() {
    let declared =
        ["BOTH", "DECLARED"].map(|name| [Capability::Env(name.into()), Capability::Config(name.into())]);
    let access = access(
        "env = { BOTH = 'e', GRANTED = '' }\nconfig = { BOTH = 'c', GRANTED = '' }",
        declared.concat(),
    );
    assert_eq!(access.env().collect::<Vec<_>>(), [("BOTH", "e")]);
    assert_eq!(access.config().collect::<Vec<_>>(), [("BOTH", "c")]);
    assert_eq!(access.config_value("BOTH"), Ok(Some("c")));
    assert_eq!(access.config_value("DECLARED"), Ok(None));
    assert_eq!(access.config_value("GRANTED").unwrap_err().access, AccessKind::Config);
}

#[test]
fn storage_needs_both_sides() {
    let quota = |lines| access(lines, [Capability::KeyValue]).storage().map(|grant| grant.quota).ok();
    let lines = ["", "kv = false", "kv = true", "kv = {}", "kv = { quota = '1KiB' }"];
    assert_eq!(lines.map(quota), [None, None, Some(16 << 20), Some(16 << 20), Some(1024)]);
    assert_eq!(access("kv = true", []).storage().map(|grant| grant.quota).unwrap_err().fix, None);
}

#[test]
fn an_undeclared_request_has_no_fix() {
    let refusal =
        access("http = ['*']", [http("https://a.test")]).check_http(&get("https://b.test")).unwrap_err();
    assert!(refusal.reason.contains("does not declare") && refusal.fix.is_none());
}

#[test]
fn a_refusal_cuts_a_long_target_on_a_character() {
    assert_eq!(Refusal::new(AccessKind::Dirs, format!("a{}", "é".repeat(500)), "no").target.len(), 299);
}
