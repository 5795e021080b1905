//! The cache of compiled code, and starting without the pool.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::doors::support::*;
use crate::harness::{Server, Site, guest};

#[test]
fn compiled_code_is_reused_unless_it_is_damaged_exposed_or_stale() {
    let site = Site::cold("[plugins.p]\nsource = 'p.wasm'");
    site.write("p.wasm", guest("echo"));
    let compiles = || {
        let finished = site.run(&["call", "p_echo", r#"{"text": "hi"}"#]).expect(0);
        assert_eq!(finished.stdout, "hi\n");
        finished.stderr.contains("compiling")
    };
    let cache = site.path(".toolcell/compiled");
    let damage = |extension: &str, change: fn(&mut Vec<u8>)| {
        let mut files = fs::read_dir(&cache).unwrap().map(|entry| entry.unwrap().path());
        let file = files.find(|file| file.extension().unwrap() == extension).unwrap();
        let mut bytes = fs::read(&file).unwrap();
        change(&mut bytes);
        fs::write(file, bytes).unwrap();
    };
    assert_eq!([compiles(), compiles()], [true, false]);

    damage("cwasm", |code| code[8192] ^= 1);
    assert_eq!([compiles(), compiles()], [true, false]);

    damage("json", |manifest| manifest.truncate(10));
    assert!(!compiles());

    fs::set_permissions(&cache, fs::Permissions::from_mode(0o777)).unwrap();
    assert!(compiles());

    site.write("p.wasm", guest("raw"));
    assert_has(&site.run(&["tools"]).expect(0).stdout, "p_say");
}

#[test]
fn without_room_for_the_pool_the_host_says_so_and_limits_still_hold() {
    let site =
        Site::cold("[plugins.probe]\nsource = '${GUESTS}/probe.wasm'\nlimits = { fuel = 1_000_000_000 }");
    let server = Server::start(&site, site.command_after("ulimit -v 16000000"));
    assert_has(&server.log(), "Allocating each instance on demand instead");
    server.call("probe_hog", json!({})).expect("out_of_memory");
    server.call("probe_spin", json!({})).expect("out_of_fuel");
    server.call("probe_sleep", json!({"ms": 0})).expect("ok");
}

#[test]
fn a_state_directory_that_cannot_be_made_stops_the_start() {
    let site = Site::cold("state = 'file/state'");
    site.write("file", "");
    assert_has(&site.run(&["tools"]).expect(2).stderr, "set `state` to a writable one");
}
