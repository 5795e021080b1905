use toolcell_sdk::serde_json::json;
use toolcell_sdk::testing::call_with_parameters;
use toolcell_sdk::{Content, Context, escapes};

use super::{Workspace, assert_fails};
use crate::view::view;

#[test]
fn lines_are_numbered_without_bom_or_endings() {
    let ws = Workspace::with(&[("a", "\u{feff}one\r\ntwo\r\nthree"), ("empty", "")]);
    let range = |range| ws.call::<view>(json!({"path": "a", "view_range": range}));
    assert_eq!(range([1, 1]).unwrap(), "     1\tone");
    assert_eq!(range([2, -1]).unwrap(), "     2\ttwo\n     3\tthree");
    assert_eq!(range([3, 99]).unwrap(), "     3\tthree");
    assert_fails(range([4, 5]), "has 3 lines");
    assert_fails(range([9, -1]), "has 3 lines");
    assert_fails(range([0, 2]), "not a range");
    assert_fails(range([3, 2]), "not a range");
    assert_eq!(ws.call::<view>(json!({"path": "empty"})).unwrap(), "[The file is empty.]");
}

#[test]
fn following_the_page_notes_shows_every_line_once() {
    let text: String = (1..=20_000).map(|number| format!("line {number}\n")).collect();
    let ws = Workspace::with(&[("a", &text)]);
    let (mut seen, mut first) = (String::new(), Some(1));
    while let Some(line) = first {
        let page = ws.call::<view>(json!({"path": "a", "view_range": [line, -1]})).unwrap();
        assert!(page.len() < 66_000);
        seen.extend(page.lines().filter_map(|line| Some(format!("{}\n", line.split_once('\t')?.1))));
        first =
            page.split_once("view_range [").map(|(_, note)| note.split(',').next().unwrap().parse().unwrap());
    }
    assert_eq!(seen, text);
}

#[test]
fn a_long_line_is_cut_between_characters_and_is_longer_alone() {
    let ws = Workspace::with(&[("a", &format!("{}\nnext\n", "語".repeat(3000)))]);
    let page = ws.call::<view>(json!({"path": "a"})).unwrap();
    assert!(page.contains("語…[cut]\n     2\tnext\n[Long lines") && !page.contains('\u{fffd}'), "{page}");
    let alone = ws.call::<view>(json!({"path": "a", "view_range": [1, 1]})).unwrap();
    assert_eq!(alone.matches('語').count(), 3000);
}

#[test]
fn other_encodings_and_binaries_are_named() {
    let ws = Workspace::with(&[]);
    ws.write("latin1", b"caf\xE9\n");
    ws.write("utf16", b"\xFF\xFEa\0");
    ws.write("fake.png", b"\x7FELF\0\0");
    ws.write("utf32", b"\xFF\xFE\0\0a\0\0\0");
    assert!(ws.call::<view>(json!({"path": "latin1"})).unwrap().contains("caf‹0xE9›\n[‹U+…› stands for"));
    assert_eq!(ws.call::<view>(json!({"path": "utf16"})).unwrap(), "     1\ta");
    assert_fails(ws.call::<view>(json!({"path": "utf32"})), "not valid");
    assert_fails(ws.call::<view>(json!({"path": "fake.png"})), "binary file of 6 bytes");
    assert_fails(ws.call::<view>(json!({"path": "missing"})), "does not exist");
}

#[test]
fn images_and_pdfs_are_known_by_their_bytes() {
    let ws = Workspace::with(&[("report", "%PDF-1.7")]);
    let images: [(&str, &[u8]); 4] = [
        ("image/png", b"\x89PNG\r\n\x1A\n"),
        ("image/jpeg", b"\xFF\xD8\xFF\xE0"),
        ("image/gif", b"GIF89a"),
        ("image/webp", b"RIFF\0\0\0\0WEBP"),
    ];
    for (media_type, bytes) in images {
        ws.write("a.txt", bytes);
        assert_eq!(
            view("a.txt".into(), None, None, &Context::default()).unwrap().content()[1],
            Content::image(media_type, bytes)
        );
    }
    let title = ws.path("report").display().to_string();
    let pdf = Content::document("application/pdf", b"%PDF-1.7", title);
    assert_eq!(view("report".into(), None, None, &Context::default()).unwrap().content()[1], pdf);
}

#[test]
fn an_oversized_image_is_refused() {
    let ws = Workspace::with(&[("a", &format!("GIF89a{}", " ".repeat(3_750_000)))]);
    assert_fails(ws.call::<view>(json!({"path": "a"})), "limit for its format is 3750000");
}

#[test]
fn a_directory_gives_its_listing() {
    let ws = Workspace::with(&[("src/a", "")]);
    assert_eq!(ws.call::<view>(json!({"path": "src"})).unwrap(), "/ws/src:\n  a");
}

#[test]
fn a_directory_shows_two_levels_without_hidden_entries_whatever_the_range() {
    let ws = Workspace::with(&[("a/b/c", ""), ("a/.env", ""), (".cache/d", "")]);
    let listing = ws.call::<view>(json!({"path": ".", "view_range": [0, 0]})).unwrap();
    assert_eq!(
        listing,
        "/ws:\n  a/\n  a/b/\n[Names that start with `.` are left out. The list tool shows them.]"
    );
    assert_eq!(ws.call::<view>(json!({"path": ".cache"})).unwrap(), "/ws/.cache:\n  d");
}

#[test]
fn max_characters_bounds_the_text_and_says_where_to_go_on() {
    let _ws = Workspace::with(&[("a", "語語語\ntwo\n\nend")]);
    let within = |most: u32| {
        call_with_parameters::<view>(json!({"path": "a"}), json!({"max_characters": most})).unwrap().to_text()
    };
    assert!(within(2).starts_with("     1\t語語…[cut]\n[The result is full."));
    assert!(within(2).contains("view_range [1, 1] and skip_bytes 6."));
    assert_eq!(within(6), "     1\t語語語\n[The result is full. Continue with view_range [2, -1].]");
    assert!(within(7).ends_with("two\n[The result is full. Continue with view_range [3, -1].]"));
    assert!(within(12).ends_with("     4\tend"));
}

#[test]
fn following_the_notes_shows_all_of_a_long_line() {
    let line = ["語".repeat(30_000), "\u{1B}".repeat(30_000), "‹U+001B›".repeat(3000)].concat();
    let ws = Workspace::with(&[("a", &format!("first\n{line}\r\nlast"))]);
    let from = |skip: usize| ws.call::<view>(json!({"path": "a", "view_range": [2, 2], "skip_bytes": skip}));
    let (mut seen, mut next) = (String::new(), Some(0));
    while let Some(skip) = next {
        let page = from(skip).unwrap();
        let part = page.lines().next().unwrap().split_once('\t').unwrap().1;
        seen += &escapes::read_text(part.trim_start_matches("[cut]…").trim_end_matches("…[cut]")).unwrap();
        next =
            page.split_once("skip_bytes ").map(|(_, note)| note.split('.').next().unwrap().parse().unwrap());
    }
    assert!(seen == line);
    assert_fails(from(line.len() + 1), "Give a smaller skip_bytes");
}
