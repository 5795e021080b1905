use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use toolcell_sdk::serde_json::{Value, json};
use toolcell_sdk::testing::grant_dirs;

use super::{Workspace, assert_fails, create, delete, patch, update};

#[test]
fn each_operation_sees_those_before_it() {
    let ws = Workspace::with(&[("a", "1\n"), ("b", "old"), ("c", "")]);
    let report = patch(&[
        update("a", "-1\n+2"),
        update("./a", "-2\n+3"),
        delete("b"),
        create("b", "+new"),
        delete("c"),
        create("d/e/f", "+x"),
        update("d/e/f", "-x\n+y"),
        create("g", ""),
        delete("g"),
    ]);
    assert_eq!(report.unwrap()["status"], "applied");
    assert_eq!(ws.tree(), ["a=3\n", "b=new", "d", "d/e", "d/e/f=y"]);
}

#[test]
fn one_operation_that_cannot_be_done_stops_them_all() {
    let ws = Workspace::with(&[("a", "1\n"), ("b", "x\n"), ("binary", "x\n\0"), ("dir/c", "")]);
    symlink("b", ws.path("link")).unwrap();
    let before = ws.tree();
    for (last, expected) in [
        (update("b", "-y"), r#"Operation 4 (update_file "b"): hunk 1 does not fit"#),
        (create("b", "+y"), "the file exists"),
        (update("dir/c", "+y"), "does not exist"),
        (delete("gone"), "does not exist"),
        (delete("dir"), "is a directory"),
        (update("binary", "-x"), "binary or not UTF-8"),
        (update("link", "-x"), "is a symlink"),
        (create("b/c", ""), "treats a file as a directory"),
        (create("/elsewhere/c", ""), "outside every granted directory"),
        // Only the commit finds these.
        (create("new/deep/file/below", ""), "No file was changed"),
        (create("new", ""), "treats a file as a directory"),
    ] {
        assert_fails(
            &[update("a", "-1\n+2"), delete("dir/c"), create("new/deep/file", "+z"), last],
            expected,
        );
        assert_eq!(ws.tree(), before);
    }
}

#[test]
fn a_file_under_two_names_loses_no_update() {
    let ws = Workspace::with(&[("dir/a", "1\n2\n")]);
    symlink("dir", ws.path("alias")).unwrap();
    assert_fails(&[update("dir/a", "-1"), update("alias/a", "-2")], "names the same file");
    assert_eq!(ws.tree(), ["alias", "dir", "dir/a=1\n2\n"]);
}

#[test]
fn deleting_or_replacing_a_symlink_leaves_its_target() {
    let ws = Workspace::with(&[("a", "1")]);
    ["b", "c"].iter().for_each(|name| symlink(ws.path("a"), ws.path(name)).unwrap());
    patch(&[delete("b"), delete("c"), create("c", "+2")]).unwrap();
    assert_eq!(ws.tree(), ["a=1", "c=2"]);
}

#[test]
fn a_script_stays_executable() {
    let ws = Workspace::with(&[("run", "1\n")]);
    fs::set_permissions(ws.path("run"), Permissions::from_mode(0o750)).unwrap();
    patch(&[update("run", "-1\n+2")]).unwrap();
    assert_eq!(ws.path("run").metadata().unwrap().permissions().mode() & 0o777, 0o750);
    assert_eq!(ws.tree(), ["run=2\n"]);
}

#[test]
fn read_only_files_are_checked_and_left_alone() {
    let ws = Workspace::with(&[("a", "1\n")]);
    grant_dirs(vec![ws.grant(false)]);
    let report = patch(&[update("a", "-1\n+2")]).unwrap();
    assert_eq!(report["status"], "checked");
    assert_eq!(report["operations"][0], update("a", "-1\n+2"));
    assert_fails(&[update("a", "-2")], "does not fit");
    assert_eq!(ws.tree(), ["a=1\n"]);
}

#[test]
fn a_patch_spans_writable_grants_but_no_read_only_one() {
    let [docs, one, two] = ["a", "b", "c"].map(|name| Workspace::with(&[(name, "1\n")]));
    grant_dirs(vec![docs.grant(false), one.grant(true), two.grant(true)]);
    assert_fails(&[delete("b"), delete("a")], "in a read-only directory");
    patch(&[delete("b"), update("c", "-1\n+2"), create("d", "")]).unwrap();
    assert_eq!([docs.tree(), one.tree(), two.tree()], [["a=1\n"], ["d="], ["c=2\n"]]);
}

#[test]
fn oversized_files_and_patches_are_refused() {
    let big = format!("a\n{}", "x".repeat(5 << 20));
    let names = ["1", "2", "3", "4", "5"];
    let ws = Workspace::with(&names.map(|name| (name, &*big)));
    assert_fails(&names.map(|name| update(name, "-a")), "Update fewer");
    fs::write(ws.path("1"), big.repeat(2)).unwrap();
    assert_fails(&[update("1", "-a")], "Ask for it to be split");
}

fn moved(path: &str, to: &str) -> Value {
    json!({"type": "update_file", "path": path, "move_to": to})
}

#[test]
fn files_move_with_their_modes_in_any_order() {
    let ws = Workspace::with(&[("a", "1\n"), ("b", "\0"), ("c", "3\n")]);
    let modes = [0o750, 0o600, 0o444];
    for (name, mode) in ["a", "b", "c"].into_iter().zip(modes) {
        fs::set_permissions(ws.path(name), Permissions::from_mode(mode)).unwrap();
    }
    let report = patch(&[
        update("a", "*** Move to: spare\n@@\n-1\n+2"),
        moved("b", "a"),
        moved("spare", "b"),
        update("c", "*** Move to: d/c\n@@\n 3\n"),
        create("c", "+new"),
    ]);
    assert_eq!(report.unwrap()["messages"].to_string().matches("Moved").count(), 3);
    assert_eq!(ws.tree(), ["a=\0", "b=2\n", "c=new", "d", "d/c=3\n"]);
    assert_eq!(
        ["b", "a", "d/c"].map(|name| ws.path(name).metadata().unwrap().permissions().mode() & 0o777),
        modes
    );
    assert_fails(&[moved("a", "b")], "b exists");
    assert_fails(&[moved("a", "d")], "is a directory");
    assert_fails(&[moved("a", "/elsewhere")], "outside every granted directory");
}

#[test]
fn a_relative_move_stays_in_the_files_own_grant() {
    let [one, two] = ["a", "b"].map(|name| Workspace::with(&[(name, "")]));
    grant_dirs(vec![one.grant(true), two.grant(true)]);
    patch(&[moved("b", "c")]).unwrap();
    assert_eq!([one.tree(), two.tree()], [["a="], ["c="]]);
}

#[test]
fn returned_operations_spell_out_moves_and_appended_hunks() {
    let ws = Workspace::with(&[("f", "a\n\nb\n")]);
    let returned = |diff| patch(&[update("f", diff)]).unwrap()["operations"][0].clone();
    let with_move = |diff| json!({"type": "update_file", "path": "f", "diff": diff, "move_to": "g"});
    for grants in [vec![], vec![ws.grant(false)]] {
        grant_dirs(grants);
        assert_eq!(returned("*** Move to: g\n@@\n+x\n"), with_move("@@\n+x\n*** End of File\n"));
        assert_eq!(returned("*** Move to: g\n-a\r\n\n"), with_move("-a\r\n\n"));
        assert_eq!(returned("*** Move to: g"), with_move(""));
        for (given, expected) in [
            ("+x\n\n@@ a\n\n-b\n@@\n+y", "@@ a\n \n-b\n@@\n+x\n+y\n*** End of File\n"),
            (
                "+x\r\n@@\r\n-b\r\n*** End of File",
                "@@\r\n-b\r\n*** End of File\r\n@@\r\n+x\r\n*** End of File\r\n",
            ),
            ("@@ a\n+x\n@@\n\n-b\n*** End Patch", "@@ a\n+x\n@@\n\n-b\n*** End Patch"),
        ] {
            assert_eq!(returned(given), update("f", expected));
            let [meant, got] = [given, expected].map(|diff| super::updated("a\n\nb\n", diff).unwrap().text);
            assert_eq!(meant, got);
        }
    }
}
