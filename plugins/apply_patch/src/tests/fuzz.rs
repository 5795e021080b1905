//! A seeded fuzzer of whole calls, against a map of the files that they should leave.
//!
//! `FUZZ_SECONDS` makes it go on past its usual seeds.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use toolcell_sdk::serde_json::{Value, json};

use super::{Workspace, patch, updated};
use crate::diff::parse_creation;

/// Each spelling, and the file that it names.
const PATHS: [(&str, Option<&str>); 10] = [
    ("a", Some("a")),
    ("./a", Some("a")),
    ("b", Some("b")),
    ("a/b", Some("a/b")),
    ("d", Some("d")),
    ("d/e", Some("d/e")),
    ("d//./e", Some("d/e")),
    ("n/m/o", Some("n/m/o")),
    ("d/../a", None),
    ("b/", None),
];
const DIFFS: [&str; 6] = ["+x\n+", "+y", "-x\n+y", "-y\n+x", " x\n+x", ""];

type Files = BTreeMap<&'static str, String>;

/// None if the operation cannot be carried out.
fn follow(files: &mut Files, operation: &Value, path: Option<&'static str>) -> Option<()> {
    let (path, diff) = (path?, operation["diff"].as_str());
    match (operation["type"].as_str()?, files.remove(path)) {
        ("create_file", None) => _ = files.insert(path, parse_creation(diff?).ok()?),
        ("update_file", Some(text)) => _ = files.insert(path, updated(&text, diff?).ok()?.text),
        ("delete_file", Some(_)) if diff.is_none_or(str::is_empty) => {}
        _ => return None,
    }
    Some(())
}

fn check(rng: &mut Rng) {
    let start = [("a", "x\n"), ("d/e", "y\n")];
    let workspace = Workspace::with(&start);
    let mut files: Files = start.into_iter().map(|(path, text)| (path, text.to_owned())).collect();
    let (before, mut operations, mut is_sound) = (workspace.tree(), Vec::new(), true);
    for _ in 0..rng.usize(1..40) {
        let (spelling, path) = rng.choice(PATHS).unwrap();
        let kind = rng.choice(["create_file", "update_file", "delete_file"]).unwrap();
        let operation = json!({"type": kind, "path": spelling, "diff": DIFFS.get(rng.usize(..8))});
        // Most are unsound, and one of those ends the call, so few are let through.
        let mut next = files.clone();
        match follow(&mut next, &operation, path) {
            Some(()) => files = next,
            None if rng.u8(..50) == 0 => is_sound = false,
            None => continue,
        }
        operations.push(operation);
    }
    if operations.is_empty() {
        return;
    }
    let (outcome, mut after, operations) = (patch(&operations), workspace.tree(), json!(operations));
    if let Err(error) = outcome {
        // The map knows nothing of a file that is in a directory's way, or the reverse.
        let may_clash = ["\"a/b\"", "\"d\""].iter().any(|path| operations.to_string().contains(path));
        assert!(!is_sound || may_clash, "{operations}: {error}");
        return assert_eq!(after, before, "{operations}");
    }
    assert!(is_sound, "{operations}");
    let mut expected: Vec<_> = files.iter().map(|(path, text)| format!("{path}={text}")).collect();
    expected.sort();
    after.retain(|entry| entry.contains('='));
    assert_eq!(after, expected, "{operations}");
}

#[test]
fn fuzz_operations_change_all_their_files_or_none() {
    let seconds = std::env::var("FUZZ_SECONDS").map_or(0, |seconds| seconds.parse().unwrap());
    let (end, mut seed) = (Instant::now() + Duration::from_secs(seconds), 0);
    while seed < 200 || Instant::now() < end {
        check(&mut Rng::with_seed(seed));
        seed += 1;
    }
    println!("{seed} calls");
}
