use toolcell_sdk::ErrorKind;
use toolcell_sdk::serde_json::json;

use super::{URL, call, fails, serve, typed};

#[test]
fn following_the_notes_gives_every_character_once() {
    let document = "Größe 日本語 🦀 word\n".repeat(40);
    serve(typed("text/plain", document.clone()));
    let (mut offset, mut gathered) = (Some(0), String::new());
    while let Some(from) = offset {
        let text = call(json!({"url": URL, "offset": from}), json!({"max_chars": 100})).unwrap();
        let (part, note) = text.split_once("\n\n").unwrap().1.rsplit_once("\n\n[").unwrap();
        assert!(part.chars().count() <= 100 && part.ends_with('\n'), "{part:?}");
        gathered += part;
        offset =
            note.split_once("with offset ").map(|(_, next)| next.trim_end_matches(".]").parse().unwrap());
    }
    assert_eq!(gathered, document);
}

#[test]
fn characters_come_before_tokens_and_then_the_default() {
    serve(typed("text/plain", "x".repeat(50_000)));
    for (parameters, size) in [
        (json!({"max_chars": 7, "max_content_tokens": 5}), 7),
        (json!({"max_content_tokens": 5}), 20),
        (json!({}), 40_000),
    ] {
        assert!(call(json!({"url": URL}), parameters).unwrap().ends_with(&format!("offset {size}.]")));
    }
}

#[test]
fn a_part_leaves_room_for_its_note_in_the_default_output_limit() {
    serve(typed("text/plain", "語".repeat(200_000)));
    assert!(call(json!({"url": URL}), json!({"max_chars": 200_000})).unwrap().len() < 256 << 10);
}

#[test]
fn an_offset_past_the_end_gives_the_length() {
    serve(typed("text/plain", "short"));
    let kind = fails(call(json!({"url": URL, "offset": 5}), json!({})), "only 5 characters");
    assert_eq!(kind, ErrorKind::InvalidInput);
}

#[test]
fn the_note_repeats_the_argument_that_its_offset_depends_on() {
    serve(typed("text/html", "<nav>Menu</nav><main>Text</main>"));
    let text = call(json!({"url": URL, "whole_page": true}), json!({"max_chars": 4})).unwrap();
    assert!(text.ends_with("call again with whole_page true and offset 4.]"), "{text}");
}
