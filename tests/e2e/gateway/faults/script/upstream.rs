//! Plays scripted replies in any API, and keeps each request as it arrived.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::items::read_entry;
use super::{Api, Chat, Item, Items, Messages, Responses, Turn, assert_lacks, list, text, turn};
use crate::harness::wait_until;
use crate::network::origin::{Origin, Peer, Request};

#[derive(Clone)]
pub(crate) enum Reply {
    /// Whole or streamed, as the request asks.
    Turn(Turn),
    /// The body for a request that is not streamed, and the events for one that is.
    Either(Value, Vec<Value>),
    /// A status and a body, whatever was asked. A string is sent as it is. An error has `retry-after: 7`.
    Whole(u16, Value),
    Events(Vec<Value>),
    /// Sends nothing until the flag is set.
    Held(Arc<AtomicBool>, Turn),
}

impl From<Turn> for Reply {
    fn from(turn: Turn) -> Self {
        Self::Turn(turn)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Sent {
    pub(crate) api: Api,
    pub(crate) request: Request,
    pub(crate) raw: String,
    pub(crate) body: Value,
}

#[derive(Default)]
pub(super) struct Script {
    /// When there is none left, the model says "Done."
    pub(super) replies: VecDeque<Reply>,
    pub(super) sent: Vec<Sent>,
}

/// The number at the end of a model's name picks the script, so that many sessions can run at once.
pub(super) struct Upstream {
    pub(super) origin: Origin,
    scripts: Arc<Mutex<HashMap<usize, Script>>>,
}

impl Upstream {
    pub(super) fn start() -> Self {
        let scripts = Arc::<Mutex<HashMap<usize, Script>>>::default();
        let shared = Arc::clone(&scripts);
        let origin = Origin::plain(move |request, peer| {
            let raw = String::from_utf8(peer.body()?).unwrap();
            if request.method() == "GET" {
                return play(peer, Chat, &Value::Null, Reply::Whole(200, models(request)));
            }
            let api = match request.path() {
                path if path.starts_with("/v1/messages") => Messages,
                path if path.starts_with("/v1/responses") => Responses,
                _ => Chat,
            };
            let body: Value = serde_json::from_str(&raw).unwrap();
            let number = body["model"].as_str().unwrap().rsplit('-').next().unwrap().parse().unwrap();
            let mut scripts = shared.lock().unwrap();
            let script = scripts.entry(number).or_default();
            script.sent.push(Sent { api, request: request.clone(), raw, body: body.clone() });
            let reply = script.replies.pop_front().unwrap_or_else(|| turn([text("Done.")]).into());
            drop(scripts);
            play(peer, api, &body, reply)
        });
        Self { origin, scripts }
    }

    pub(super) fn script<T>(&self, number: usize, change: impl FnOnce(&mut Script) -> T) -> T {
        change(self.scripts.lock().unwrap().entry(number).or_default())
    }
}

fn models(request: &Request) -> Value {
    if request.header("anthropic-version").is_empty() {
        let model = |id| json!({"id": id, "object": "model", "created": 1, "owned_by": "them"});
        return json!({"object": "list", "data": [model("chat-0"), model("responses-0")]});
    }
    let model = json!({"id": "messages-0", "type": "model", "display_name": "M", "created_at": "2026-01-01T00:00:00Z"});
    json!({"data": [model], "has_more": false})
}

fn play(peer: &mut Peer, api: Api, body: &Value, reply: Reply) -> io::Result<()> {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let reply = match reply {
        Reply::Held(is_released, turn) => {
            wait_until("the test releases the reply", || is_released.load(SeqCst));
            Reply::Turn(turn)
        }
        Reply::Turn(turn) => {
            let (mut events, has_usage) = (turn.events(api), body["stream_options"]["include_usage"] == true);
            events.retain(|event| api != Chat || has_usage || event["usage"].is_null());
            Reply::Either(turn.whole(api), events)
        }
        Reply::Either(_, events) if body["stream"] == true => Reply::Events(events),
        Reply::Either(whole, _) => Reply::Whole(200, whole),
        Reply::Whole(status, body) => {
            let advice = if status == 200 { "" } else { "retry-after: 7\r\n" };
            return peer.answer(
                status,
                &format!("content-type: application/json\r\n{advice}"),
                &plain(&body),
            );
        }
        Reply::Events(events) => {
            peer.send(
                "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n",
            )?;
            for event in events {
                let name = event["type"].as_str().map(|name| format!("event: {name}\n")).unwrap_or_default();
                peer.chunk(format!("{name}data: {}\n\n", plain(&event)).as_bytes())?;
            }
            return peer.chunk(b"");
        }
    };
    play(peer, api, body, reply)
}

impl Sent {
    pub(crate) fn history(&self) -> &[Value] {
        list(&self.body[self.api.history_key()])
    }

    /// Without Chat's wrapper.
    pub(crate) fn tools(&self) -> Vec<&Value> {
        list(&self.body["tools"]).iter().map(|tool| tool.get("function").unwrap_or(tool)).collect()
    }

    /// A vendor's tool without a name is given by its type.
    pub(crate) fn tool_names(&self) -> Vec<&str> {
        self.tools().iter().map(|tool| tool.get("name").unwrap_or(&tool["type"]).as_str().unwrap()).collect()
    }

    #[track_caller]
    pub(crate) fn tool(&self, name: &str) -> &Value {
        let found = self.tools().into_iter().find(|tool| tool["name"] == name);
        found.unwrap_or_else(|| panic!("there is no tool {name} in {}", self.body["tools"]))
    }

    #[track_caller]
    pub(crate) fn schema(&self, name: &str) -> &Value {
        &self.tool(name)[if self.api == Messages { "input_schema" } else { "parameters" }]
    }

    /// What holds for every request: none of the host's own markers, and calls and results in pairs.
    pub(super) fn check(&self) {
        assert_lacks(&self.raw, &["toolcell1.", "_toolcell_", "toolcell_calls", "toolcell_approval"]);
        let (mut open, is_partial) = (Vec::new(), self.body["previous_response_id"].is_string());
        for item in self.items() {
            match item {
                Item::Call { id, .. } => {
                    assert!(
                        !id.is_empty() && !open.contains(&id),
                        "a call lacks an id of its own: {}",
                        self.raw
                    );
                    open.push(id);
                }
                Item::Result { id, .. } => {
                    assert!(is_partial || open.contains(&id), "a result has no call: {}", self.raw);
                    open.retain(|other| *other != id);
                }
                Item::Text { role, .. } if role != "assistant" => {
                    assert!(open.is_empty(), "text comes before a result: {}", self.raw);
                }
                _ => {}
            }
        }
        assert!(open.is_empty(), "a call has no result: {}", self.raw);
    }
}

impl Items for Sent {
    fn items(&self) -> Vec<Item> {
        let prompt = self.body.get("system").unwrap_or(&self.body["instructions"]);
        let system = json!({"role": "system", "content": prompt});
        [&system].into_iter().chain(self.history()).flat_map(read_entry).collect()
    }
}
