//! The names and attributes that OpenTelemetry's semantic conventions ask for.

use serde_json::json;

use super::TOOLS;
use super::collector::Collector;
use super::traces::serve;
use crate::gateway::{Client, Stage};
use crate::harness::Site;
use crate::network::origin::Origin;

#[test]
fn a_request_has_its_path_only_where_the_client_chose_none_of_it() {
    let (collector, site) = (Collector::start(), Site::new(TOOLS));
    let server = serve(&site, &collector);
    for (method, target, name, route, path) in [
        ("GET", "/v1/tools?marker", "GET /v1/tools", Some("/v1/tools"), Some("/v1/tools")),
        ("POST", "/v1/tools/marker", "POST /v1/tools/{name}", Some("/v1/tools/{name}"), None),
        ("GET", "/marker", "GET", None, None),
    ] {
        server.request(method, target, &[], b"");
        collector.take(name).assert_has(json!({
            "http.request.method": method, "http.route": route, "url.path": path, "url.scheme": "http",
            "network.protocol.version": "1.1", "error.type": null,
        }));
    }
    assert!(!collector.has_seen("marker"));
}

#[test]
fn a_failed_call_has_its_code_as_the_type_of_error() {
    let (collector, site) = (Collector::start(), Site::new(TOOLS));
    let server = serve(&site, &collector);
    for (text, error) in [(json!("hi"), None), (json!([]), Some("invalid_input"))] {
        server.call("echo", json!({"text": text}));
        collector
            .take("execute_tool echo")
            .assert_has(json!({"gen_ai.tool.type": "function", "error.type": error}));
    }
}

#[test]
fn a_round_describes_its_upstream_its_request_and_its_reply() {
    let upstream = Origin::plain(|request, peer| {
        let details = json!({"cached_tokens": 4, "cache_write_tokens": 2});
        let mut reply = match request.path() {
            "/v1/messages" => json!({
                "type": "message", "role": "assistant", "content": [{"type": "text", "text": "marker"}], "stop_reason": "end_turn",
                "usage": {"input_tokens": 4, "cache_read_input_tokens": 4, "cache_creation_input_tokens": 2, "output_tokens": 3},
            }),
            "/v1/chat/completions" => json!({
                "choices": [{"index": 0, "message": {"role": "assistant", "content": "marker"}, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 10, "prompt_tokens_details": details, "completion_tokens": 3},
            }),
            "/v1/responses" => json!({
                "output": [], "status": "completed",
                "usage": {"input_tokens": 10, "input_tokens_details": details, "output_tokens": 3},
            }),
            _ => return peer.reply(503, "", r#"{"error": {"code": "marker", "message": "marker"}}"#),
        };
        (reply["id"], reply["model"]) = (json!("reply-1"), json!("m-2026"));
        peer.reply(200, "content-type: application/json\r\n", &reply.to_string())
    });
    let url = &upstream.url;
    let site = Site::new(&format!(
        "[upstreams.down]\napis = ['openai-chat']\nbase_url = '{url}/down'\nmodels = ['down']\nretries = 0\n\
         [upstreams.u]\napis = ['anthropic', 'openai-chat', 'openai-responses']\nbase_url = '{url}'\nquery.key = 'marker'"
    ));
    let collector = Collector::start();
    let server = serve(&site, &collector);
    let port: u16 = url.rsplit(':').next().unwrap().parse().unwrap();
    let messages = json!([{"role": "user", "content": "marker"}]);
    for (path, mut body, provider, reason) in [
        ("/v1/messages", json!({"messages": messages, "max_tokens": 50}), "anthropic", "end_turn"),
        ("/v1/chat/completions", json!({"messages": messages, "max_tokens": 50}), "openai", "stop"),
        ("/v1/responses", json!({"input": messages, "max_output_tokens": 50}), "openai", "completed"),
    ] {
        (body["model"], body["temperature"]) = (json!("m"), json!(0.5));
        server.request("POST", path, &[("toolcell-conversation", "c-1")], body.to_string().as_bytes()).ok();
        collector.take("chat m").assert_has(json!({
            "gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.conversation.id": "c-1",
            "server.address": "127.0.0.1", "server.port": port, "toolcell.upstream": "u", "error.type": null,
            "gen_ai.request.model": "m", "gen_ai.request.max_tokens": 50, "gen_ai.request.stream": null,
            "gen_ai.request.temperature": 0.5, "gen_ai.request.top_p": null,
            "gen_ai.response.id": "reply-1", "gen_ai.response.model": "m-2026", "gen_ai.response.finish_reasons": [reason],
            "gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 3,
            "gen_ai.usage.cache_read.input_tokens": 4, "gen_ai.usage.cache_write.input_tokens": 2,
        }));
        collector.take(&format!("POST {path}"));
    }
    server.post("/v1/chat/completions", &json!({"model": "down", "messages": messages}));
    for name in ["chat down", "POST /v1/chat/completions"] {
        collector.take(name).assert_has(json!({"error.type": "503"}));
    }
    assert!(!collector.has_seen("marker"));
}

#[test]
fn a_streamed_round_says_so_and_has_what_a_whole_one_has() {
    let (collector, stage) = (Collector::start(), Stage::new(""));
    let server = serve(&stage.site, &collector);
    let mut streamed = 0;
    for mut client in Client::all(&server) {
        client.say(json!([]));
        let round = collector.take("chat model");
        streamed += usize::from(round.attributes.get("gen_ai.request.stream") == Some(&json!(true)));
        let first_chunk = round.attributes.get("gen_ai.response.time_to_first_chunk");
        assert_eq!(first_chunk.is_some_and(|it| it.is_f64()), client.streams(), "{round:?}");
        assert!(round.attributes["gen_ai.response.id"].is_string(), "{round:?}");
        assert!(round.attributes["gen_ai.response.finish_reasons"][0].is_string(), "{round:?}");
    }
    assert_eq!(streamed, 3);
}

#[test]
fn an_mcp_span_has_its_requests_id_unless_that_is_free_text() {
    let (collector, site) = (Collector::start(), Site::new(TOOLS));
    let server = serve(&site, &collector);
    let headers = [
        ("accept", "application/json, text/event-stream"),
        ("content-type", "application/json"),
        ("mcp-protocol-version", "2026-07-28"),
        ("mcp-method", "tools/call"),
        ("mcp-name", "echo"),
    ];
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    for (id, expected) in [(json!(7), Some("7")), (json!("0a-1b"), Some("0a-1b")), (json!("marker"), None)] {
        let params = json!({"name": "echo", "arguments": {"text": "hi"}, "_meta": meta});
        let message = json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
        server.request("POST", "/mcp", &headers, message.to_string().as_bytes()).ok();
        collector.take("tools/call echo").assert_has(json!({"jsonrpc.request.id": expected}));
    }
}
