//! Replies in Anthropic's Messages API.

use serde_json::{Value, json};

use super::{Answer, CALLS, FIRST_TOKEN, MESSAGES_MODEL, Request, later_tokens, reply_text};

pub(super) fn answer(request: &Request) -> Answer {
    let Request { body, number, .. } = *request;
    let message = |content: Value, stop_reason: Value| {
        let usage = json!({"input_tokens": request.input_tokens, "output_tokens": 1});
        json!({"id": format!("msg_{number}"), "type": "message", "role": "assistant", "model": MESSAGES_MODEL, "content": content, "stop_reason": stop_reason, "usage": usage})
    };
    let tail = &body[body.floor_char_boundary(body.len().saturating_sub(4096))..];
    if tail.contains(CALLS.0) && tail.matches("\"tool_result\"").count() < CALLS.1 {
        let id = format!("toolu_{number}");
        let call = json!({"type": "tool_use", "id": id, "name": "echo", "input": {"text": "hi"}});
        return Answer::Whole(message(json!([call]), "tool_use".into()));
    }
    if !request.is_streamed {
        return Answer::Whole(message(json!([{"type": "text", "text": reply_text()}]), "end_turn".into()));
    }
    let delta = |text: &str| json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}});
    let first = encode(&[
        json!({"type": "message_start", "message": message(json!([]), Value::Null)}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        delta(FIRST_TOKEN),
    ]);
    let rest = encode(&[
        delta(&later_tokens()),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}}),
        json!({"type": "message_stop"}),
    ]);
    Answer::Streamed(first, rest)
}

fn encode(events: &[Value]) -> String {
    let event =
        |event: &Value| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default());
    events.iter().map(event).collect()
}
