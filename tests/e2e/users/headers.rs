//! `Toolcell-User` and `Toolcell-Conversation`: bad values, and the conversation that a reply names.

use serde_json::{Value, json};

use super::door::{Door, Prepared, Who, stage};
use super::{MEMORY, read_note, write_note};
use crate::doors::support::ECHO;
use crate::gateway::Api;
use crate::operating::records;

#[test]
fn a_bad_header_is_refused_on_every_door_and_never_read_as_absent() {
    let stage = stage(MEMORY);
    let mut server = stage.site.serve();
    let note = write_note("misplaced");
    let prepare = |door: Door| door.prepare(&server, Who::NOBODY, "memory", &note);
    let mut requests: Vec<_> = Door::single().into_iter().map(prepare).collect();
    requests.extend(Door::keyed().into_iter().map(|door| prepare(door).with("idempotency-key", "k")));
    let to = |path: &str, body: Value| Prepared { path: path.to_owned(), body, ..prepare(Door::McpLibrary) };
    let initialize = json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {}});
    requests.extend([to("/v1/tools", Value::Null), to("/v1/models", Value::Null), to("/mcp", initialize)]);
    requests.push(to("/v1/messages/count_tokens", prepare(Door::Model(Api::Anthropic)).body));

    let (long_user, long_id) = ("u".repeat(1025), "c".repeat(257));
    let cases: [(&str, &[&[u8]], &str); 10] = [
        ("Toolcell-User", &[long_user.as_bytes()], "1,024 bytes"),
        ("Toolcell-User", &[b""], "1 to 1,024 bytes"),
        ("Toolcell-User", &[b"caf\xe9"], "UTF-8"),
        ("Toolcell-User", &[b"user-1", b"user-2"], "twice"),
        ("Toolcell-User", &[b"user-1", b""], "twice"),
        ("Toolcell-Conversation", &[long_id.as_bytes()], "256 bytes"),
        ("Toolcell-Conversation", &[b""], "1 to 256 bytes"),
        ("Toolcell-Conversation", &[b"\xff"], "UTF-8"),
        ("Toolcell-Conversation", &[b"a\tb"], "control"),
        ("Toolcell-Conversation", &[b"c-1", b"c-2"], "twice"),
    ];
    for request in &requests {
        for (header, values, rule) in cases {
            let answered =
                values.iter().fold(request.clone(), |it, value| it.with(header, value)).send(&server);
            assert_eq!(answered.status, 400, "{} {answered:?}", request.path);
            let body = answered.has(header).has(rule).json();
            let code = match &*request.path {
                "/v1/messages" | "/v1/messages/count_tokens" => &body["error"]["details"]["error_code"],
                _ => &body["error"]["code"],
            };
            let is_vendors =
                ["messages", "completions", "responses", "models"].iter().any(|it| request.path.contains(it));
            assert_eq!(
                (code, body["error"]["type"].is_string()),
                (&json!("invalid_request"), is_vendors),
                "{body}"
            );
        }
    }
    assert!(stage.vendor.bodies().is_empty());
    let keyless = Prepared { headers: Vec::new(), ..prepare(Door::Tool) };
    assert_eq!(keyless.with("toolcell-user", "").send(&server).status, 401);
    server.terminate();
    server.wait_for_exit();
    assert_eq!(records(&stage.site, &[]), [] as [Value; 0]);
}

#[test]
fn a_header_that_is_given_twice_with_one_value_counts_once() {
    let stage = stage(MEMORY);
    let (server, who) = (stage.site.serve(), Who::user("user-1").within("c-1"));
    let request = Door::Tool.prepare(&server, who, "memory", &write_note("tea"));
    let answered = request.with("toolcell-user", "user-1").with("toolcell-conversation", "c-1").send(&server);
    assert_eq!(answered.conversation(), "c-1");
    Door::Tool.call(&stage.site, &server, who, "memory", &read_note()).has("tea");
}

#[test]
fn every_reply_names_its_conversation_and_the_audit_agrees() {
    let stage = stage(ECHO);
    let (mut server, input) = (stage.site.serve(), json!({"text": "hi"}));
    let longest = "é".repeat(128);
    let mut named = Vec::new();
    for door in [Door::single(), vec![Door::McpSession]].concat() {
        for who in [Who::user("user-1").within(&longest), Who::user("user-1")] {
            let answered = door.call(&stage.site, &server, who, "echo", &input);
            let id = answered.conversation();
            assert!(who.conversation.map_or(id.starts_with("conv_"), |sent| sent == id), "{door:?}: {id}");
            named.push(json!(["user-1", id]));
        }
    }
    // A call that is refused is part of its conversation too.
    for (door, tool, input, status) in
        [(Door::Tool, "absent", input, 404), (Door::Tool, "echo", json!([]), 400)]
    {
        let answered = door.prepare(&server, Who::user("user-1").within("c-1"), tool, &input).send(&server);
        assert_eq!((answered.status, answered.conversation()), (status, "c-1"));
        named.push(json!(["user-1", "c-1"]));
    }
    server.terminate();
    server.wait_for_exit();
    let recorded = records(&stage.site, &[]);
    assert_eq!(recorded.iter().map(|it| json!([it["user"], it["conversation"]])).collect::<Vec<_>>(), named);
}

#[test]
fn without_the_header_a_caller_and_user_have_one_conversation_over_the_doors_that_have_no_other() {
    let stage = stage(ECHO);
    let server = stage.site.serve();
    let own = |door: Door, who| {
        door.call(&stage.site, &server, who, "echo", &json!({"text": "hi"})).conversation().to_owned()
    };
    let everyone = [Who::user("user-1"), Who::user("user-2"), Who::user("user-1").of("two"), Who::NOBODY];
    let ids = everyone.map(|who| own(Door::Tool, who));
    for door in [Door::Tool, Door::Execute, Door::McpStateless, Door::McpLibrary] {
        assert_eq!(everyone.map(|who| own(door, who)), ids, "{door:?}");
    }
    assert_eq!(std::collections::HashSet::from(ids).len(), everyone.len());
}
