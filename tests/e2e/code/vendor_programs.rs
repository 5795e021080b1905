//! Results for a program that runs in a vendor's own sandbox.

use serde_json::{Value, json};

use super::{RAW, png};
use crate::doors::support::with_board;
use crate::harness::Server;

/// The content that Anthropic's API and Responses get for one call of `tool` by a caller of each kind.
fn results(
    server: &Server,
    tool: &str,
    input: Value,
    [by_anthropic, by_openai]: [&str; 2],
) -> (Value, Value) {
    let call = json!({"type": "tool_use", "id": "a", "name": tool, "input": input, "caller": {"type": by_anthropic}});
    let mut message = server.post("/v1/execute", &json!({"role": "assistant", "content": [call]})).ok();
    let caller = json!({"type": by_openai, "caller_id": "p"});
    let call = json!({"type": "function_call", "call_id": "a", "name": tool, "arguments": input.to_string(), "caller": caller});
    let mut items = server.post("/v1/execute?format=openai-responses", &json!([call])).ok();
    assert_eq!(items[0]["caller"], caller);
    (message["content"][0].take(), items[0]["output"].take())
}

const PROGRAMS: [&str; 2] = ["code_execution_20260120", "program"];

#[test]
fn a_vendors_program_gets_bare_text_and_no_media() {
    let site = with_board(RAW);
    let server = site.serve();
    let (text, image) = ("{\"a\": \"\u{200B}\"}", json!({"image": ["image/png", png()]}));
    let input = json!({"content": [{"text": text}, image]});
    let (result, output) = results(&server, "raw_say", input.clone(), PROGRAMS);
    assert_eq!([&result["content"], &output], [&json!([{"type": "text", "text": text}]), &json!(text)]);

    let (result, output) = results(&server, "raw_say", input, ["direct"; 2]);
    for content in [result["content"].to_string(), output.to_string()] {
        assert!(content.contains("<untrusted_output") && content.contains("image/png"), "{content}");
    }
    let (result, output) = results(&server, "raw_say", json!({"content": []}), PROGRAMS);
    assert_eq!([&result["content"], &result["is_error"], &output], [&json!([]), &Value::Null, &json!("")]);
}

#[test]
fn what_a_vendors_program_cannot_take_whole_is_an_error() {
    let site = with_board(&format!("{RAW}limits = {{ output = '1KiB' }}\ndirect_only = ['act']"));
    let server = site.serve();
    for (tool, input, words) in [
        ("raw_say", json!({"content": [{"text": "1".repeat(2000)}]}), "over the 1KiB"),
        ("raw_say", json!({"content": [{"image": ["image/png", png()]}]}), "only images"),
        ("raw_say", json!({"fail": ["failed", "It broke."]}), "It broke."),
        ("raw_act", json!({}), "keeps this tool from programs"),
    ] {
        let (result, output) = results(&server, tool, input, PROGRAMS);
        assert_eq!(result["is_error"], true);
        assert!(output.as_str().unwrap().starts_with("Error: "), "{output}");
        for content in [result["content"].to_string(), output.to_string()] {
            assert!(content.contains(words) && !content.contains("untrusted_output"), "{content}");
        }
    }
}
