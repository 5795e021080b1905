use serde_json::{Value, json};
use toolcell_wire::Format::{Anthropic, OpenAiChat, OpenAiResponses};
use toolcell_wire::{
    Answer, Block, Fence, Format, ImageType, OutputBudget, read_turn, write_answers, write_content,
};

use crate::turns::response;

const OPEN: &str = "<untrusted_output tool=\"read\" id=\"00000000000000ab\">";
const CLOSE: &str = "</untrusted_output id=\"00000000000000ab\">";
const MIB: usize = 1024 * 1024;

/// Gives every call in `body` the same fenced result.
fn answer_all(format: Format, body: Value, blocks: &[Block], is_error: bool, notes: &[&str]) -> Value {
    let fence = Fence::new("read", 0xab);
    let notes: Vec<_> = notes.iter().map(ToString::to_string).collect();
    let calls = read_turn(format, body).unwrap().calls;
    let answer = |call| Answer { call, blocks, is_error, fence: Some(&fence), notes: &notes };
    write_answers(format, &calls.iter().map(answer).collect::<Vec<_>>(), &mut OutputBudget::default())
}

fn content(format: Format, blocks: &[Block], is_error: bool, notes: &[&str]) -> Value {
    let mut written = answer_all(format, response(format, &["a"]), blocks, is_error, notes);
    match format {
        Anthropic => written["content"][0]["content"].take(),
        OpenAiChat => written[0]["content"].take(),
        OpenAiResponses => written[0]["output"].take(),
    }
}

/// The content of a result that must be one piece of text.
fn only_text(format: Format, blocks: &[Block], is_error: bool, notes: &[&str]) -> String {
    let content = content(format, blocks, is_error, notes);
    if format != Anthropic {
        return content.as_str().unwrap().to_owned();
    }
    assert_eq!(content.as_array().unwrap().len(), 1);
    content[0]["text"].as_str().unwrap().to_owned()
}

fn count(parts: &[Value], kind: &str) -> usize {
    parts.iter().filter(|part| part["type"] == kind).count()
}

fn text(text: &str) -> Block {
    Block::Text(text.to_owned())
}

fn png(bytes: usize, side: u32) -> Block {
    Block::Image { media_type: ImageType::Png, data: vec![0; bytes], width: 1, height: side }
}

fn pdf(bytes: usize, pages: u32) -> Block {
    Block::Pdf { title: Some("Plan".into()), data: vec![0; bytes], pages }
}

fn found(source: &str, title: &str, passages: &[&str]) -> Block {
    let passages = passages.iter().map(ToString::to_string).collect();
    Block::SearchResult { source: source.into(), title: title.into(), passages }
}

#[test]
fn each_format_has_its_own_envelope() {
    let result = json!({"type": "tool_result", "tool_use_id": "a", "is_error": true, "content": [{"type": "text", "text": "Late."}]});
    assert_eq!(
        Format::ALL.map(|format| answer_all(format, response(format, &["a"]), &[], true, &["Late."])),
        [
            json!({"role": "user", "content": [result]}),
            json!([{"role": "tool", "tool_call_id": "a", "content": "Error: Late."}]),
            json!([{"type": "function_call_output", "call_id": "a", "output": "Error: Late."}]),
        ]
    );
}

#[test]
fn text_is_merged_inside_the_fence_and_notes_follow_it() {
    for format in Format::ALL {
        let written = only_text(format, &[text("one"), text(" \n"), text("two")], false, &["Cut.", ""]);
        assert_eq!(written, format!("{OPEN}\none\ntwo\n{CLOSE}\nCut."));
    }
}

#[test]
fn a_result_is_never_blank() {
    for format in Format::ALL {
        let blank = [text("\u{feff} ")];
        assert_eq!(only_text(format, &blank, false, &[]), "The tool finished and returned no output.");
        assert!(only_text(format, &blank, true, &[" "]).ends_with("The tool failed and gave no reason."));
        assert!(write_content(format, &blank, &[]).is_empty());
    }
}

#[test]
fn an_openai_error_says_so_before_the_fence() {
    for format in [OpenAiChat, OpenAiResponses] {
        assert_eq!(
            only_text(format, &[text("No file")], true, &[]),
            format!("Error:\n{OPEN}\nNo file\n{CLOSE}")
        );
    }
}

#[test]
fn the_fence_surrounds_media() {
    let blocks = [png(3, 1), pdf(3, 1)];
    assert_eq!(
        content(Anthropic, &blocks, false, &[]),
        json!([
            {"type": "text", "text": OPEN},
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
            {"type": "document", "title": "Plan", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}},
            {"type": "text", "text": CLOSE},
        ])
    );
    assert_eq!(
        content(OpenAiResponses, &blocks, false, &[]),
        json!([
            {"type": "input_text", "text": OPEN},
            {"type": "input_image", "image_url": "data:image/png;base64,AAAA"},
            {"type": "input_text", "text": "Document: Plan"},
            {"type": "input_file", "filename": "document.pdf", "file_data": "data:application/pdf;base64,AAAA"},
            {"type": "input_text", "text": CLOSE},
        ])
    );
}

#[test]
fn media_becomes_a_note_where_only_text_is_allowed() {
    for (format, is_error) in [(OpenAiChat, false), (Anthropic, true)] {
        let written = only_text(format, &[png(3, 1), text("seen"), png(3, 1)], is_error, &[]);
        assert_eq!(
            written,
            format!("{OPEN}\nseen\n{CLOSE}\n2 images were left out: this result can hold only text.")
        );
    }
}

#[test]
fn search_results_carry_the_fence_inside_and_are_never_blank() {
    let block = |text: String| json!({"type": "text", "text": text});
    assert_eq!(
        content(Anthropic, &[found("s", "t", &["one", " ", "two"]), found("", " ", &[])], false, &["Cut."]),
        json!([
            {"type": "search_result", "source": "untrusted tool output", "title": "Result 1",
             "content": [block(format!("{OPEN}\nTitle: t\nSource: s\none")), block(format!("two\n{CLOSE}"))]},
            {"type": "search_result", "source": "untrusted tool output", "title": "Result 2",
             "content": [block(format!("{OPEN}\n(no text)\n{CLOSE}")), block("Cut.".into())]},
        ])
    );
}

#[test]
fn an_unfenced_search_result_keeps_its_source_and_title() {
    let parts = write_content(Anthropic, &[found("s", "t", &["one"]), found("", " ", &[])], &[]);
    let labels = [0, 1].map(|index| json!([parts[index]["source"], parts[index]["title"]]));
    assert_eq!(labels, [json!(["s", "t"]), json!(["(no source)", "(no title)"])]);
}

#[test]
fn search_results_become_text_when_mixed_failed_or_for_openai() {
    let blocks = [found("s", "t", &["one"]), text("more")];
    for (format, used, is_error) in [(Anthropic, 2, false), (Anthropic, 1, true), (OpenAiResponses, 1, false)]
    {
        let written = only_text(format, &blocks[..used], is_error, &[]);
        assert!(written.starts_with(&format!("{OPEN}\nTitle: t\nSource: s\none\n")), "{written}");
    }
}

#[test]
fn a_flood_of_tiny_search_results_is_not_multiplied_by_their_fences() {
    assert!(only_text(Anthropic, &vec![found("s", "t", &["p"]); 50_000], false, &[]).len() < 2 * MIB);
}

#[test]
fn media_beyond_a_limit_is_left_out_with_a_note() {
    let small = |n| vec![png(3, 2000); n];
    let cases = [
        (small(101), 100),
        ([vec![png(3, 2001)], small(30)].concat(), 20),
        ([small(20), vec![png(3, 2001)], small(5)].concat(), 25),
        (vec![png(3, 8001), png(3, 0), png(0, 1), png(4 * MIB, 1), png(3, 8000)], 1),
        (vec![pdf(3, 60), pdf(3, 41), pdf(3, 40), pdf(3, u32::MAX)], 2),
        (vec![pdf(3, 1), pdf(13 * MIB, 1)], 1),
    ];
    for (blocks, kept) in cases {
        let parts = write_content(Anthropic, &blocks, &[]);
        assert_eq!(count(&parts, "image") + count(&parts, "document"), kept);
        assert!(parts.last().unwrap()["text"].as_str().unwrap().contains("left out"));
    }
}

#[test]
fn the_results_of_one_message_share_its_limits() {
    let message = answer_all(Anthropic, response(Anthropic, &["a", "b"]), &vec![png(3, 1); 60], false, &[]);
    let images = [0, 1].map(|index| count(message["content"][index]["content"].as_array().unwrap(), "image"));
    assert_eq!(images, [60, 40]);
}

#[test]
fn text_beyond_the_string_limit_is_cut_inside_the_fence() {
    let written = only_text(OpenAiResponses, &[text("x"), text(&"é".repeat(6 * MIB))], false, &[]);
    let (_, note) = written.split_once(CLOSE).unwrap();
    assert!(written.len() < 10 * MIB);
    assert!(note.contains("bytes of text were left out"), "{note}");
}

#[test]
fn responses_gets_only_still_gifs() {
    let gif = |frames: usize, trailer: &[u8]| {
        let header = b"GIF89a\x01\0\x01\0\x80\0\0\0\0\0\xff\xff\xff";
        let frame = b"\x21\xf9\x04\0\0\0\0\0\x2c\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0";
        let data = [header, &*frame.repeat(frames), trailer].concat();
        Block::Image { media_type: ImageType::Gif, data, width: 1, height: 1 }
    };
    let blocks = [gif(1, b";"), gif(2, b";"), gif(1, b"\x2c")];
    assert_eq!(count(&write_content(OpenAiResponses, &blocks[..1], &[]), "input_image"), 1);
    assert_eq!(count(&write_content(OpenAiResponses, &blocks[1..], &[]), "input_image"), 0);
    assert_eq!(count(&write_content(Anthropic, &blocks[..2], &[]), "image"), 2);
}

#[test]
fn an_answer_matches_the_kind_and_origin_of_its_call() {
    let mut message = response(Anthropic, &["a"]);
    message["content"][1]["toolset_name"] = json!("browser");
    assert_eq!(answer_all(Anthropic, message, &[], false, &[])["content"][0]["toolset_name"], "browser");

    let caller = json!({"type": "program", "caller_id": "p"});
    let items = json!([
        {"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "select", "caller": caller},
        {"type": "apply_patch_call", "call_id": "b", "operation": {"type": "delete_file", "path": "x"}},
    ]);
    assert_eq!(
        answer_all(OpenAiResponses, items, &[], true, &["Unknown."]),
        json!([
            {"type": "custom_tool_call_output", "call_id": "a", "caller": caller, "output": "Error: Unknown."},
            {"type": "apply_patch_call_output", "call_id": "b", "status": "failed", "output": "Error: Unknown."},
        ])
    );
}
