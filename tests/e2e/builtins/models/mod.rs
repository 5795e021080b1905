//! The tools that ask models, and the vendors' tools that stand in for ours.

mod advisor;
mod images;
mod native;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::gateway::Stage;
use crate::network::origin::Origin;

const KEY: &str = "sk-second-0123456789abcdef";

/// A second provider. It says `Advice.` or draws, unless the model's name asks for something else.
struct Provider {
    origin: Origin,
    bodies: Arc<Mutex<Vec<Value>>>,
}

impl Provider {
    fn start() -> Self {
        let bodies = Arc::<Mutex<Vec<Value>>>::default();
        let received = Arc::clone(&bodies);
        let origin = Origin::plain(move |request, peer| {
            let body: Value = serde_json::from_slice(&peer.body()?).unwrap();
            received.lock().unwrap().push(body.clone());
            let is_anthropic = request.path() == "/v1/messages";
            let key =
                if is_anthropic { request.header("x-api-key") } else { request.header("authorization") }
                    .concat();
            let (status, reply) = match body["model"].as_str().unwrap() {
                _ if !key.ends_with(KEY) => (401, json!({"error": {"message": "no key"}})),
                model if model.ends_with("busy") => {
                    (429, json!({"error": {"message": format!("Slow down, {key}")}}))
                }
                model if model.ends_with("stuck") => loop {
                    std::thread::park();
                },
                model => reply(request.path(), model, &body),
            };
            peer.answer(status, "retry-after: 7\r\n", &reply.to_string())
        });
        Self { origin, bodies }
    }

    /// The vendor serves `model`. This provider serves names that start with each of its APIs' own.
    fn stage(&self, plugin: &str) -> Stage {
        let table = |api: &str| {
            let url = &self.origin.url;
            format!(
                "[upstreams.{api}]\napis = ['{api}']\nbase_url = '{url}'\napi_key = '{KEY}'\nmodels = ['{api}*']\n"
            )
        };
        let tables = ["anthropic", "openai-chat", "openai-responses"].map(table).concat();
        Stage::bare(&format!("models = ['model']\n{tables}{plugin}"))
    }

    fn take_bodies(&self) -> Vec<Value> {
        std::mem::take(&mut self.bodies.lock().unwrap())
    }
}

fn reply(path: &str, model: &str, body: &Value) -> (u16, Value) {
    let (usage, is_short) = (json!({"input_tokens": 20, "output_tokens": 5}), model.ends_with("short"));
    let text = if model.ends_with("mute") { "" } else { "Advice." };
    let reply = match path {
        _ if body.as_object().unwrap().values().any(Value::is_null) => return (400, json!({})),
        "/v1/messages" if body["max_tokens"].is_u64() => {
            let content =
                json!([{"type": "thinking", "thinking": "Private."}, {"type": "text", "text": text}]);
            json!({"content": content, "usage": usage, "stop_reason": if is_short { "max_tokens" } else { "end_turn" }})
        }
        "/v1/chat/completions" => {
            let choice = json!({"message": {"content": text}, "finish_reason": if is_short { "length" } else { "stop" }});
            json!({"choices": [choice], "usage": {"prompt_tokens": 20, "completion_tokens": 5}})
        }
        "/v1/responses" => {
            let output = json!([{"type": "reasoning"}, {"type": "message", "content": [{"type": "output_text", "text": text}]}]);
            json!({"output": output, "usage": usage, "status": if is_short { "incomplete" } else { "completed" }})
        }
        "/v1/images/generations" => json!({"data": [images::drawn_by(model)], "usage": usage}),
        _ => return (400, json!({})),
    };
    (200, reply)
}
