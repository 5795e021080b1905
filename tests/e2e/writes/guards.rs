//! A commit can do nothing that the grant forbids to an ordinary write.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Outcome, Server, Site};

fn site(settings: &str) -> Site {
    let site = Site::new(&format!(
        "[plugins.commit]\nsource = '${{GUESTS}}/commit.wasm'\ndirs = [\n\
         {{ host = 'data', guest = '/data', access = 'write', {settings} }},\n\
         {{ host = 'docs', guest = '/data/docs' }}]"
    ));
    site.write("docs/a", "old");
    site
}

fn commit(server: &Server<'_>, files: Value, held_open: &[&str]) -> Outcome {
    server.call("commit", json!({"files": files, "held_open": held_open}))
}

fn names(site: &Site) -> Vec<String> {
    fs::read_dir(site.path("data"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().display().to_string())
        .collect()
}

#[test]
fn a_commit_stays_within_the_writable_directories() {
    let site = site("quota = '1MiB'");
    std::os::unix::fs::symlink("../docs", site.path("data/out")).unwrap();
    let server = site.serve();
    for (path, reason) in [
        ("/data/docs/a", "read"),
        ("/data/../docs/a", "leads outside"),
        ("/data/out/a", "leads outside"),
        ("/data/.toolcell-commit", "host's own"),
    ] {
        let outcome = commit(&server, json!([["/data/first", 1], [path, 1]]), &[]).expect("denied");
        assert!(outcome.receipt()["refusals"][0]["reason"].as_str().unwrap().contains(reason), "{outcome:?}");
    }
    assert!(commit(&server, json!([["/elsewhere", 1]]), &[]).text().contains("no writable directory"));
    let many: Vec<_> = (0..1001).map(|number| (format!("/data/{number}"), 0)).collect();
    assert!(commit(&server, json!(many), &[]).text().contains("at most 1,000"));
    assert_eq!((names(&site), &*site.read("docs/a")), (vec!["out".to_owned()], "old"));
}

#[test]
fn a_guest_cannot_write_an_undo_log() {
    let site = site("quota = '1MiB'");
    let server = site.serve();
    let outcome = server.call("commit_in_place", json!({"path": "/data/.Toolcell-Commit"}));
    assert!(outcome.receipt()["refusals"].to_string().contains("host's own"), "{outcome:?}");
    assert_eq!(names(&site), [""; 0]);
}

#[test]
fn a_commit_is_charged_for_what_it_adds_in_the_end() {
    let site = site("quota = 1000, max_files = 3");
    let server = site.serve();
    commit(&server, json!([["/data/a", 1000]]), &[]).expect("ok");
    // A full directory can still be edited, and its space moved about.
    commit(&server, json!([["/data/a", 1000]]), &[]).expect("ok");
    commit(&server, json!([["/data/a", 400], ["/data/b", 600]]), &[]).expect("ok");
    for (files, held_open) in [
        (json!([["/data/a", 401]]), &[][..]),
        (json!([["/data/c/d", 0]]), &[]),
        // The old file would go on taking its space.
        (json!([["/data/a", 400]]), &["/data/a"]),
    ] {
        let outcome = commit(&server, files, held_open).expect("denied");
        assert!(outcome.text().contains("quota is full"), "{outcome:?}");
    }
    assert_eq!((names(&site).len(), site.read("data/a").len()), (2, 400));
}
