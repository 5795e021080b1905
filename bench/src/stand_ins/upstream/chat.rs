//! Replies in OpenAI's Chat API.

use serde_json::{Value, json};

use super::{Answer, CHAT_MODEL, FIRST_TOKEN, Request, later_tokens, reply_text};

pub(super) fn answer(request: &Request) -> Answer {
    let (id, input) = (format!("chatcmpl-{}", request.number), request.input_tokens);
    let usage = json!({"prompt_tokens": input, "completion_tokens": 1, "total_tokens": input + 1});
    let completion = |object: &str, choices: Value, usage: Value| json!({"id": id, "object": object, "created": 1, "model": CHAT_MODEL, "choices": choices, "usage": usage});
    if !request.is_streamed {
        let message = json!({"role": "assistant", "content": reply_text()});
        let choices = json!([{"index": 0, "message": message, "finish_reason": "stop"}]);
        return Answer::Whole(completion("chat.completion", choices, usage));
    }
    let chunk = |choices, usage| format!("data: {}\n\n", completion("chat.completion.chunk", choices, usage));
    let delta = |delta: Value, finish_reason: Option<&str>| {
        chunk(json!([{"index": 0, "delta": delta, "finish_reason": finish_reason}]), Value::Null)
    };
    let first = [
        delta(json!({"role": "assistant", "content": ""}), None),
        delta(json!({"content": FIRST_TOKEN}), None),
    ];
    let rest = [
        delta(json!({"content": later_tokens()}), None),
        delta(json!({}), Some("stop")),
        chunk(json!([]), usage),
        "data: [DONE]\n\n".to_owned(),
    ];
    Answer::Streamed(first.concat(), rest.concat())
}
