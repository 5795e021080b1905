//! `toolcell backup`, and the steps of docs/backups.md.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use serde_json::json;

use super::NET;
use crate::doors::support::assert_has;
use crate::harness::{Server, Site, succeed, wait_until};
use crate::operating::records;

fn count(server: &Server) -> u64 {
    server.call("net_count", json!({"key": "n"})).expect("ok").text().parse().unwrap()
}

#[test]
fn a_backup_under_load_has_every_acknowledged_write_and_restores_over_a_killed_hosts_files() {
    let site = Site::new(NET);
    let (server, acknowledged, is_done) = (site.serve(), AtomicU64::new(0), AtomicBool::new(false));
    let (before, backup) = std::thread::scope(|threads| {
        threads.spawn(|| {
            while !is_done.load(SeqCst) {
                acknowledged.store(count(&server), SeqCst);
            }
        });
        wait_until("there is load", || acknowledged.load(SeqCst) >= 10);
        let made = (acknowledged.load(SeqCst), site.run(&["backup", "backup.db"]));
        is_done.store(true, SeqCst);
        made
    });
    backup.expect(0);
    assert_eq!(site.path("backup.db").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let after_the_backup = count(&server);
    drop(server);
    assert!(site.path(".toolcell/toolcell.db-wal").exists());

    let restoring = include_str!("../../../docs/backups.md").split_once("## Restoring").unwrap().1;
    let steps = restoring.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    succeed(std::process::Command::new("/bin/sh").args(["-ec", steps]).current_dir(site.path("")));
    let recorded = records(&site, &[]).len() as u64;
    let restored = count(&site.serve()) - 1;
    assert!((before..after_the_backup).contains(&restored), "{before} {restored} {after_the_backup}");
    // A call is recorded before it writes.
    assert!((restored..=restored + 1).contains(&recorded), "{restored} {recorded}");
}

#[test]
fn a_backup_replaces_nothing_and_says_when_there_is_nothing_to_copy() {
    let site = Site::cold("");
    let refusal = |file| site.run(&["backup", file]).expect(2).stderr;
    assert_has(&refusal("new.db"), "there is no database at");
    site.run(&["audit"]).expect(0);
    site.write("notes", "mine");
    site.write("stale.db-wal", "");
    std::os::unix::fs::symlink("absent", site.path("link")).unwrap();
    for taken in ["notes", "data", "link", ".toolcell/toolcell.db"] {
        assert_has(&refusal(taken), "a backup replaces nothing");
    }
    assert_has(&refusal("stale.db"), "-wal file");
    assert_has(&refusal("absent/new.db"), "its directory must exist");
    site.write("toolcell.toml", "database = 'postgres:///toolcell'");
    assert_has(&refusal("new.db"), "pg_dump");
    assert_eq!(site.read("notes"), "mine");
    let mut names: Vec<_> =
        fs::read_dir(site.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, [".toolcell", "data", "link", "notes", "stale.db-wal", "toolcell.toml"]);
}

#[test]
fn a_backup_before_an_upgrade_leaves_both_files_at_the_old_schema() {
    let site = Site::cold("");
    fs::create_dir(site.path(".toolcell")).unwrap();
    let open = |file| rusqlite::Connection::open(site.path(file)).unwrap();
    open(".toolcell/toolcell.db")
        .execute_batch(include_str!("../../../host/store/tests/all/version-1.sql"))
        .unwrap();
    site.run(&["backup", "backup.db"]).expect(0);
    for file in [".toolcell/toolcell.db", "backup.db"] {
        let both = "SELECT user_version, (SELECT count(*) FROM kv) FROM pragma_user_version";
        assert_eq!(open(file).query_one(both, [], |row| Ok((row.get(0)?, row.get(1)?))), Ok((1, 3)));
    }
}
