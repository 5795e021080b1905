//! `/openapi.json`, held against real replies.

use serde_json::{Value, json};

use super::{CALLER, KEY, TOOLS};
use crate::gateway::{Client, Stage};
use crate::harness::{Reply, Server, Site};
use crate::network::origin::Origin;

/// Each operation, with its template and method.
fn operations(document: &Value) -> Vec<(&str, String, &Value)> {
    let paths = document["paths"].as_object().unwrap().iter();
    let methods = paths.flat_map(|(path, item)| item.as_object().unwrap().iter().map(move |it| (path, it)));
    methods.map(|(path, (method, operation))| (&**path, method.to_uppercase(), operation)).collect()
}

/// Forbids every field that the document does not name, so that a field added only to a reply fails the test.
fn closed(mut schemas: Value) -> Value {
    for schema in schemas.as_object_mut().unwrap().iter_mut().filter(|(name, _)| *name != "VendorError") {
        if schema.1["properties"].is_object() {
            schema.1["additionalProperties"] = false.into();
        }
    }
    schemas
}

#[track_caller]
fn assert_fits(document: &Value, operation: &Value, reply: &Reply) {
    let responses = &operation["responses"];
    let response =
        responses.get(reply.status.to_string()).unwrap_or(&responses[format!("{}XX", reply.status / 100)]);
    let schema = &response["content"]["application/json"]["schema"];
    assert!(schema.is_object(), "{} does not describe {reply:?}", operation["operationId"]);
    let schema = json!({"allOf": [schema], "components": {"schemas": closed(document["components"]["schemas"].clone())}});
    if let Err(error) = jsonschema::draft202012::new(&schema).unwrap().validate(&reply.body) {
        panic!("{}: {error} in {reply:?}", operation["operationId"]);
    }
}

fn send(server: &Server, method: &str, template: &str, query: &str, headers: &[(&str, &str)]) -> Reply {
    let path = template.replace("{name}", "echo").replace("{model}", "gpt-5");
    server.request(method, &format!("{path}{query}"), headers, br#"{"role": "assistant", "content": "Hi."}"#)
}

#[test]
fn real_replies_fit_the_document() {
    let origin = Origin::plain(|_, peer| peer.reply(200, "content-type: text/plain\r\n", "page"));
    let fetch = format!("[plugins.web_fetch]\nsource = 'builtin:web_fetch'\nhttp = ['{}']\n", origin.url);
    let net = "[plugins.net]\nsource = '${GUESTS}/net.wasm'\nkv = true\nhttp = ['http://127.0.0.1:*']\n";
    let flow = "[flow]\nmode = 'report'\nstrict = true\n";
    let stage =
        Stage::bare(&format!("{flow}{net}{fetch}{TOOLS}[plugins.datetime]\nsource = 'builtin:datetime'"));
    let server = stage.site.serve();
    let document = server.get("/openapi.json");
    let fits = |template: &str, method: &str, status, reply: Reply| {
        assert_eq!(reply.status, status, "{reply:?}");
        assert_fits(&document, &document["paths"][template][method], &reply);
        reply.body
    };
    for path in ["/healthz", "/readyz", "/openapi.json", "/v1/models"] {
        fits(path, "get", 200, server.request("GET", path, &[], b""));
    }
    let calls = [
        ("datetime", json!({}), "/structured"),
        ("echo", json!({}), "/error"),
        ("probe_demand", json!({"what": "udp"}), "/receipt/refusals/0"),
        ("web_fetch", json!({"url": origin.url}), "/receipt/requests/0"),
        ("net_count", json!({"key": "k"}), "/receipt/reads/0"),
        ("net_count", json!({"key": "k"}), "/receipt/writes/0"),
        ("net_fetch", json!({"url": origin.url}), "/receipt/holds/0"),
    ];
    let turns = [
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "datetime", "input": {}}]}),
        json!({"role": "assistant", "tool_calls": [{"type": "function", "id": "a", "function": {"name": "datetime", "arguments": "{}"}}]}),
        json!({"object": "response", "output": [{"type": "function_call", "call_id": "a", "name": "datetime", "arguments": "{}"}]}),
    ];
    let formats = document["components"]["schemas"]["Format"]["enum"].as_array().unwrap();
    assert_eq!(formats.len(), turns.len());
    for (format, turn) in formats.iter().zip(&turns) {
        let query = format!("?format={}", format.as_str().unwrap());
        fits("/v1/tools", "get", 200, server.request("GET", &format!("/v1/tools{query}"), &[], b""));
        fits("/v1/execute", "post", 200, server.post(&format!("/v1/execute{query}"), turn));
        for (tool, input, part) in &calls {
            let result = fits(
                "/v1/tools/{name}",
                "post",
                200,
                server.post(&format!("/v1/tools/{tool}{query}"), input),
            );
            assert!(result.pointer(part).is_some_and(Value::is_object), "{part} in {result}");
        }
    }
    fits("/v1/tools/{name}", "post", 404, server.post("/v1/tools/none", &json!({})));
    fits("/v1/execute", "post", 400, server.post("/v1/execute", &json!(1)));
    for mut client in Client::all(&server).into_iter().filter(|client| !client.streams()) {
        fits(client.path(), "post", 200, server.post(client.path(), &client.write(json!([])).body()));
        fits(client.path(), "post", 400, server.post(client.path(), &json!(1)));
    }
}

#[test]
fn the_document_says_which_routes_need_a_key() {
    let site = Site::new(&format!("{CALLER}{TOOLS}"));
    let server = site.serve();
    let document = server.get("/openapi.json");
    assert!(!document.to_string().contains("probe"));
    for (template, method, operation) in operations(&document) {
        let security = operation.get("security").unwrap_or(&document["security"]);
        let reply = send(&server, &method, template, "", &[]);
        // No caller of this config takes tokens, so there is no metadata about them.
        let if_open = if template.starts_with("/.well-known/") { 404 } else { 200 };
        assert_eq!(reply.status, if *security == json!([{}]) { if_open } else { 401 }, "{method} {template}");
        assert_fits(&document, operation, &reply);
    }
    for header in [("x-api-key", KEY), ("authorization", &format!("Bearer {KEY}"))] {
        send(&server, "GET", "/v1/tools", "", &[header]).ok();
    }
}

#[test]
fn the_documents_parameters_are_those_that_routes_take() {
    let site = Site::new(TOOLS);
    let server = site.serve();
    let document = server.get("/openapi.json");
    for (template, method, operation) in
        operations(&document).into_iter().filter(|it| it.0.starts_with("/v1/"))
    {
        let takes = |name, place| {
            let mut parameters = operation["parameters"].as_array().into_iter().flatten();
            parameters.any(|parameter| parameter["name"] == name && parameter["in"] == place)
        };
        let reply = send(&server, &method, template, "", &[("idempotency-key", &"k".repeat(256))]);
        let is_checked = reply.body.to_string().contains("Idempotency-Key");
        assert_eq!(is_checked, takes("Idempotency-Key", "header"), "{template}");
        for header in ["Toolcell-User", "Toolcell-Conversation"] {
            let reply = send(&server, &method, template, "", &[(header, "")]);
            assert_eq!(reply.body.to_string().contains(header), takes(header, "header"), "{template}");
        }
        if operation["tags"] == json!(["tools"]) {
            for (name, value) in [("format", "anthropic"), ("strict", "true"), ("unknown", "skip")] {
                let reply = send(&server, &method, template, &format!("?{name}={value}"), &[]);
                assert_eq!(reply.status == 200, takes(name, "query"), "{template} {name}: {reply:?}");
            }
        }
    }
}

#[test]
fn the_docs_name_every_route_of_the_document() {
    let site = Site::new("");
    let (document, page) = (site.serve().get("/openapi.json"), include_str!("../../../docs/http.md"));
    let operations = operations(&document);
    let ids: std::collections::HashSet<_> =
        operations.iter().map(|it| it.2["operationId"].as_str()).collect();
    assert!(ids.len() == operations.len() && ids.len() > 10);
    for (template, ..) in operations {
        assert!(['`', '?'].iter().any(|end| page.contains(&format!("{template}{end}"))), "{template}");
    }
}
