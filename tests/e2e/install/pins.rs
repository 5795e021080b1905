use super::support::*;
use crate::harness::{Site, guest};

#[test]
fn bytes_other_than_the_pinned_do_not_run() {
    let site = installed(&guest("echo"));
    run(&site, "check", 0);
    site.write("p.wasm", rebuilt_echo());
    refused(&site, "check", 1, "that the lock file pins; review and pin it with `toolcell update p`");
    std::fs::remove_file(site.path("toolcell.lock")).unwrap();
    has(&run(&site, "check", 0), &[&digest(&rebuilt_echo())]);
}

#[test]
fn editing_the_source_does_not_shed_the_pin() {
    let site = installed(&guest("echo"));
    site.write("q.wasm", rebuilt_echo());
    site.paste("source = 'q.wasm'");
    refused(&site, "check", 1, "`source` is not the one that the lock file pins");
    has(&run(&site, "update --yes", 0), &["its code, but not its tools"]);
    run(&site, "check", 0);
}

#[test]
fn a_remote_source_without_a_pin_is_not_even_fetched() {
    let origin = super::web::serving(guest("echo"));
    let site = Site::new(&format!("[plugins.p]\nsource = '{}'\n", origin.at("/p.wasm")));
    refused(&site, "check", 1, "only once the lock file pins it");
    assert_eq!(origin.connections(), 0);
    run(&site, "update --yes", 0);
    run(&site, "check", 0);
}

#[test]
fn a_damaged_lock_file_is_an_error_and_unpins_nothing() {
    let site = installed(&guest("echo"));
    let lock = site.read("toolcell.lock");
    for (damaged, why) in [
        (
            lock.replace("version = 1", "version = 3\nmore = 1"),
            "toolcell.lock:2: version: this toolcell reads up to version 2",
        ),
        (lock.replace("sha256:", "sha256:0"), "64 hex digits"),
        (format!("<<<<<<< HEAD\n{lock}"), "toolcell.lock:1: not valid TOML"),
        (String::new(), "needs `version`"),
    ] {
        site.write("toolcell.lock", damaged);
        refused(&site, "check", 2, why);
    }
    site.write("toolcell.lock", format!("\u{feff}{}", lock.replace('\n', "\r\n")));
    run(&site, "check", 0);
}

#[test]
fn no_grant_can_write_the_lock_file() {
    let site = installed(&guest("probe"));
    std::fs::rename(site.path("toolcell.lock"), site.path("data/pins")).unwrap();
    std::os::unix::fs::symlink("data/pins", site.path("toolcell.lock")).unwrap();
    site.paste("dirs = [{ host = 'data', guest = '/data', access = 'write' }]");
    refused(&site, "check", 2, "would expose the lock file");
}

#[test]
fn renaming_a_table_does_not_shed_its_pin() {
    for (source, then) in [("p.wasm", "check"), ("./p.wasm", "tools"), ("p.wasm", "remove p")] {
        let site = installed(&guest("echo"));
        site.write("toolcell.toml", format!("[plugins.q]\nsource = '{source}'\n"));
        site.run(&then.split(' ').collect::<Vec<_>>());
        site.write("p.wasm", rebuilt_echo());
        refused(&site, "check", 1, "that the lock file pins; review and pin it with `toolcell update q`");
        run(&site, "update q --yes", 0);
        run(&site, "check", 0);
    }
}

#[test]
fn a_pin_whose_table_was_renamed_is_warned_of() {
    const WARNING: &str = "pins `p`, which has no table";
    let site = installed(&guest("echo"));
    let server = site.serve();
    assert!(!server.log().contains(WARNING));
    site.write("toolcell.toml", site.read("toolcell.toml").replace("plugins.p", "plugins.q"));
    server.wait_for_log(WARNING);
    for line in ["check", "check --json", "tools"] {
        has(&run(&site, line, 0), &[WARNING]);
    }
    run(&site, "update q --yes", 0);
    run(&site, "remove p", 0);
    assert!(!run(&site, "check", 0).contains("has no table"));
}
