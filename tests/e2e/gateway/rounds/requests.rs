//! Where a request goes, and what goes with it.

use serde_json::{Value, json};

use crate::gateway::client::assert_has;
use crate::gateway::vendor::{KEY, Vendor, items};
use crate::gateway::{Api, Client, Stage, call};
use crate::harness::Site;

#[test]
fn unknown_fields_events_and_beta_headers_pass_and_the_callers_key_does_not() {
    let stage = Stage::new("[callers.a]\nkey = 'callers-own-key'\ntools = ['*']");
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let mut client = client.with("novelty", json!({"a": [1.5]}));
        client.headers = vec![("x-api-key", "callers-own-key"), ("authorization", "Bearer callers-own-key")];
        client.headers.extend([
            ("anthropic-beta", "one,two"),
            ("cookie", "a=b"),
            ("openai-project", "other"),
        ]);
        let answer = client.say(json!([{"calls": [call("echo", "x")]}]));
        assert_eq!(
            (&answer.body["novelty"], answer.header("request-id")),
            (&client.settings["novelty"], "req_1")
        );
        assert_eq!(
            answer.events.iter().any(|event| event["type"] == "novel_event"),
            client.streams() && client.api != Api::Chat
        );
        let sent = stage.vendor.origin.last();
        assert_eq!(sent.header("anthropic-beta"), ["one,two"]);
        assert!(
            ["callers-own-key", "cookie", "openai-project"].iter().all(|word| !sent.head.contains(word)),
            "{}",
            sent.head
        );
    }
    let mut client = Client::new(&server, Api::Anthropic, false);
    client.history.push(json!({"role": "user", "content": [{"type": "novel_block", "a": 1}], "novel": true}));
    assert_eq!(client.send().fails(401, "caller's key").body["error"]["type"], "authentication_error");
    client.headers.push(("x-api-key", "callers-own-key"));
    client.send().ok();
    assert_eq!(stage.vendor.take_bodies().pop().unwrap()["messages"][0], client.history[0]);
}

#[test]
fn the_upstreams_key_never_comes_back() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for mut client in Client::all(&server).into_iter().filter(|client| !client.streams()) {
        assert_eq!(client.say(json!([{"text": KEY}])).text(), "[upstream key]");
    }
    let site =
        Site::new(&stage.site.read("toolcell.toml")).env("KEY", "sk-wrong").env("TOOLCELL_LOG", "debug");
    let server = site.serve();
    for mut client in Client::all(&server) {
        client.write(json!([])).send().fails(401, " [upstream key]");
    }
    assert!(!server.log().contains("sk-wrong"));
}

#[test]
fn a_request_goes_to_the_first_upstream_that_serves_its_model() {
    let other = Vendor::start();
    let stage = Stage::new(&format!(
        "models = ['claude-*', 'gpt-5']\n[upstreams.other]\napis = ['openai-chat']\nbase_url = '{}/v1/'\napi_key = '${{KEY}}'\n\
         models = ['gpt-*']",
        other.origin.url
    ));
    let server = stage.site.serve();
    let client = |api, model: &str| Client::new(&server, api, false).with("model", model.into());
    client(Api::Chat, "gpt-5").say(json!([]));
    client(Api::Chat, "gpt-6").say(json!([]));
    assert_eq!([&stage.vendor, &other].map(|vendor| vendor.bodies()[0]["model"].clone()), ["gpt-5", "gpt-6"]);
    client(Api::Responses, "gpt-6").say(json!([]));
    assert_eq!((other.bodies().len(), other.origin.last().path()), (2, "/v1/chat/completions"));
    assert_eq!(
        client(Api::Anthropic, "llama").send().fails(404, "`llama`").body["error"]["type"],
        "not_found_error"
    );

    let ids = |list: Value| items(&list["data"]).iter().map(|model| model["id"].clone()).collect::<Vec<_>>();
    assert_eq!(ids(server.get("/v1/models")), ["gpt-5", "gpt-6"]);
    assert_eq!(
        ids(server.request("GET", "/v1/models", &[("anthropic-version", "2023-06-01")], &[]).ok()),
        ["gpt-5", "claude-sonnet", "gpt-6"]
    );
    assert_eq!(server.get("/v1/models/gpt-a/b")["id"], "gpt-a%2Fb");
    assert_eq!(server.request("GET", "/v1/models/gpt-%2F..%2F..%2Ffiles", &[], &[]).status, 400);
}

#[test]
fn what_the_loop_cannot_do_is_refused_with_the_reason() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let refusal = |api, key: &str, value| {
        Client::new(&server, api, false).with(key, value).send().fails(400, &format!("`{key}`"))
    };
    let thread = refusal(Api::Anthropic, "thread", json!({"type": "create"}));
    assert_eq!(thread.body["error"]["details"]["error_code"], "thread_unsupported_request");
    refusal(Api::Chat, "n", json!(2));
    refusal(Api::Chat, "functions", json!([]));
    refusal(Api::Chat, "tools", json!({}));
    refusal(Api::Chat, "model", json!(null));
    refusal(Api::Responses, "background", json!(true));
    refusal(Api::Responses, "conversation", json!("conv_1"));
    let broken = server.request("POST", "/v1/messages", &[], b"{");
    assert_eq!((broken.status, &broken.body["type"]), (400, &json!("error")));
    assert_eq!(stage.vendor.bodies().len(), 0);
}

#[test]
fn without_a_config_the_vendors_keys_are_enough() {
    let vendor = Vendor::start();
    let site = Site::new("")
        .env("ANTHROPIC_BASE_URL", &vendor.origin.url)
        .env("OPENAI_BASE_URL", &vendor.origin.at("/v1"));
    let site = site.env("ANTHROPIC_API_KEY", KEY).env("OPENAI_API_KEY", &format!("{KEY}\n"));
    Client::new(&site.serve(), Api::Anthropic, false).send().fails(404, "add an [upstreams.NAME] table");

    std::fs::remove_file(site.path("toolcell.toml")).unwrap();
    let server = site.serve();
    for mut client in Client::all(&server) {
        assert_has(&client.say(json!([{"calls": [["datetime", {}]]}, {"recite": true}])).text(), &["+00:00"]);
    }
    assert_eq!(
        server.post("/v1/responses", &json!({"model": "m", "input": "Hello"})).ok()["status"],
        "completed"
    );
}

#[test]
fn an_upstream_that_leads_back_to_the_host_is_named() {
    let address = std::sync::Arc::new(std::sync::OnceLock::new());
    let host = std::sync::Arc::clone(&address);
    let proxy = crate::network::origin::Origin::plain(move |request, peer| {
        let agent: ureq::Agent =
            ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        let forward = agent
            .post(format!("http://{}{}", host.wait(), request.target()))
            .header("via", request.header("via").concat());
        let mut reply = forward.send(peer.body()?).unwrap();
        peer.answer(
            reply.status().as_u16(),
            "content-type: application/json\r\n",
            &reply.body_mut().read_to_string().unwrap(),
        )
    });
    let site = Site::new(&format!("[upstreams.circle]\napis = ['anthropic']\nbase_url = '{}'", proxy.url));
    let server = site.serve();
    address.set(server.address).unwrap();
    Client::new(&server, Api::Anthropic, false).send().fails(400, "`circle` leads back to this host");
}

#[test]
fn an_upstream_is_reached_over_verified_tls() {
    let authority = crate::network::authority::Authority::new("Upstream test");
    let reply = r#"{"choices": [{"message": {"content": "Safe."}}]}"#;
    let upstream =
        crate::network::origin::Origin::tls("localhost", authority.issue("localhost"), move |_, peer| {
            peer.reply(200, "content-type: application/json\r\n", reply)
        });
    let table = format!("[upstreams.tls]\napis = ['openai-chat']\nbase_url = '{}'", upstream.url);
    Client::new(&Site::new(&table).serve(), Api::Chat, false).send().fails(502, "certificate");
    let site = Site::new(&format!("ca_file = 'ca.pem'\n{table}"));
    site.write("ca.pem", authority.pem());
    assert_eq!(Client::new(&site.serve(), Api::Chat, false).say(json!([])).text(), "Safe.");
}

#[test]
fn a_key_that_a_selector_has_twice_is_refused() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for (fields, key) in [
        (r#""parameters": {"timezones": ["UTC"], "timezones": ["Asia/Tokyo"]}"#, "timezones"),
        (r#""parameters": {"timezones": ["UTC"]}, "parameters": null"#, "parameters"),
    ] {
        let body = format!(
            r#"{{"model": "model", "messages": [], "tools": [{{"type": "toolcell:datetime", {fields}}}]}}"#
        );
        let refused = server.request("POST", "/v1/chat/completions", &[], body.as_bytes());
        assert_eq!(refused.status, 400);
        assert_has(refused.body["error"]["message"].as_str().unwrap(), &[key, "given twice"]);
    }
    assert!(stage.vendor.bodies().is_empty());
}
