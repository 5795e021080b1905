use toolcell_sdk::serde_json::json;

use super::{Workspace, assert_fails};
use crate::budget::{Budget, Stop};
use crate::glob::glob;
use crate::list::list;
use crate::walk::Walker;

fn project() -> Workspace {
    Workspace::with(&[
        ("src/b.rs", ""),
        ("src/deep/c.rs", ""),
        ("a.rs", ""),
        ("target/d.rs", ""),
        (".env", ""),
    ])
}

#[test]
fn a_listing_is_sorted_and_enters_skipped_directories_only_by_path() {
    let ws = project();
    assert_eq!(
        ws.call::<list>(json!({})).unwrap(),
        "/ws (writable):\n  .env\n  a.rs\n  src/\n  src/b.rs\n  src/deep/\n  target/ (not entered)"
    );
    assert_eq!(ws.call::<list>(json!({"path": "target"})).unwrap(), "/ws/target:\n  d.rs");
    assert_fails(ws.call::<list>(json!({"path": "a.rs"})), "view tool");
}

#[test]
fn too_many_entries_cost_a_listing_its_depth_and_a_glob_its_end() {
    let ws = Workspace::with(&[("z", "")]);
    (0..400).for_each(|number| ws.write(&format!("big/{number:0>100}"), ""));
    let listing = ws.call::<list>(json!({})).unwrap();
    assert!(listing.contains("  big/\n  z\n[Only 1 level"), "{listing}");
    assert!(ws.call::<glob>(json!({"pattern": "*"})).unwrap().contains("[Stopped early: the result is full"));
}

#[test]
fn a_glob_matches_names_anywhere_and_paths_from_the_root() {
    let ws = project();
    let find = |pattern: &str| ws.call::<glob>(json!({"pattern": pattern}));
    assert_eq!(
        find("*.rs").unwrap(),
        "/ws/a.rs\n/ws/src/b.rs\n/ws/src/deep/c.rs\n[Entered only when given as `path`: /ws/target]"
    );
    assert_eq!(find("./*.rs").unwrap(), "/ws/a.rs");
    assert_eq!(find("*/*.{rs,c}").unwrap(), "/ws/src/b.rs\n[Entered only when given as `path`: /ws/target]");
    assert_eq!(find("target/**/*.rs").unwrap(), "/ws/target/d.rs");
    assert_eq!(find(ws.path("src/*/c.*").to_str().unwrap()).unwrap(), "/ws/src/deep/c.rs");
    assert!(find("missing/*").unwrap().ends_with("or the list tool.]"));
    assert_fails(find("[a"), "not valid");
}

#[test]
fn a_walk_ends_when_its_budget_does() {
    let ws = project();
    let outcome = Walker::new(Budget::with_fuel(1)).walk(ws.0.path(), 9, &mut |_, _| Ok(()));
    assert_eq!(outcome, Err(Stop::BudgetSpent));
}

#[cfg(unix)]
#[test]
fn symlinks_and_special_files_are_shown_and_never_opened() {
    let ws = Workspace::with(&[("a", "needle")]);
    std::os::unix::fs::symlink(".", ws.path("loop")).unwrap();
    let _socket = std::os::unix::net::UnixListener::bind(ws.path("socket")).unwrap();
    assert_eq!(
        ws.call::<list>(json!({"depth": 5})).unwrap(),
        "/ws (writable):\n  a\n  loop (symlink)\n  socket (special file)"
    );
    assert_eq!(
        ws.call::<crate::search::search>(json!({"pattern": "needle"})).unwrap(),
        "/ws/a\n1:needle\n[Not searched, since it is binary or in an encoding that cannot be read: /ws/socket]\n\
         [Symlinks are followed only when given as `path`: /ws/loop]"
    );
    assert_fails(ws.call::<crate::view::view>(json!({"path": "socket"})), "regular file");
}
