use serde_json::json;

use super::support::*;
use crate::doors::support::claiming;
use crate::harness::{Site, guest};

#[test]
fn without_consent_it_shows_what_is_asked_and_changes_nothing() {
    let printed =
        refused(&site_with(&guest("net")), "add p.wasm", 2, "--grant all, --grant required or --grant none");
    has(&printed, &["tool       fetch", "asks for   key-value storage (optional)", "it says: To remember"]);
    has(&printed, &[&digest(&guest("net")), "signed     no"]);
}

#[test]
fn a_plugins_words_cannot_hide_or_pass_for_the_hosts() {
    let site = site_with(&claiming(
        &json!([{"name": "t", "description": "a\u{1b}[2J\u{202e}\n  asks for   nothing"}]),
    ));
    let printed = refused(&site, "add p.wasm", 2, "asks for   write /data");
    assert!(
        !printed.contains(['\u{1b}', '\u{202e}']) && !printed.contains("\n  asks for   nothing"),
        "{printed}"
    );
}

#[test]
fn flags_grant_all_or_nothing_and_what_is_written_was_shown() {
    let site = site_with(&guest("net")).env("TOKEN", "sesame");
    run(&site, "add p.wasm --name bare --grant none", 0);
    run(&site, "add p.wasm --name least --grant required", 0);
    let bare = "[plugins.bare]\nsource = \"p.wasm\"\n\n[plugins.least]\nsource = \"p.wasm\"\n";
    assert_eq!(site.read("toolcell.toml"), bare);
    let printed =
        run(&site, "add p.wasm --grant all --setting region=eu --secret https://127.0.0.1:9,x-key=TOKEN", 0);
    let config = site.read("toolcell.toml");
    let table = config.strip_prefix(bare).unwrap();
    has(&printed, &[table]);
    has(
        table,
        &["kv = true", r#"methods = ["GET", "POST"]"#, r#"header = "x-key", value = "${TOKEN}""#, r#""eu""#],
    );
    assert!(!(printed + &config).contains("sesame"));
}

#[test]
fn all_that_is_asked_takes_no_directory_or_variable_that_was_not_given() {
    let site = site_with(&guest("probe")).env("UNITS", "the-hosts-own");
    has(&run(&site, "add p.wasm --grant all", 0), &["Not granted: the variable UNITS"]);
    assert_eq!(site.read("toolcell.toml"), "[plugins.probe]\nsource = \"p.wasm\"\n");
    run(&site, "add p.wasm --name given --grant all --env UNITS --dir /work=data", 0);
    has(&site.read("toolcell.toml"), &[r#""UNITS" = "${UNITS}""#, r#"guest = "/work", access = "write""#]);
}

#[test]
fn a_built_in_gets_the_directory_that_it_needs_and_no_pin() {
    let site = Site::new("");
    refused(&site, "add builtin:files --grant required", 2, "--dir DIRECTORY");
    run(&site, "add builtin:files --grant required --dir data", 0);
    has(&site.read("toolcell.toml"), &[r#"dirs = [{ host = "data", guest = "/data", access = "read" }]"#]);
    assert!(!site.path("toolcell.lock").exists());
    run(&site, "check", 0);
}

#[test]
fn a_mistake_names_its_cause_and_changes_nothing() {
    let site = installed(&guest("net"));
    site.write("page.wasm", "<html>");
    for (words, code, why) in [
        ("p.wasm --name p", 2, "`toolcell update p`"),
        ("p.wasm --name a.b", 2, "a name is 1 to 64"),
        (&format!("p.wasm --name {}", "n".repeat(60)), 2, "shorter --name"),
        ("p.wasm --dir data", 2, "does not ask for the directory /data"),
        ("p.wasm --secret https://127.0.0.1:9=sesame", 2, "never as its value"),
        ("p.wasm --secret https://127.0.0.1:9=UNSET", 2, "variable is not set; export it first"),
        (&format!("p.wasm --digest {}", digest(b"other")), 1, "--digest asks for"),
        ("builtin:files --dir missing", 2, "create it"),
        ("builtin:files --dir .", 2, "would expose this config file"),
        ("builtin:fils", 1, "did you mean `builtin:files`"),
        ("missing.wasm", 1, "cannot read"),
        ("page.wasm", 1, "would not load"),
    ] {
        assert!(!refused(&site, &format!("add {words} --grant all"), code, why).contains("sesame"));
    }
}

#[test]
fn at_a_terminal_each_need_is_asked_about_and_silence_refuses() {
    let site = site_with(&guest("net"));
    has(
        &at_a_terminal(&site, "add p.wasm", "y\ny\ny\n\ny\neu\n\n\n").expect(1).stdout,
        &["Nothing was changed"],
    );
    assert_eq!(site.read("toolcell.toml"), "");
    at_a_terminal(&site, "add p.wasm", "y\nn\n\n\nyes\neu\n\ny\n").expect(0);
    let grants = "http = [\"http://127.0.0.1:*\"]\nconfig = { \"region\" = \"eu\" }\nkv = true\n";
    assert_eq!(site.read("toolcell.toml"), format!("[plugins.net]\nsource = \"p.wasm\"\n{grants}"));
}

#[test]
fn a_new_file_keeps_the_tools_that_were_served_without_one() {
    let site = Site::cold("").env("ANTHROPIC_API_KEY", "unused");
    std::fs::remove_file(site.path("toolcell.toml")).unwrap();
    site.write("p.wasm", guest("echo"));
    refused(&site, "add p.wasm", 2, "no terminal");
    assert!(!site.path(".toolcell").exists());
    has(&run(&site, "add p.wasm --grant none", 0), &["apply_patch, datetime", "upstreams no longer come"]);
    has(&run(&site, "check", 0), &["[plugins.apply_patch]", "[plugins.datetime]", "[plugins.echo]"]);
}

#[test]
fn the_apply_patch_of_a_new_file_waits_for_a_person_once_it_has_a_directory() {
    let site = Site::new("");
    std::fs::remove_file(site.path("toolcell.toml")).unwrap();
    run(&site, "add builtin:datetime --grant none", 0);
    let delete = r#"call apply_patch {"operations":[{"type":"delete_file","path":"/data/a"}]}"#;
    let config = format!("approvals.timeout = '1ms'\n{}", site.read("toolcell.toml"));
    site.write("toolcell.toml", &config);
    run(&site, &delete.replace("/data/", ""), 0);

    site.write("data/a", "kept");
    let granted = "builtin:apply_patch\"\ndirs = [{ host = 'data', guest = '/data', access = 'write' }]";
    site.write("toolcell.toml", config.replace("builtin:apply_patch\"", granted));
    has(&run(&site, delete, 1), &["approval_required"]);
    assert_eq!(site.read("data/a"), "kept");
}

#[test]
fn a_new_plugin_does_not_get_a_removed_ones_storage_unasked() {
    let site = site_with(&guest("net"));
    run(&site, "add p.wasm --grant all", 0);
    run(&site, r#"call net_set {"key":"private","value":"v"}"#, 0);
    run(&site, "remove net", 0);
    for grant in ["all", "none"] {
        refused(&site, &format!("add p.wasm --grant {grant}"), 2, "an earlier plugin `net` left storage");
    }
    run(&site, "add p.wasm --name other --grant all", 0);
    assert!(!run(&site, "call other_keys", 0).contains("private"));
    run(&site, "add p.wasm --grant all --keep-storage", 0);
    has(&run(&site, "call net_keys", 0), &["private"]);
}
