//! No request can name what the upstream stores for another caller or user.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::gateway::{Api, Client, assert_has};
use crate::harness::{Reply, Server, Site};
use crate::network::origin::Origin;

/// An upstream that gives every caller the same ids, each of which ends in `_given`.
struct Shared {
    site: Site,
    last: Arc<Mutex<String>>,
    _origin: Origin,
}

type Headers<'a> = &'a [(&'a str, &'a str)];

fn output() -> Value {
    json!([
        {"type": "reasoning", "id": "rs_given", "summary": []},
        {"type": "code_interpreter_call", "id": "ci_given", "container_id": "cntr_given", "code": "1"},
        {"type": "image_generation_call", "id": "ig_given", "result": "AAAA"},
        {"type": "message", "id": "msg_given", "role": "assistant", "content": [{"type": "output_text", "text": "Hi."}]},
        {"type": "mcp_approval_request", "id": "mcpr_given", "name": "n", "arguments": "{}"},
    ])
}

impl Shared {
    fn new() -> Self {
        let names = (0..10).map(|at| format!("stranger{at}")).chain(["owner".into(), "other".into()]);
        Self::with(
            &names.map(|name| format!("[callers.{name}]\nkey = '{name}'\ntools = []\n")).collect::<String>(),
        )
    }

    fn with(callers: &str) -> Self {
        let last = Arc::<Mutex<String>>::default();
        let written = Arc::clone(&last);
        let origin = Origin::plain(move |request, peer| {
            *written.lock().unwrap() = String::from_utf8(peer.body()?).unwrap();
            let message = json!({"role": "assistant", "audio": {"id": "audio_given"}});
            let reply = match request.path() {
                "/v1/responses" => json!({"id": "resp_given", "status": "completed", "output": output()}),
                "/v1/messages" => {
                    json!({"role": "assistant", "content": [], "container": {"id": "container_given"}})
                }
                _ => json!({"choices": [{"message": message, "finish_reason": "stop"}]}),
            };
            peer.answer(200, "content-type: application/json\r\n", &reply.to_string())
        });
        let site = Site::new(&format!(
            "[upstreams.u]\napis = ['anthropic', 'openai-chat', 'openai-responses']\nbase_url = '{}'\n{callers}",
            origin.url
        ));
        Self { site, last, _origin: origin }
    }

    /// The reply, and what went upstream.
    fn send(&self, server: &Server, key: &str, path: &str, body: Value) -> (Reply, String) {
        self.send_with(server, &[("x-api-key", key)], path, body)
    }

    fn send_with(
        &self,
        server: &Server,
        headers: Headers<'_>,
        path: &str,
        mut body: Value,
    ) -> (Reply, String) {
        body["model"] = "model".into();
        let reply = server.request("POST", path, headers, body.to_string().as_bytes());
        (reply, std::mem::take(&mut *self.last.lock().unwrap()))
    }
}

fn with_item(item: Value) -> Value {
    json!({"input": [item, {"role": "user", "content": "Repeat that."}]})
}

#[test]
fn what_the_upstream_would_have_to_look_up_is_refused_to_another_caller() {
    only_the_owner_can_name_its_ids(&Shared::new(), &[("x-api-key", "owner")], &[("x-api-key", "other")]);
}

#[test]
fn what_the_upstream_would_have_to_look_up_is_refused_to_another_user_and_to_no_user() {
    let key = ("x-api-key", "owner");
    for other in [&[key, ("toolcell-user", "user-2")][..], &[key]] {
        for shared in [Shared::new(), Shared::with("")] {
            only_the_owner_can_name_its_ids(&shared, &[key, ("toolcell-user", "user-1")], other);
        }
    }
    only_the_owner_can_name_its_ids(&Shared::with(""), &[], &[("toolcell-user", "user-1")]);
}

fn only_the_owner_can_name_its_ids(shared: &Shared, owner: Headers<'_>, other: Headers<'_>) {
    let server = shared.site.serve();
    let interpreter = json!([{"type": "code_interpreter", "container": "cntr_given"}]);
    let shell = json!({"type": "shell", "environment": {"type": "container_reference", "container_id": "cntr_given"}});
    let responses = [
        with_item(json!({"id": "msg_given"})),
        with_item(json!({"id": "msg_given", "type": null})),
        with_item(json!({"id": "msg_given", "type": "", "role": null, "status": "completed"})),
        with_item(json!({"id": "msg_given", "type": "item_reference"})),
        with_item(json!({"id": "ig_given", "type": "image_generation_call"})),
        with_item(
            json!({"type": "mcp_approval_response", "approval_request_id": "mcpr_given", "approve": true}),
        ),
        with_item(json!({"type": "additional_tools", "role": "developer", "tools": interpreter})),
        json!({"input": "Hi.", "tools": interpreter}),
        json!({"input": "Hi.", "tools": [shell]}),
        json!({"input": "Hi.", "previous_response_id": "resp_given"}),
    ];
    let others = [
        ("/v1/messages", json!({"messages": [], "container": "container_given"})),
        ("/v1/messages", json!({"messages": [], "container": {"id": "container_given"}})),
        (
            "/v1/chat/completions",
            json!({"messages": [{"role": "assistant", "content": "?", "audio": {"id": "audio_given"}}]}),
        ),
    ];
    for path in ["/v1/responses", "/v1/messages", "/v1/chat/completions"] {
        shared.send_with(&server, owner, path, json!({"input": "Hi.", "messages": []})).0.ok();
    }
    for (path, body) in responses.map(|body| ("/v1/responses", body)).into_iter().chain(others) {
        let (refused, sent) = shared.send_with(&server, other, path, body.clone());
        assert_eq!((refused.status, sent.as_str()), (400, ""), "{body}");
        assert!(refused.body["error"]["message"].as_str().unwrap().contains("not found"), "{}", refused.body);
        let (accepted, sent) = shared.send_with(&server, owner, path, body.clone());
        assert!(accepted.status == 200 && sent.contains("_given"), "{body}: {}", accepted.body);
    }
    let (refused, sent) =
        shared.send_with(&server, other, "/v1/responses", json!({"instructions": [{"id": "msg_given"}]}));
    assert_eq!((refused.status, sent.as_str()), (400, ""));
}

#[test]
fn an_item_that_is_spelt_out_keeps_its_id_only_for_the_caller_that_was_given_it() {
    let shell = json!({"type": "container_reference", "container_id": "cntr_given"});
    let mut bodies: Vec<_> = output().as_array().unwrap().iter().cloned().map(with_item).collect();
    bodies.extend([
        with_item(json!({"id": "msg_given", "role": "user", "content": "Mine."})),
        with_item(json!({"type": "code_interpreter_call", "container_id": "cntr_given", "code": "1"})),
        with_item(json!({"type": "shell_call", "call_id": "c", "environment": shell})),
        json!({"input": "Hi.", "prompt_cache_options": {"comparison_response_id": "resp_given"}}),
    ]);
    let shared = Shared::new();
    let server = shared.site.serve();
    shared.send(&server, "owner", "/v1/responses", json!({"input": "Hi."})).0.ok();
    for (at, body) in bodies.into_iter().enumerate() {
        assert!(shared.send(&server, "owner", "/v1/responses", body.clone()).1.contains("_given"), "{body}");
        // An answer would give its caller the same ids, so each request comes from a new one.
        let key = format!("stranger{at}");
        let (reply, sent) = shared.send(&server, &key, "/v1/responses", body.clone());
        assert!(reply.status == 200 && sent.contains("user") && !sent.contains("_given"), "{body}: {sent}");
    }
}

#[test]
fn an_unstored_item_keeps_its_id_and_cannot_be_referred_to() {
    let shared = Shared::new();
    let server = shared.site.serve();
    let send = |mut body: Value| {
        body["store"] = false.into();
        shared.send(&server, "owner", "/v1/responses", body)
    };
    send(json!({"input": "Hi."})).0.ok();
    assert!(send(with_item(output()[3].clone())).1.contains("msg_given"));
    assert_eq!(send(with_item(json!({"id": "msg_given"}))).0.status, 400);
}

/// Items that are invalid without their ids, and that no reply here has had.
fn from_elsewhere() -> Vec<Value> {
    vec![
        json!({"type": "reasoning", "id": "rs_far", "summary": []}),
        json!({"type": "mcp_list_tools", "id": "mcpl_far", "server_label": "s", "tools": []}),
        json!({"type": "file_search_call", "id": "fs_far", "queries": [], "status": "completed"}),
        json!({"type": "code_interpreter_call", "id": "ci_far", "container_id": "cntr_far", "code": "1"}),
        json!({"type": "computer_call", "id": "cu_far", "call_id": "c", "action": {"type": "wait"}}),
        json!({"type": "computer_call_output", "call_id": "c", "output": {"type": "computer_screenshot"}}),
        json!({"type": "mcp_approval_request", "id": "mcpr_far", "name": "n", "arguments": "{}"}),
        json!({"type": "mcp_approval_response", "approval_request_id": "mcpr_far", "approve": true}),
        json!({"id": "msg_far"}),
    ]
}

#[test]
fn a_host_without_callers_or_users_forwards_every_id() {
    let shared = Shared::with("");
    let server = shared.site.serve();
    let body = json!({"store": false, "input": from_elsewhere()});
    let (reply, sent) = shared.send(&server, "any", "/v1/responses", body.clone());
    reply.ok();
    assert_eq!(serde_json::from_str::<Value>(&sent).unwrap()["input"], body["input"]);
}

#[test]
fn an_unknown_item_that_needs_its_id_is_dropped_and_counted_or_else_refused_by_name() {
    let shared = Shared::new();
    let server = shared.site.serve();
    let (refused, sent) =
        shared.send(&server, "other", "/v1/responses", json!({"input": from_elsewhere()[..6]}));
    assert_eq!((refused.status, sent.as_str()), (400, ""));
    assert_has(refused.body["error"]["message"].as_str().unwrap(), &["`computer_call`", "cu_far"]);

    let said = json!({"role": "assistant", "content": "Said."});
    let mut named = said.clone();
    named["id"] = "msg_far".into();
    for (first, thinking) in [(0, 1), (1, 0)] {
        let history = [&from_elsewhere()[first..4], std::slice::from_ref(&named)].concat();
        let headers = vec![("x-api-key", "other")];
        let reply = Client { history, headers, ..Client::new(&server, Api::Responses, false) }.send().ok();
        let sent: Value = serde_json::from_str(&shared.last.lock().unwrap()).unwrap();
        assert_eq!(sent["input"], json!([said]));
        let counts = format!("restored=0, missing=1, thinking-dropped={thinking}, items-dropped=3");
        assert_eq!(reply.header("toolcell-history"), counts);
    }
}
