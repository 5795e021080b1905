use toolcell_sdk::serde_json::json;

use super::{assert_fails, create, delete, patch, update, updated};
use crate::diff::parse_creation;

#[track_caller]
fn assert_gives(text: &str, diff: &str, expected: &str) {
    assert_eq!(updated(text, diff).unwrap().text, expected);
}

#[track_caller]
fn assert_misses(text: &str, diff: &str, expected: &str) {
    let problem = updated(text, diff).err().unwrap();
    assert!(problem.contains(expected), "{problem}");
}

#[test]
fn without_a_directory_the_operations_come_back() {
    let operations = [create("a", "+x\n"), update("b", "@@\n-x\n+y\n"), delete("c")];
    let report = patch(&operations).unwrap();
    assert_eq!((&report["status"], &report["operations"]), (&json!("validated"), &json!(operations)));
}

#[test]
fn a_malformed_operation_is_named_with_its_hunk_and_line() {
    for (operation, expected) in [
        (
            update("b", "-x\n@@\n y\nz"),
            r#"Operation 2 (update_file "b"): in hunk 2, line 4 of the diff is "z""#,
        ),
        (update("b", "-x\n@@\n"), "hunk 2 has no lines"),
        (update("b", ""), "hunk 1 has no lines"),
        (update("b", " x"), "changes nothing"),
        (update("b", "--- a/b\n+++ b/b\n@@\n-x"), "file headers"),
        (update("b", "-x\n*** Update File: c\n-y"), "an operation of its own"),
        (update("b", "-x\n*** End Patch\n-y"), "no headers"),
        (update("b", "-x\n\\ No newline at end of file"), "keeps its final newline"),
        (update("b", "-x\n*** End of File\n+y"), "After `*** End of File`"),
        (create("b", "+x\ny"), "line 2 of the diff"),
        (json!({"type": "create_file", "path": "b"}), "no `diff`"),
        (json!({"type": "delete_file", "path": "b", "diff": "-x"}), "has a `diff`"),
        (delete("x/../../b"), "holds `..`"),
        (delete("..\\b"), "holds `..`"),
        (delete("b\n"), "control character"),
        (delete(""), "no file name"),
        (delete("b/"), "no file name"),
        (json!({"type": "delete_file", "path": "b", "move_to": "c"}), "has `move_to`"),
        (update("b", "*** Move to: ../c"), "in `move_to`, the path holds `..`"),
        (
            json!({"type": "update_file", "path": "b", "move_to": "c", "diff": "*** Move to: d"}),
            "two new paths",
        ),
        (create("b", "+\u{AD}"), "cannot be handed to the application"),
        (create("b‹U+00AD›", ""), "cannot be handed to the application"),
    ] {
        assert_fails(&[delete("a"), operation], expected);
    }
}

#[test]
fn a_new_file_has_endings_between_its_lines() {
    for (diff, text) in [("", ""), ("+a\n+b\n", "a\nb"), ("+a\r\n+\r\n", "a\r\n"), ("++\n*** End Patch", "+")]
    {
        assert_eq!(parse_creation(diff).unwrap(), text);
    }
}

#[test]
fn endings_a_bom_and_a_missing_final_newline_are_kept() {
    assert_gives("a\r\nb\r\n", " a\n+x\n", "a\r\nx\r\nb\r\n");
    assert_gives("a\nb\n", " a\r\n+x\r\n", "a\nx\nb\n");
    assert_gives("a\r\nb\nc\nd\n", " a\n b\n-c\n+x", "a\r\nb\nx\nd\n");
    assert_gives("a\r\nb", " b\n+c", "a\r\nb\r\nc");
    assert_gives("a\r\nb", "-b", "a");
    assert_gives("a\r\nb\nc\n", "-a\n+x", "x\r\nb\nc\n");
    assert_gives("\u{feff}a\n", "-a\n+x", "\u{feff}x\n");
    assert_gives("\u{feff}a\n", "-\u{feff}a\n+\u{feff}x", "\u{feff}x\n");
    assert_gives("", "+a", "a\n");
    assert_gives("a\n", "-a", "");
    assert_misses("a\rb\r", "+x", "CR alone");
}

#[test]
fn an_exact_match_beats_an_earlier_loose_one() {
    assert_gives(" a\na \na\n", "-a\n+x", " a\na \nx\n");
    assert_gives(" a\na \n", "-a\n+x", " a\nx\n");
    assert_gives("\ta \nb\n", " a\n-b", "\ta \n");
}

#[test]
fn anchors_narrow_the_search() {
    let text = "class A\n  def f\n    x\nclass B\n  def e\n    x\n  def f\n    x\n";
    let expected = format!("{}y\n", text.strip_suffix("x\n").unwrap());
    assert_gives(text, "@@ class B\n@@ def f\n-    x\n+    y", &expected);
    assert_misses(text, "@@ class B\n@@ def g\n-    x", r#""def g", which was not found"#);
    assert_gives("f\na\nb\nf\nb\n", "@@ f\n-a\n@@ f\n-b", "f\nf\nb\n");
    assert_gives("f\na\n", "@@ f\n f\n-a", "f\n");
    assert_gives("f\na\n", "@@ f\n+x", "f\nx\na\n");
}

#[test]
fn a_missing_anchor_is_forgiven_only_if_the_context_fits_one_place() {
    assert_gives("a\nb\n", "@@ -2,1 +2,1 @@\n-b\n+x", "a\nx\n");
    assert_misses("b\nb\n", "@@ gone\n-b", "not found");
    assert_misses("b\n", "@@ gone\n+x", "not found");
    assert_misses("b\nb\nc\n", "@@ gone\n-b\n*** End of File", "not found");
}

#[test]
fn end_of_file_prefers_the_end() {
    assert_gives("a\nb\na\n", "-a\n+x\n*** End of File", "a\nb\nx\n");
    assert_gives("a\nb\n", "-a\n+x\n*** End of File", "x\nb\n");
    assert_gives("a\n", "+x\n*** End of File", "a\nx\n");
    assert_misses("a\n", "-a\n@@\n-a\n*** End of File", "hunk 2 fits line 1");
}

#[test]
fn additions_without_context_are_appended_wherever_their_hunk_is() {
    assert_gives("a\nb\n", "@@\n+x\n+y", "a\nb\nx\ny\n");
    assert_gives("a\n\nb\n", "@@\n+x\n\n@@\n+y\n\n\n", "a\n\nb\nx\ny\n");
    assert_gives("a\r\nb", "+x", "a\r\nb\r\nx");
    assert_gives("a\nb\n", "@@\n+x\n@@\n-a\n+c\n@@\n+y", "c\nb\nx\ny\n");
    assert_gives("a\n", "-a\n+c\n\n@@\n+x", "c\nx\n");
    assert_misses("a\n", "@@\n+x\n@@\n-b", "hunk 2 does not fit");
}

#[test]
fn escapes_stand_for_characters_and_a_miss_shows_them() {
    assert_gives(
        "f\u{AD}\n\u{1B}\r\r\n",
        "@@ f‹U+00AD›\n-‹U+001B›‹U+000D›\n+\\u{1B}‹U+000D›",
        "f\u{AD}\n\\u{1B}\r\r\n",
    );
    assert_misses("a\nb\u{AD}\u{A0}c\n", " a\n-b c", r#"line 2 is "b‹U+00AD›‹U+00A0›c""#);
    assert_misses("a\n", "-a\n+‹0xE9›", "only UTF-8");
}

#[test]
fn context_may_quote_an_empty_line_after_the_final_newline() {
    assert_gives("a\n", "-a\n+x\n\n", "x\n");
    assert_gives("a\n", " a\n \n+x\n", "a\n\nx\n");
}

#[test]
fn a_miss_points_at_the_nearest_lines() {
    assert_misses(
        "a\nb\nc\nd\n",
        " b\n-x\n d",
        r#"closest at line 2, but line 3 is "c" where the hunk has "x""#,
    );
    assert_misses("a\nb\n", " b\n-x", "the file ends");
    assert_misses("a\n", "-x", r#""x" is not in the file"#);
    assert_misses("a\nb\n", "-b\n@@\n-a", "Put hunks in file order");
}

#[test]
fn a_doubtful_placement_is_reported() {
    let doubts = |text, diff| updated(text, diff).unwrap().doubts.concat();
    assert!(doubts("a\na\n", "-a").contains("also fits line 2"));
    assert!(doubts("  a\n", "-a\n+b").contains("indentation"));
    assert!(doubts("a\n", "+b").contains("no context"));
    assert!(doubts("a\n\nb", "+x\n ").contains("only empty lines"));
    assert_eq!(doubts("a\nb\n", "-a"), "");
}

#[test]
fn a_hunk_stays_under_its_anchor() {
    assert_gives("f\n1\nf\n1\n", "@@ f\n f\n-1\n+2", "f\n2\nf\n1\n");
    assert_gives("f\n1 \ng\n1\n", "@@ f\n-1\n+2", "f\n2\ng\n1\n");
    assert_misses("import a\ng\n1\n", "@@ g\n-1\n@@ import a\n+import b", "Put hunks in file order");
}

#[test]
fn an_anchor_that_occurs_twice_is_reported_and_one_that_decides_is_not() {
    let doubts = |text, diff| updated(text, diff).unwrap().doubts.concat();
    assert!(doubts("f\n1\nf\n1\n", "@@ f\n-1").contains("also fits line 4"));
    assert_eq!(doubts("f\n1\ng\n1\n", "@@ f\n-1"), "");
}

#[test]
fn a_hunk_that_misses_the_end_goes_to_the_last_place_and_says_so() {
    let result = updated("a\n}\nb\n}\n\n", " }\n+x\n*** End of File").unwrap();
    assert_eq!(result.text, "a\n}\nb\n}\nx\n\n");
    assert!(result.doubts[0].contains("does not fit the file's end"));
}

#[test]
fn a_last_line_keeps_a_carriage_return_of_its_own() {
    assert_gives("a\nb\r", "-a\n+x", "x\nb\r");
}

#[test]
fn an_anchor_that_occurs_twice_is_reported_for_lines_without_context() {
    let doubts = |text| updated(text, "@@ f\n+x").unwrap().doubts.concat();
    assert!(doubts("f\n1\nf\n").contains("also fits line 4"));
    assert!(doubts("f\nf").contains("also fits line 3"));
    assert_eq!(doubts("f\n1\ng\n"), "");
}

#[test]
fn an_anchor_that_occurs_twice_is_reported_however_many_places_fit_between() {
    assert!(updated("f\n1\n1\nf\n1\n", "@@ f\n-1").unwrap().doubts.concat().contains("also fits line 5"));
}
