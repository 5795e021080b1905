use toolcell_sdk::serde_json::json;
use toolcell_sdk::testing::{set_config, take_logs};

use super::{Workspace, assert_fails};
use crate::search::search;

#[test]
fn matches_are_grouped_by_file_and_skip_binaries_and_dependencies() {
    let ws =
        Workspace::with(&[("b.rs", "x\nhit"), ("a.md", "hit\n"), ("c", "hit\0"), ("node_modules/d", "hit")]);
    let skipped = "[Entered only when given as `path`: /ws/node_modules]";
    let binary = "[Not searched, since it is binary or in an encoding that cannot be read: /ws/c]";
    let found = ws.call::<search>(json!({"pattern": "hit"})).unwrap();
    assert_eq!(found, format!("/ws/a.md\n1:hit\n\n/ws/b.rs\n2:hit\n{binary}\n{skipped}"));
    let found = ws.call::<search>(json!({"pattern": "hit", "glob": "*.rs"})).unwrap();
    assert_eq!(found, format!("/ws/b.rs\n2:hit\n{skipped}"));
    let none = ws.call::<search>(json!({"pattern": "hit", "path": "", "glob": "null"})).unwrap();
    assert!(none.starts_with("[Nothing was searched: no text file matches the glob `null`."), "{none}");
    let by_path = ws.call::<search>(json!({"pattern": "hit", "path": "node_modules"}));
    assert_eq!(by_path.unwrap(), "/ws/node_modules/d\n1:hit");
    assert!(ws.call::<search>(json!({"pattern": "miss"})).unwrap().contains("No match in 2 files"));
    assert_fails(ws.call::<search>(json!({"pattern": "hit", "path": "c"})), "binary");
}

#[test]
fn context_is_merged_and_gaps_are_marked() {
    let ws = Workspace::with(&[("a", "hit\nb\nhit\nd\ne\nf\nhit\nh\ni\n")]);
    assert_eq!(
        ws.call::<search>(json!({"pattern": "hit", "context": 1})).unwrap(),
        "/ws/a\n1:hit\n2-b\n3:hit\n4-d\n--\n6-f\n7:hit\n8-h"
    );
}

#[test]
fn patterns_see_one_unicode_line_at_a_time() {
    let ws = Workspace::with(&[("a", "\u{feff}École ٣\r\n\r\npréécole\r\nend\r\n")]);
    for (pattern, expected) in [
        (r"\bécole\b", "1:École ٣"),
        (r"^\w+ \d$", "1:École ٣"),
        (r"^$", "2:"),
        (r"e\s+end|^end$", "4:end"),
        (r"^p[^x]*e$", "3:préécole"),
    ] {
        let found = ws.call::<search>(json!({"pattern": pattern, "ignore_case": true})).unwrap();
        assert_eq!(found, format!("/ws/a\n{expected}"), "{pattern}");
    }
}

#[test]
fn numbers_and_context_hold_across_windows() {
    // Lines of 8 bytes put a window's edge after line 131072.
    let text: String = (1..=300_000).map(|number| format!("{number:07}\n")).collect();
    let ws = Workspace::with(&[("a", &text)]);
    for hit in (131_070..131_076).chain([299_998]) {
        let found = ws.call::<search>(json!({"pattern": format!("{hit:07}"), "context": 2})).unwrap();
        let line = |number| format!("\n{number}{}{number:07}", if number == hit { ':' } else { '-' });
        assert_eq!(found, format!("/ws/a{}", (hit - 2..=hit + 2).map(line).collect::<String>()));
    }
}

#[test]
fn a_huge_line_shows_the_part_around_its_match() {
    let ws = Workspace::with(&[("a", &format!("first\n{0}hit{0}\nhit\n", "é".repeat(1_300_000)))]);
    let found = ws.call::<search>(json!({"pattern": "hit"})).unwrap();
    assert!(found.contains("\n2:[cut]…é") && found.contains("éhité") && found.contains("é…[cut]\n3:hit\n"));
    assert!(found.len() < 700 && found.contains("[Has a line of over 1 MiB") && !found.contains("UTF-8"));
}

#[test]
fn too_many_matches_end_with_a_note() {
    let ws = Workspace::with(&[("a", &"hit\n".repeat(50_000))]);
    let found = ws.call::<search>(json!({"pattern": "hit"})).unwrap();
    assert!(found.len() < 34_000 && found.contains("the result is full. Nothing after /ws/a"));
}

#[test]
fn a_costly_search_keeps_what_it_found() {
    let ws = Workspace::with(&[("a", "hit\n"), ("b", &"語".repeat(300_000))]);
    let found = ws.call::<search>(json!({"pattern": r"\b\w{3}\b|\w{20}x"})).unwrap();
    assert!(found.starts_with("/ws/a\n1:hit\n[Stopped early: this is as much work"), "{found}");
}

#[test]
fn a_bad_pattern_says_how_to_fix_it() {
    let ws = Workspace::with(&[]);
    assert_fails(ws.call::<search>(json!({"pattern": "main("})), "literally");
    assert_fails(ws.call::<search>(json!({"pattern": r"\w{9999}"})), "too complex");
}

#[test]
fn a_search_stops_after_the_operators_time() {
    let ws = Workspace::with(&[("a", "needle")]);
    let with_seconds = |seconds| {
        set_config("search_seconds", seconds);
        ws.call::<search>(json!({"pattern": "needle"})).unwrap()
    };
    assert!(with_seconds("0").contains("Stopped early"));
    assert!(with_seconds("soon").contains("1:needle"));
    assert!(take_logs().concat().contains("not a whole number"));
}

#[test]
fn a_line_that_fits_the_window_is_not_split_to_make_room_for_context() {
    let lines =
        [("a", 600_000), ("b", 400_000), ("c", 1_000_000)].map(|(letter, count)| letter.repeat(count));
    let ws = Workspace::with(&[("a", &format!("{}\n{}\nstart{}end\n", lines[0], lines[1], lines[2]))]);
    let found = ws.call::<search>(json!({"pattern": "^startc+end$", "context": 1})).unwrap();
    assert!(found.contains("\n3:") && !found.contains("1 MiB"), "{found}");
}

#[test]
fn many_skipped_files_are_counted() {
    let ws = Workspace::with(&[]);
    (0..500).for_each(|number| ws.write(&format!("{number:03}"), b"\0"));
    let found = ws.call::<search>(json!({"pattern": "x"})).unwrap();
    assert!(found.len() < 1000 && found.contains("/ws/000, ") && found.contains(" more, which"), "{found}");
}

#[test]
fn a_stray_byte_is_not_found_inside_a_character() {
    let ws = Workspace::with(&[]);
    ws.write("a", b"a \xE2\x80\x94 b\nsay \x93hi\x94\n\xE2\x80\x94 \xFF\nplain\n");
    for (pattern, expected) in
        [("‹0x94›", &[2][..]), ("‹0xE2›", &[]), ("[‹0x93›‹0x94›]", &[2]), ("— ‹0xFF›+$|plain", &[3, 4])]
    {
        let found = ws.call::<search>(json!({"pattern": pattern})).unwrap();
        let lines: Vec<_> = (1..=4).filter(|line| found.contains(&format!("\n{line}:"))).collect();
        assert_eq!(lines, expected, "{pattern}: {found}");
    }
}
