//! A caller's models and rates, on every door.

use serde_json::json;

use super::{amend, call_as};
use crate::doors::mcp::Mcp;
use crate::doors::support::{answers, assert_has, response};
use crate::gateway::{Api, Client, Stage, call};
use crate::harness::Server;

fn client(server: &Server, api: Api, key: &'static str) -> Client {
    let mut client = Client::new(server, api, false);
    client.headers.push(("x-api-key", key));
    client
}

#[test]
fn one_rate_spans_every_door_and_outlasts_a_reload() {
    let stage = Stage::new(
        "[callers.a]\nkey = 'a'\ntools = ['*']\nrate = '4/h'\n[callers.b]\nkey = 'b'\ntools = ['echo']",
    );
    let (server, input) = (stage.site.serve(), json!({"text": "hi"}));
    let on_each_door = |key| {
        let turn = response("anthropic", &[("echo", input.clone())]).to_string();
        let executed = server.request("POST", "/v1/execute", &[("x-api-key", key)], turn.as_bytes()).ok();
        let plan = json!([{"calls": [call("echo", "hi")]}, {"recite": true}]);
        let texts = [
            call_as(&server, key, "echo", input.clone()).text(),
            answers("anthropic", &executed).remove(0).text,
            Mcp::with_key(&server, key).call("echo", input.clone())["content"].to_string(),
            client(&server, Api::Chat, key).say(plan).text(),
        ];
        texts.map(|text| text.contains("rate_limited: You are over your rate"))
    };
    assert_eq!(on_each_door("a"), [false; 4]);
    amend(&stage.site, &server, "tools = ['echo']", "tools = ['echo', 'datetime']");
    assert_eq!(on_each_door("a"), [true; 4]);
    assert_eq!(on_each_door("b"), [false; 4]);
}

#[test]
fn a_caller_reaches_only_its_models_and_only_so_often() {
    let stage = Stage::new(
        "[callers.a]\nkey = 'a'\ntools = []\nmodels = ['mod*']\nmodel_rate = '3/h'\n[callers.b]\nkey = 'b'\ntools = []\nmodels = []",
    );
    let server = stage.site.serve();
    for api in Api::ALL {
        client(&server, api, "a")
            .with("model", json!("other"))
            .write(json!([{"text": "hi"}]))
            .send()
            .fails(403, "may not use");
        client(&server, api, "a").say(json!([{"text": "hi"}]));
    }
    let refused =
        client(&server, Api::Chat, "a").write(json!([{"text": "hi"}])).send().fails(429, "over its rate");
    assert!(refused.header("retry-after").parse::<u32>().unwrap() > 60);
    assert_eq!(stage.vendor.take_bodies().len(), 3);

    let as_b =
        |method, path, body: &str| server.request(method, path, &[("x-api-key", "b")], body.as_bytes());
    assert_eq!(as_b("GET", "/v1/models", "").ok()["data"], json!([]));
    assert_eq!(as_b("GET", "/v1/models/model", "").status, 403);
    assert_has(
        &as_b("POST", "/v1/messages/count_tokens", r#"{"model": "model"}"#).body.to_string(),
        "may not use",
    );
}
