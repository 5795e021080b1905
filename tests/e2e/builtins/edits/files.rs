use serde_json::json;

use crate::gateway::{Stage, assert_has, drive};
use crate::harness::Site;

pub(super) const PLUGIN: &str = "[plugins.files]\nsource = 'builtin:files'\n\
    dirs = [{ host = 'data', guest = '/data', access = 'write' }]\n";

#[test]
fn the_official_sdks_create_edit_and_search() {
    let stage = Stage::bare(PLUGIN);
    let plan = json!([
        {"calls": [["files_create", {"path": "{n}.txt", "file_text": "one\ntwo\n"}]]},
        {"calls": [["files_replace", {"path": "{n}.txt", "old_str": "two", "new_str": "found {n}"}]]},
        {"calls": [["files_search", {"pattern": "found {n}"}]]},
        {"recite": true},
    ]);
    for (n, driven) in
        drive(&stage.site.serve(), json!([{"type": "toolcell:files"}]), plan).iter().enumerate()
    {
        assert_has(&driven.text, &[&format!("2:found {n}")]);
    }
}

#[test]
fn a_search_reads_ten_thousand_files_within_the_default_fuel_and_memory() {
    // Time is left out of it, since that depends on how busy the machine is.
    let site = Site::new(&format!("{PLUGIN}limits.timeout = '10m'\nconfig.search_seconds = '600'"));
    let code: String = (0..100).map(|n| format!("    let value_{n} = compute(input, {n})?;\n")).collect();
    for n in 0..10_000 {
        let last = if n == 9999 { "fn needle_test() {}\n" } else { "" };
        site.write(&format!("data/{:02}/{n:04}.rs", n / 100), format!("{code}{last}"));
    }
    let outcome = site.serve().call("files_search", json!({"pattern": r"fn \w+_test"})).expect("ok");
    assert_eq!(outcome.text(), "/data/99/9999.rs\n101:fn needle_test() {}");
    println!("{}", outcome.receipt());
}
