use std::io;
use std::path::Path;

use toolcell_sdk::ErrorKind;
use toolcell_sdk::serde_json::json;
use toolcell_sdk::testing::grant_dirs;

use super::{Workspace, assert_fails};
use crate::edit::{create, replace};
use crate::failure::explain;
use crate::glob::glob;
use crate::list::list;
use crate::view::view;

#[test]
fn a_path_outside_the_grants_is_denied_and_names_them() {
    let ws = Workspace::with(&[]);
    let root = ws.0.path().to_str().unwrap();
    for path in ["/elsewhere/a", "../a", &format!("{root}-sibling/a"), &format!("{root}/a/../../b")] {
        let error = ws.call::<view>(json!({"path": path})).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Denied);
        assert!(error.message().contains(&format!("{root} (writable)")), "{error}");
    }
    assert_fails(ws.call::<glob>(json!({"pattern": "../*"})), "outside every granted directory");
}

#[test]
fn without_a_grant_everything_is_denied() {
    let ws = Workspace::with(&[]);
    grant_dirs(vec![]);
    assert_eq!(ws.call::<list>(json!({})).unwrap_err().kind(), ErrorKind::Denied);
}

#[test]
fn a_refusal_by_the_sandbox_is_denied() {
    assert_eq!(explain(&io::ErrorKind::PermissionDenied.into(), Path::new("/a")).kind(), ErrorKind::Denied);
}

#[test]
fn a_relative_path_means_the_same_file_for_reading_and_writing() {
    let (read_only, writable) =
        (Workspace::with(&[("a", "one")]), Workspace::with(&[("a", "one"), ("b", "two")]));
    grant_dirs(vec![read_only.grant(false), writable.grant(true)]);
    assert_eq!(writable.call::<view>(json!({"path": "b"})).unwrap(), "     1\ttwo");
    let error = writable.call::<replace>(json!({"path": "a", "old_str": "one"})).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied);
    assert_eq!((read_only.read("a"), writable.read("a")), ("one".into(), "one".into()));
}

#[test]
fn a_new_relative_path_goes_to_a_writable_grant() {
    let (read_only, writable) = (Workspace::with(&[]), Workspace::with(&[]));
    grant_dirs(vec![read_only.grant(false), writable.grant(true)]);
    writable.call::<create>(json!({"path": "new", "file_text": "x"})).unwrap();
    assert_eq!(writable.read("new"), "x");
}
