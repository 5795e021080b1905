//! Which spans there are, and how they hang together.

use serde_json::json;

use super::collector::Collector;
use super::{CALLER, KEY, PARENT, TOOLS, TRACE, TRACEPARENT};
use crate::doors::mcp::Mcp;
use crate::gateway::{Api, Client, Stage, call, vendor};
use crate::harness::{Server, Site};

pub(super) fn serve<'a>(site: &'a Site, collector: &Collector) -> Server<'a> {
    let mut command = site.command();
    command.envs(collector.env());
    Server::start(site, command)
}

#[test]
fn a_request_continues_its_clients_trace_down_to_the_call() {
    let (collector, site) = (Collector::start(), Site::new(&format!("{CALLER}{TOOLS}")));
    let server = serve(&site, &collector);
    // With a key, the call runs on a task of its own.
    for header in [("accept", "*/*"), ("idempotency-key", "one")] {
        let headers = [("traceparent", TRACEPARENT), ("x-api-key", KEY), header];
        let receipt =
            &server.request("POST", "/v1/tools/echo", &headers, br#"{"text": "hi"}"#).ok()["receipt"];
        let (request, call) = (collector.take("POST /v1/tools/{name}"), collector.take("execute_tool echo"));
        request.assert_under(TRACE, PARENT);
        call.assert_under(TRACE, &request.id);
        assert_eq!(request.attributes["http.response.status_code"], 200);
        assert_eq!(request.attributes["service.name"], "toolcell");
        let keys = ["gen_ai.tool.call.id", "toolcell.fuel", "toolcell.outcome", "toolcell.caller"];
        let expected = [&receipt["call_id"], &receipt["fuel_used"], &json!("ok"), &json!("support")];
        assert_eq!((keys.map(|key| &call.attributes[key]), call.is_error), (expected, false));
    }
}

#[test]
fn a_span_names_its_conversation_and_never_its_user() {
    let (collector, site) = (Collector::start(), Site::new(TOOLS));
    let server = serve(&site, &collector);
    let named = [("toolcell-user", "user-1"), ("toolcell-conversation", "c-1")];
    server.request("POST", "/v1/tools/echo", &named, br#"{"text": "hi"}"#).ok();
    let spans = [collector.take("execute_tool echo"), collector.take("POST /v1/tools/{name}")];
    assert_eq!(spans[0].attributes["gen_ai.conversation.id"], "c-1");
    assert!(!format!("{spans:?}").contains("user-1"), "{spans:?}");
}

#[test]
fn a_malformed_traceparent_starts_a_new_trace() {
    let (collector, site) = (Collector::start(), Site::new(TOOLS));
    let server = serve(&site, &collector);
    let malformed = [
        String::new(),
        "00-1-2-01".to_owned(),
        TRACEPARENT.to_uppercase(),
        TRACEPARENT.replace(TRACE, &"0".repeat(32)),
        TRACEPARENT.replacen("00", "ff", 1),
        format!("{TRACEPARENT}-00"),
        format!("{TRACEPARENT},{TRACEPARENT}"),
        "-".repeat(20_000),
    ];
    for header in malformed {
        server.request("GET", "/healthz", &[("traceparent", &header)], b"").ok();
        let span = collector.take("GET /healthz");
        assert!(span.parent.is_empty() && span.trace != TRACE, "{header:.80}: {span:?}");
    }
}

#[test]
fn rounds_and_calls_are_children_and_the_upstream_continues_the_trace() {
    let (collector, stage) = (Collector::start(), Stage::new(""));
    let server = serve(&stage.site, &collector);
    for mut client in Client::all(&server) {
        client.headers = vec![("traceparent", TRACEPARENT), ("tracestate", "a=b"), ("baggage", "c=d")];
        client.say(json!([{"calls": [call("echo", "one"), call("echo", "two")]}]));
        let request = collector.take(&format!("POST {}", client.path()));
        request.assert_under(TRACE, PARENT);
        let sent = stage.vendor.origin.requests();
        for (number, sent) in (1..).zip(&sent[sent.len() - 2..]) {
            let round = collector.take("chat model");
            round.assert_under(TRACE, &request.id);
            assert_eq!(round.attributes["toolcell.round"], number);
            assert_eq!(round.attributes["gen_ai.usage.output_tokens"], 3);
            assert_eq!(sent.header("traceparent"), [format!("00-{TRACE}-{}-01", round.id)]);
            assert_eq!((sent.header("tracestate"), sent.header("baggage")), (vec!["a=b"], vec![]));
            collector.take("execute_tool echo").assert_under(TRACE, &request.id);
        }
    }
    Client::new(&server, Api::Chat, false).write(json!([{"fail": [500]}])).send();
    assert!(collector.take("chat model").is_error && collector.take("POST /v1/chat/completions").is_error);
}

#[test]
fn mcp_continues_the_trace_of_its_meta_or_else_of_its_http_request() {
    let (collector, site) = (Collector::start(), Site::new(TOOLS));
    let server = serve(&site, &collector);
    for version in ["2026-07-28", "2025-11-25"] {
        let mut client = Mcp::http(&server, version, "");
        // A session must not keep the spans of its opening requests open.
        for _ in 0..if version == "2025-11-25" { 2 } else { 0 } {
            collector.take("POST /mcp");
        }
        client.set_header("traceparent", TRACEPARENT);
        for meta in ["malformed", &TRACEPARENT.replace("4bf9", "1111")] {
            client.call_in_trace("echo", json!({"text": "hi"}), meta);
            let (http, mcp) = (collector.take("POST /mcp"), collector.take("tools/call echo"));
            http.assert_under(TRACE, PARENT);
            collector.take("execute_tool echo").assert_under(&mcp.trace, &mcp.id);
            if meta == "malformed" {
                mcp.assert_under(TRACE, &http.id);
            } else {
                mcp.assert_under(&TRACE.replace("4bf9", "1111"), PARENT);
                assert_eq!(mcp.links, [http.id]);
            }
        }
    }
}

#[test]
fn tracing_does_not_change_the_answer_to_an_mcp_call() {
    let (collector, site) = (Collector::start(), Site::new(TOOLS));
    let answers = |server: &Server| {
        let mut answers = Vec::new();
        for version in ["2026-07-28", "2025-11-25"] {
            let mut client = Mcp::http(server, version, "");
            for (name, text) in [("echo", json!("é\n")), ("echo", json!([])), ("absent", json!(""))] {
                let mut answer = client.ask("tools/call", json!({"name": name, "arguments": {"text": text}}));
                // A receipt has the call's own id and duration.
                answer.pointer_mut("/result/_meta/toolcell~1receipt").map(serde_json::Value::take);
                answers.push(answer.to_string());
            }
        }
        answers
    };
    let (untraced, traced_server) = (answers(&site.serve()), serve(&site, &collector));
    assert_eq!(answers(&traced_server), untraced);
    for _ in 0..2 {
        let spans = ["tools/call echo", "tools/call echo", "tools/call"].map(|name| collector.take(name));
        assert_eq!(spans.each_ref().map(|span| span.is_error), [false, true, false]);
        spans[0].assert_has(json!({
            "mcp.method.name": "tools/call", "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "echo", "error.type": null,
        }));
        assert!(spans[0].attributes["jsonrpc.request.id"].is_string());
        spans[1].assert_has(json!({"error.type": "tool_error", "rpc.status_code": null}));
        spans[2].assert_has(json!({"error.type": null, "rpc.status_code": "-32602"}));
    }
    assert!(!collector.has_seen("absent"));
}

#[test]
fn mcp_on_stdio_continues_the_trace_of_its_meta() {
    let (collector, site) = (Collector::start(), Site::new(TOOLS));
    for version in ["2026-07-28", "2025-11-25"] {
        let mut client = Mcp::stdio(site.command().envs(collector.env()).arg("mcp"), version);
        client.call_in_trace("echo", json!({"text": "hi"}), TRACEPARENT);
        let request = collector.take("tools/call echo");
        request.assert_under(TRACE, PARENT);
        collector.take("execute_tool echo").assert_under(TRACE, &request.id);
    }
}

#[test]
fn spans_hold_no_input_output_or_secret() {
    let collector = Collector::start();
    let stage = Stage::new(&format!(
        "{}[plugins.probe]\nsource = '${{GUESTS}}/probe.wasm'",
        CALLER.replace("'echo'", "'*'")
    ));
    let server = serve(&stage.site, &collector);
    let mut client = Client::new(&server, Api::Anthropic, false);
    client.headers = vec![("x-api-key", KEY)];
    let calls = json!([call("echo", "marker"), ["probe_demand", {"what": "log", "n": 1}], ["probe_demand", {"what": "marker"}]]);
    assert!(client.say(json!([{"calls": calls}, {"recite": true}])).text().contains("marker"));
    collector.take("POST /v1/messages");
    assert_eq!(collector.spans().iter().filter(|span| span.is_error).count(), 1);
    server.request("POST", "/v1/tools/marker?format=marker", &[("x-api-key", KEY)], b"{}");
    collector.take("POST /v1/tools/{name}");
    assert!(collector.has_seen("probe_demand"));
    for text in ["marker", "forged", KEY, vendor::KEY] {
        assert!(!collector.has_seen(text), "{text}");
    }
}

#[test]
fn a_plugins_request_to_an_upstream_continues_its_calls_span() {
    let collector = Collector::start();
    let stage = Stage::bare("[plugins.advisor]\nsource = 'builtin:advisor'\nmodels = ['model']");
    let server = serve(&stage.site, &collector);
    server.call("advisor", json!({"prompt": "Well?"})).expect("ok");
    let call = collector.take("execute_tool advisor");
    let expected = format!("00-{}-{}-01", call.trace, call.id);
    assert_eq!(stage.vendor.origin.last().header("traceparent"), [expected]);
}
