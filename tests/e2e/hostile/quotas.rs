//! A writable directory holds no more than its quota.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::watched::{Watched, finish, probe, refusal, site, site_with_slots};
use crate::harness::{Site, wait_until};

const QUOTA: u64 = 64 << 10;

fn limited(name: &str, quota: &str) -> String {
    probe(name, &format!("dirs = [{{ host = 'data', guest = '/data', access = 'write', {quota} }}]"))
}

fn lengths(site: &Site) -> Vec<u64> {
    fs::read_dir(site.path("data")).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len()).collect()
}

#[test]
fn no_way_of_writing_passes_the_byte_quota() {
    let site = site(&limited("probe", "quota = '64KiB'"));
    let host = Watched::start(&site);
    for (op, size) in [
        ("write", QUOTA + 1),
        ("stream", QUOTA + 1),
        ("append", QUOTA + 1),
        ("resize", QUOTA + 1),
        ("resize", u64::MAX),
        ("write_sparse", 1 << 40),
        ("write_sparse", u64::MAX),
        ("write_deleted", QUOTA / 4),
    ] {
        host.file(
            "probe",
            "truncate",
            "file",
            0,
            if site.path("data/file").exists() { "ok" } else { "tool_error" },
        );
        assert!(refusal(&host.file("probe", op, "file", size, "denied")).contains("quota"));
        assert!(lengths(&site).iter().sum::<u64>() <= QUOTA);
    }
    host.file("probe", "write", "file", QUOTA, "ok");
}

#[test]
fn files_and_directories_count_against_max_files() {
    let site = site(&limited("probe", "max_files = 10"));
    let host = Watched::start(&site);
    host.file("probe", "create_many", "a", 6, "ok");
    host.file("probe", "make_dir_many", "b", 1000, "denied");
    host.file("probe", "create_many", "c", 1000, "denied");
    assert_eq!(lengths(&site).len(), 10);
}

#[test]
fn space_that_is_freed_can_be_used_again() {
    let site = site(&limited("probe", "quota = '64KiB', max_files = 1"));
    let host = Watched::start(&site);
    host.file("probe", "rewrite", "file", QUOTA, "ok");
    host.file("probe", "write", "file", QUOTA, "ok");
    fs::remove_file(site.path("data/file")).unwrap();
    let write = || host.server.call("probe_file", json!({"op": "write", "path": "other", "size": QUOTA}));
    wait_until("the host notices what the operator removed", || write().code() == "ok");
}

#[test]
fn a_change_that_fails_uses_none_of_the_quota() {
    let site = site(&limited("probe", "quota = '64KiB', max_files = 1"));
    let host = Watched::start(&site);
    host.file("probe", "create", "missing/file", 0, "tool_error");
    host.file("probe", "make_dir", "missing/dir", 0, "tool_error");
    host.file("probe", "create", "file", 0, "ok");
    host.file("probe", "write_unopened", "file", QUOTA, "tool_error");
    host.file("probe", "write", "file", QUOTA, "ok");
}

#[test]
fn calls_and_plugins_that_write_at_once_share_the_quota() {
    let site = site_with_slots(16, &(limited("a", "quota = '64KiB'") + &limited("b", "quota = '64KiB'")));
    let host = Watched::start(&site);
    let write = |n: usize| {
        let input = json!({"op": "write", "path": n.to_string(), "size": QUOTA / 3});
        host.server.begin_call(["a_file", "b_file"][n % 2], input)
    };
    let calls: Vec<_> = (0..8).map(write).collect();
    let mut codes: Vec<_> = calls.into_iter().map(|call| finish(call).code().to_owned()).collect();
    codes.sort();
    assert_eq!(codes, [&["denied"; 5][..], &["ok"; 3]].concat());
    assert_eq!(lengths(&site).iter().sum::<u64>(), QUOTA / 3 * 3);
    host.expect_recovery();
}

#[test]
fn what_is_already_there_counts_and_what_a_link_points_to_does_not() {
    let site = site(&limited("probe", "quota = '64KiB'"));
    site.write("data/sub/old", vec![0; 60 << 10]);
    site.write("outside/large", vec![0; 1 << 20]);
    symlink("../outside", site.path("data/link")).unwrap();
    let host = Watched::start(&site);
    host.file("probe", "write", "new", 1 << 10, "ok");
    host.file("probe", "write", "new", 5 << 10, "denied");
}

#[test]
fn a_file_cannot_be_moved_into_another_grant_past_its_quota() {
    let dirs = "dirs = [{ host = 'data', guest = '/data', access = 'write' },
                        { host = 'out', guest = '/out', access = 'write', quota = 1 }]";
    let site = site(&probe("probe", dirs));
    site.write("data/file", "too much");
    fs::create_dir(site.path("out")).unwrap();
    assert!(
        Watched::start(&site)
            .file("probe", "rename", "file", 0, "tool_error")
            .text()
            .contains("cross-device")
    );
    assert!(!site.path("out/to").exists());
}

#[test]
fn a_directory_too_deep_to_measure_cannot_grow() {
    let site = site(&limited("probe", "quota = '64KiB'"));
    site.write(&format!("data/{}hidden", "d/".repeat(120)), vec![0; QUOTA as usize]);
    assert!(refusal(&Watched::start(&site).file("probe", "write", "new", 1, "denied")).contains("too deep"));
}
