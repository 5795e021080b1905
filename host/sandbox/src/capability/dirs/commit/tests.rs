//! Commits on real directories, stopped at every point where a kill could stop them.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::apply::apply;
use super::plan::{Cause, CommitError, FileChange, SAME_FILE, plan};
use super::undo_log::UndoLog;
use crate::capability::host_interfaces::files::{Change, Expected};

/// Two granted directories, `0` and `1`, beside a file that is in neither.
struct Roots(TempDir);

type Tree = BTreeMap<String, String>;

impl Roots {
    fn new() -> Self {
        let roots = Self(TempDir::new().unwrap());
        for name in ["0/a", "0/dir/b", "0/gone", "1/c", "outside"] {
            fs::create_dir_all(roots.path(name).parent().unwrap()).unwrap();
            fs::write(roots.path(name), "old").unwrap();
        }
        roots
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn tree(&self) -> Tree {
        fn add(top: &Path, dir: &Path, tree: &mut Tree) {
            for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
                let name = path.strip_prefix(top).unwrap().display().to_string();
                tree.insert(name, fs::read_to_string(&path).unwrap_or_default());
                if path.symlink_metadata().unwrap().is_dir() {
                    add(top, &path, tree);
                }
            }
        }
        let mut tree = Tree::new();
        add(self.0.path(), self.0.path(), &mut tree);
        tree
    }

    fn commit_with(&self, requests: &[FileChange], checkpoint: &mut dyn FnMut()) -> Result<(), CommitError> {
        let roots = 0..=requests.iter().map(|request| request.root).max().unwrap();
        let mut logs: Vec<_> =
            roots.map(|root| UndoLog::lock(&self.path(&root.to_string())).unwrap()).collect();
        let steps = plan(&logs, requests)?;
        apply(&mut logs, &steps, checkpoint)
    }

    fn commit(&self, requests: &[FileChange]) -> Result<(), CommitError> {
        self.commit_with(requests, &mut || {})
    }

    /// Gives false if the commit ended before that point.
    fn stop_at(&self, requests: &[FileChange], mut point: usize) -> bool {
        let mut stop = || point = point.checked_sub(1).unwrap_or_else(|| resume_unwind(Box::new(())));
        catch_unwind(AssertUnwindSafe(|| self.commit_with(requests, &mut stop).unwrap())).is_err()
    }

    /// Stops `everything()` when `0/a` is new and `1/c` is not.
    fn half_changed() -> Self {
        let stopped = (0..).map(|point| (Self::new(), point)).find(|(roots, point)| {
            assert!(roots.stop_at(&everything(), *point));
            roots.tree()["0/a"] == "new"
        });
        stopped.unwrap().0
    }
}

fn request(path: &str, contents: Option<&str>) -> FileChange {
    let (root, rest) = path.split_once('/').unwrap();
    let change = Change {
        path: path.to_owned(),
        follow_symlink: true,
        expected: Expected::Anything,
        contents: contents.map(Into::into),
        moved_from: None,
    };
    FileChange { root: root.parse().unwrap(), path: rest.into(), change }
}

fn write(path: &str) -> FileChange {
    request(path, Some("new"))
}

fn everything() -> Vec<FileChange> {
    let writes = ["0/a", "0/dir/b", "0/x/y/made", "0/x/z/made", "1/c", "1/d"].map(write);
    writes.into_iter().chain([request("0/gone", None), request("0/never/there", None)]).collect()
}

#[test]
fn a_commit_stopped_at_any_point_ends_wholly_old_or_wholly_new() {
    for requests in [everything(), vec![write("0/a")], vec![write("0/x/y/made")], vec![request("0/a", None)]]
    {
        let whole = Roots::new();
        let old = whole.tree();
        whole.commit(&requests).unwrap();
        let new = whole.tree();
        assert!(new != old && !new.keys().any(|name| name.contains(".toolcell")), "{new:?}");
        for order in [["0", "1"], ["1", "0"]] {
            let mut ends = Vec::new();
            for point in 0.. {
                let roots = Roots::new();
                if !roots.stop_at(&requests, point) {
                    break;
                }
                // Other programs never miss a file that is being replaced.
                assert!(new.keys().all(|name| !old.contains_key(name) || roots.path(name).exists()));
                order.iter().for_each(|root| drop(UndoLog::lock(&roots.path(root)).unwrap()));
                let tree = roots.tree();
                assert!(tree == old || tree == new, "stopped at {point}: {tree:?}");
                ends.push(tree == new);
            }
            assert!(ends.is_sorted() && ends.contains(&false) && ends.contains(&true), "{ends:?}");
        }
    }
}

#[test]
fn a_file_that_another_program_writes_meanwhile_fails_the_whole_commit() {
    let roots = Roots::new();
    let mut expected = roots.tree();
    let mut interfere = || {
        if fs::read(roots.path("0/a")).unwrap() == b"new" {
            fs::write(roots.path("1/c"), "theirs").unwrap();
        }
    };
    let fault = roots.commit_with(&everything(), &mut interfere).unwrap_err();
    assert!(matches!(fault, CommitError { index: 4, cause: Cause::Changed }), "{fault:?}");
    expected.insert("1/c".into(), "theirs".into());
    assert_eq!(roots.tree(), expected);
}

#[test]
fn two_spellings_of_one_file_fail_the_whole_commit() {
    for pair in
        [[write("0/a"), write("0/a")], [write("0/x/b"), write("0/x/b")], [request("0/a", None), write("0/a")]]
    {
        let roots = Roots::new();
        let (before, mut logs) = (roots.tree(), vec![UndoLog::lock(&roots.path("0")).unwrap()]);
        // Planned one by one, they get past the comparison of paths, as `a` and `A` do on macOS.
        let steps: Vec<_> = pair.chunks(1).flat_map(|request| plan(&logs, request).unwrap()).collect();
        let fault = apply(&mut logs, &steps, &mut || {}).unwrap_err();
        assert!(matches!(fault, CommitError { index: 1, cause: Cause::Invalid(SAME_FILE) }), "{fault:?}");
        drop(logs);
        assert_eq!(roots.tree(), before);
    }
}

#[test]
fn undoing_spares_what_a_person_edited_after_the_kill() {
    let (roots, mut expected) = (Roots::half_changed(), Roots::new().tree());
    fs::write(roots.path("0/a"), "mended by hand").unwrap();
    UndoLog::lock(&roots.path("0")).unwrap();
    expected.insert("0/a".into(), "mended by hand".into());
    assert_eq!(roots.tree(), expected);
}

#[test]
fn a_log_that_was_copied_into_the_directory_is_not_obeyed() {
    let roots = Roots::half_changed();
    fs::copy(roots.path("0/.toolcell-commit"), roots.path("copy")).unwrap();
    fs::rename(roots.path("copy"), roots.path("0/.toolcell-commit")).unwrap();
    let before = roots.tree();
    let error = UndoLog::lock(&roots.path("0")).err().unwrap();
    assert!(error.to_string().contains("no host wrote"), "{error}");
    assert_eq!(roots.tree(), before);
}

#[test]
fn a_file_whose_old_version_was_cleaned_away_is_not_removed_too() {
    let roots = Roots::half_changed();
    let spares = roots.tree().into_keys().filter(|name| name.contains(".toolcell-commit-"));
    spares.for_each(|name| fs::remove_file(roots.path(&name)).unwrap());
    UndoLog::lock(&roots.path("0")).unwrap();
    assert_eq!(roots.tree()["0/a"], "new");
}

#[test]
fn a_cut_off_log_is_cleared_and_somebodys_file_of_that_name_is_kept() {
    for (text, is_ours) in [("{\"Int", true), ("{\"Intent\":{\"id", true), ("\0\0", true), ("notes", false)] {
        let roots = Roots::new();
        fs::write(roots.path("0/.toolcell-commit"), text).unwrap();
        assert_eq!(UndoLog::lock(&roots.path("0")).is_ok(), is_ours, "{text}");
        assert_eq!(roots.tree().contains_key("0/.toolcell-commit"), !is_ours);
    }
}

#[test]
fn whoever_may_write_in_the_directory_may_write_its_log() {
    for (dir, log) in [(0o755, 0o644), (0o775, 0o664), (0o777, 0o666)] {
        let roots = Roots::new();
        fs::set_permissions(roots.path("0"), Permissions::from_mode(dir)).unwrap();
        let _locked = UndoLog::lock(&roots.path("0")).unwrap();
        assert_eq!(roots.path("0/.toolcell-commit").metadata().unwrap().mode() & 0o777, log);
    }
}

#[test]
fn a_link_in_the_logs_place_is_not_written_through() {
    for link in [symlink, fs::hard_link] as [fn(PathBuf, PathBuf) -> _; 2] {
        let roots = Roots::new();
        link(roots.path("outside"), roots.path("0/.toolcell-commit")).unwrap();
        assert!(UndoLog::lock(&roots.path("0")).is_err());
        assert_eq!(roots.tree()["outside"], "old");
    }
}

#[test]
fn a_directory_has_one_commit_at_a_time() {
    let roots = Roots::new();
    let first = UndoLog::lock(&roots.path("0")).unwrap();
    assert_eq!(UndoLog::lock(&roots.path("0")).err().unwrap().kind(), ErrorKind::WouldBlock);
    drop(first);
    UndoLog::lock(&roots.path("0")).unwrap();
}

#[test]
fn a_file_keeps_its_mode_when_it_is_replaced_or_moved_and_a_symlink_stays_one() {
    let roots = Roots::new();
    for (name, mode) in [("0/a", 0o4750), ("0/gone", 0o640)] {
        fs::set_permissions(roots.path(name), Permissions::from_mode(mode)).unwrap();
    }
    symlink("../a", roots.path("0/dir/link")).unwrap();
    let mut moved = write("1/moved");
    moved.change.moved_from = Some(1);
    roots.commit(&[write("0/dir/link"), request("0/gone", None), moved]).unwrap();
    let mode = |name| roots.path(name).metadata().unwrap().mode() & 0o7777;
    assert_eq!((mode("0/a"), mode("1/moved"), &*roots.tree()["0/a"]), (0o750, 0o640, "new"));
    assert!(roots.path("0/dir/link").is_symlink());
}

#[test]
fn one_change_that_cannot_be_made_stops_them_all() {
    let roots = Roots::new();
    symlink("../outside", roots.path("0/out")).unwrap();
    symlink("..", roots.path("0/up")).unwrap();
    symlink("dir", roots.path("0/alias")).unwrap();
    symlink("nothing", roots.path("0/broken")).unwrap();
    fs::hard_link(roots.path("outside"), roots.path("0/shared")).unwrap();
    let expecting = |expected| {
        let mut request = write("0/a");
        request.change.expected = expected;
        request
    };
    let before = roots.tree();
    for (last, expected) in [
        (write("0/out"), "leads outside"),
        (write("0/up/outside"), "leads outside"),
        (request("0/../outside", None), "leads outside"),
        (write("0/shared"), "hard link"),
        (write("0/dir/.TOOLCELL-commit-1"), "host's own"),
        (write("0/.tool\u{200C}cell-commit"), "host's own"),
        (write("0/dir"), "is a directory"),
        (write("0/"), "cannot name a file"),
        (write("0/missing/../../outside"), "cannot name a file"),
        (write("0/a/below"), "treats a file as a directory"),
        (write("0/made/below"), "treats a file as a directory"),
        (write("0/alias/b"), "the same file"),
        (write("0/broken"), "broken symlink"),
        (write(&format!("0/{}a", "d/".repeat(100))), "directories deep"),
        (write(&format!("0/missing/{}", "n".repeat(300))), "too long"),
        (expecting(Expected::Absent), "Changed"),
        (expecting(Expected::Contents("ol".into())), "Changed"),
        (expecting(Expected::Contents("odd".into())), "Changed"),
    ] {
        let fault = roots.commit(&[write("0/dir/b"), write("0/made"), last]).unwrap_err();
        assert!(fault.index == 2 && format!("{fault:?}").contains(expected), "{expected}: {fault:?}");
        assert_eq!(roots.tree(), before, "{expected}");
    }
}
