use toolcell_sdk::serde_json::json;

use super::{Workspace, assert_fails};
use crate::edit::{create, insert, replace};

#[test]
fn create_makes_parents_and_overwrites() {
    let ws = Workspace::with(&[]);
    let write = |path, text| ws.call::<create>(json!({"path": path, "file_text": text}));
    assert_eq!(write("x/y/a", "one\ntwo\n").unwrap(), "Created /ws/x/y/a (2 lines).");
    assert_eq!(write("x/y/a", "1").unwrap(), "Overwrote /ws/x/y/a (1 line).");
    assert_eq!(ws.read("x/y/a"), "1");
    assert_fails(write("x", ""), "is a directory");
    assert_fails(write("x/y/a/b", ""), "treats a file as a directory");
}

#[test]
fn replace_keeps_the_bom_the_endings_and_the_final_newline() {
    for (before, old, new, after) in [
        ("\u{feff}a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "\u{feff}x\r\ny\r\nz\r\nc\r\n"),
        ("a\r\nb\r\nc", "\nb", "", "a\r\nc"),
        ("a\nb\r\nc\nd\r\ne\n", "b\nc", "x", "a\nx\nd\r\ne\n"),
        ("a\r\nb\nc\nd\n", "a\nb\nc", "a\nx\nc", "a\r\nx\nc\nd\n"),
        ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
        ("a\r\nb\r\n", "b\n", "c", "a\r\nc\r\n"),
        ("a\nb", "b", "c\n", "a\nc"),
        ("a\n", "a\n", "", ""),
    ] {
        let ws = Workspace::with(&[("a", before)]);
        ws.call::<replace>(json!({"path": "a", "old_str": old, "new_str": new})).unwrap();
        assert_eq!(ws.read("a"), after);
    }
}

#[test]
fn an_ambiguous_match_lists_its_lines_unless_all_are_meant() {
    let ws = Workspace::with(&[("a", "é\nbbb\né\n")]);
    assert_fails(ws.call::<replace>(json!({"path": "a", "old_str": "é"})), "at lines 1, 3.");
    assert_fails(ws.call::<replace>(json!({"path": "a", "old_str": "bb"})), "at lines 2, 2.");
    let all = ws.call::<replace>(json!({"path": "a", "old_str": "é", "new_str": "e", "replace_all": true}));
    assert_eq!(
        all.unwrap(),
        "Replaced 2 occurrences in /ws/a. The first now reads:\n     1\te\n     2\tbbb\n     3\te"
    );
    assert_eq!(ws.read("a"), "e\nbbb\ne\n");
}

#[test]
fn a_miss_points_at_the_nearest_text() {
    let ws = Workspace::with(&[("a", "top\nif x {\n\trun();\n}\n")]);
    let attempt = |old| ws.call::<replace>(json!({"path": "a", "old_str": old, "new_str": "top"}));
    assert_fails(attempt("if x {\n    run();"), "Line 2 starts the same text with other whitespace");
    assert_fails(attempt("if x {\n\tstop();"), "first line is at line 2");
    assert_fails(attempt("absent"), "View the file again");
    assert_fails(attempt(""), "old_str is empty");
    assert_fails(attempt("top"), "change nothing");
}

#[test]
fn insert_adds_whole_lines_in_the_style_of_the_file() {
    for (before, line, text, after) in [
        ("\u{feff}a\r\n", 0, "x\ny", "\u{feff}x\r\ny\r\na\r\n"),
        ("a\nb\n", 1, "x\n", "a\nx\nb\n"),
        ("a\nb\n", 1, "", "a\n\nb\n"),
        ("a\n", 1, "x", "a\nx\n"),
        ("a\r\nb", 2, "x\n", "a\r\nb\r\nx"),
        ("", 0, "x\n", "x\n"),
    ] {
        let ws = Workspace::with(&[("a", before)]);
        ws.call::<insert>(json!({"path": "a", "insert_line": line, "insert_text": text})).unwrap();
        assert_eq!(ws.read("a"), after);
    }
}

#[test]
fn insert_past_the_end_gives_the_valid_lines() {
    let ws = Workspace::with(&[("a", "one\n")]);
    assert_fails(
        ws.call::<insert>(json!({"path": "a", "insert_line": 2, "insert_text": "x"})),
        "to 1 (the end)",
    );
}

#[test]
fn files_that_an_edit_could_damage_are_refused() {
    let ws = Workspace::with(&[("big", &"a".repeat(9 << 20)), ("grows", &"a".repeat(1 << 20))]);
    ws.write("binary", b"a\0");
    ws.write("utf16", b"\xFF\xFEa\0\0");
    for (path, cause) in
        [("binary", "is binary"), ("utf16", "UTF-16"), ("big", "is over"), ("grows", "would grow")]
    {
        let input = json!({"path": path, "old_str": "a", "new_str": "b".repeat(99), "replace_all": true});
        assert_fails(ws.call::<replace>(input), cause);
    }
}

#[test]
fn other_encodings_are_edited_byte_for_byte() {
    let ws = Workspace::with(&[]);
    let cases: [(&[u8], &str, &str, &[u8]); 4] = [
        (b"\xFF\xFE\xE9\0\r\0\n\0", "é", "è\nx", b"\xFF\xFE\xE8\0\r\0\n\0x\0\r\0\n\0"),
        (b"\xFE\xFF\0a", "a", "🦀", b"\xFE\xFF\xD8\x3E\xDD\x80"),
        (b"caf\xE9 \x80\r\n", "f‹0xE9›", "f‹0xE8›s", b"caf\xE8s \x80\r\n"),
        (b"\xC3\xA9 \xFF", "é ", "éé", b"\xC3\xA9\xC3\xA9\xFF"),
    ];
    for (before, old, new, after) in cases {
        ws.write("a", before);
        ws.call::<replace>(json!({"path": "a", "old_str": old, "new_str": new})).unwrap();
        assert_eq!(std::fs::read(ws.path("a")).unwrap(), after);
    }
    assert_fails(ws.call::<replace>(json!({"path": "a", "old_str": "é", "new_str": "ü"})), "bytes for 'ü'");
    ws.write("a", "text");
    assert_fails(ws.call::<replace>(json!({"path": "a", "old_str": "t", "new_str": "‹0xE9›"})), "only UTF-8");
}

#[test]
fn a_miss_in_a_file_with_hidden_characters_says_how_to_write_them() {
    let ws = Workspace::with(&[("a", "top\nco\u{AD}op\n")]);
    for old in ["coop", r"co\u{AD}op"] {
        let edit = json!({"path": "a", "old_str": old, "new_str": "x"});
        assert_fails(ws.call::<replace>(edit), "needs escapes, first in line 2: ‹U+…›");
    }
}

#[test]
fn create_says_what_the_old_file_had_that_a_view_does_not_show() {
    let ws = Workspace::with(&[("a", "\u{feff}one\r\n")]);
    let write = |text| ws.call::<create>(json!({"path": "a", "file_text": text})).unwrap();
    assert!(!write("‹U+FEFF›two‹U+000D›\n").contains("Unlike"));
    assert_eq!(ws.read("a"), "\u{feff}two\r\n");
    let report = write("two\n");
    assert!(report.contains("no byte order mark") && report.contains("no CRLF"), "{report}");
}

#[cfg(unix)]
#[test]
fn an_edit_through_a_symlink_keeps_the_link_and_the_mode() {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    let ws = Workspace::with(&[("run", "old")]);
    fs::set_permissions(ws.path("run"), Permissions::from_mode(0o755)).unwrap();
    symlink("run", ws.path("soft")).unwrap();
    ws.call::<replace>(json!({"path": "soft", "old_str": "old", "new_str": "newer"})).unwrap();
    assert_eq!(ws.read("run"), "newer");
    assert!(ws.path("soft").is_symlink());
    assert_eq!(ws.path("run").metadata().unwrap().permissions().mode() & 0o777, 0o755);
}

#[test]
fn a_stray_byte_is_not_found_inside_a_character() {
    let ws = Workspace::with(&[]);
    let edit = |old, all| {
        ws.write("a", b"a \xE2\x80\x94 b\nsay \x93hi\x94\n");
        ws.call::<replace>(json!({"path": "a", "old_str": old, "new_str": "'", "replace_all": all}))
    };
    for all in [true, false] {
        assert!(edit("‹0x94›", all).unwrap().starts_with("Replaced 1 occurrence"));
        assert_eq!(std::fs::read(ws.path("a")).unwrap(), b"a \xE2\x80\x94 b\nsay \x93hi'\n");
    }
    for old in ["a ‹0xE2›", "‹0x80›", "‹0x94› b"] {
        assert_fails(edit(old, false), "not in the file");
    }
}

#[test]
fn the_byte_order_mark_stays_first_in_a_file_that_is_not_utf8() {
    let ws = Workspace::with(&[]);
    ws.write("a", b"\xEF\xBB\xBFone\nCaf\xE9\n");
    ws.call::<insert>(json!({"path": "a", "insert_line": 0, "insert_text": "‹0xE8›"})).unwrap();
    assert_eq!(std::fs::read(ws.path("a")).unwrap(), b"\xEF\xBB\xBF\xE8\none\nCaf\xE9\n");
}
