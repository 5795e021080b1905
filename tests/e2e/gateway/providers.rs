//! The examples of `docs/providers.md`, and what an upstream's `headers` and `query` do on the wire.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::harness::{Server, Site};
use crate::network::origin::Origin;

const PAGE: &str = include_str!("../../../docs/providers.md");
const SECRET: &str = "secret-0123456789abcdef";

const MESSAGES: &str = "/v1/messages";
const CHAT: &str = "/v1/chat/completions";
const RESPONSES: &str = "/v1/responses";

const BEARER: Option<(&str, &str)> = Some(("authorization", "Bearer "));
const X_API_KEY: Option<(&str, &str)> = Some(("x-api-key", ""));
const API_KEY: Option<(&str, &str)> = Some(("api-key", ""));

/// An example's name, the route that a client asks, the target that arrives, and the key's header and prefix.
type Expected = (&'static str, &'static str, &'static str, Option<(&'static str, &'static str)>);

const EXPECTED: [Expected; 17] = [
    ("anthropic", MESSAGES, "/v1/messages", X_API_KEY),
    ("openai", CHAT, "/v1/chat/completions", BEARER),
    ("openai", RESPONSES, "/v1/responses", BEARER),
    ("azure", CHAT, "/openai/v1/chat/completions", API_KEY),
    ("azure", RESPONSES, "/openai/v1/responses", API_KEY),
    ("azure-deployments", CHAT, "/openai/deployments/m/chat/completions?api-version=2024-10-21", API_KEY),
    ("bedrock", MESSAGES, "/anthropic/v1/messages", X_API_KEY),
    ("foundry", MESSAGES, "/anthropic/v1/messages", BEARER),
    ("gemini", CHAT, "/v1beta/openai/chat/completions", BEARER),
    ("zai", CHAT, "/api/paas/v4/chat/completions", BEARER),
    ("openrouter", CHAT, "/api/v1/chat/completions", BEARER),
    ("groq", CHAT, "/openai/v1/chat/completions", BEARER),
    ("mistral", CHAT, "/v1/chat/completions", BEARER),
    ("deepseek", CHAT, "/v1/chat/completions", BEARER),
    ("ollama", CHAT, "/v1/chat/completions", None),
    ("llama-cpp", CHAT, "/v1/chat/completions", None),
    ("vllm", CHAT, "/v1/chat/completions", BEARER),
];

/// Answers with `text` in the API that the path names.
fn reply(path: &str, text: &str) -> String {
    let mut reply = match path.rsplit('/').next().unwrap() {
        "messages" => {
            json!({"type": "message", "role": "assistant", "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"})
        }
        "responses" => {
            let content = json!([{"type": "output_text", "text": text}]);
            json!({"output": [{"type": "message", "role": "assistant", "content": content}], "status": "completed"})
        }
        _ => {
            json!({"choices": [{"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]})
        }
    };
    reply["id"] = json!("reply-1");
    reply.to_string()
}

fn provider() -> Origin {
    Origin::plain(|request, peer| {
        peer.reply(200, "content-type: application/json\r\n", &reply(request.path(), "Hello."))
    })
}

fn ask(server: &Server, target: &str, model: &str) -> (u16, String) {
    let messages = json!([{"role": "user", "content": "Hi."}]);
    let body = match target {
        RESPONSES => json!({"model": model, "input": messages}),
        _ => json!({"model": model, "messages": messages, "max_tokens": 100}),
    };
    let reply = server.post(target, &body);
    (reply.status, reply.body.to_string())
}

/// The example with `origin` in place of the provider's, and with its variable set.
fn site_for(example: &str, origin: &Origin) -> Site {
    let (before, url) = example.split_once("base_url = \"").unwrap();
    let rest = url.split_once("://").unwrap().1;
    let rest = &rest[rest.find(['/', '"']).unwrap()..];
    let site = Site::new(&format!("{before}base_url = \"{}{rest}", origin.url));
    match example.split_once("${") {
        Some((_, after)) => site.env(after.split_once('}').unwrap().0, SECRET),
        None => site,
    }
}

#[test]
fn each_example_reaches_its_providers_path_with_its_key() {
    let (origin, mut seen) = (provider(), BTreeSet::new());
    for example in PAGE.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()) {
        let name = example.strip_prefix("[upstreams.").unwrap().split(']').next().unwrap();
        seen.insert(name);
        let site = site_for(example, &origin);
        let server = site.serve();
        for (_, route, target, key) in EXPECTED.into_iter().filter(|expected| expected.0 == name) {
            let (status, body) = ask(&server, route, "m");
            assert!(status == 200 && body.contains("Hello."), "{name}: {status} {body}");
            let sent = origin.last();
            assert_eq!((sent.method(), sent.target()), ("POST", target), "{name}");
            for header in ["authorization", "x-api-key", "api-key"] {
                let expected =
                    key.filter(|key| key.0 == header).map(|(_, prefix)| format!("{prefix}{SECRET}"));
                assert_eq!(sent.header(header), expected.as_slice(), "{header} of {name}");
            }
        }
    }
    assert_eq!(seen, EXPECTED.iter().map(|expected| expected.0).collect());
}

#[test]
fn the_operators_headers_and_query_replace_the_hosts_and_the_clients() {
    let origin = provider();
    let site = Site::new(&format!(
        "[upstreams.u]\napis = ['openai-chat']\nbase_url = '{}'\napi_key = 'unused'\nquery.v = '1'\n\
         headers = {{ Authorization = 'Token own', user-agent = 'own', openai-beta = 'own' }}",
        origin.url
    ));
    let body = json!({"model": "m", "messages": [{"role": "user", "content": "Hi."}]}).to_string();
    let target = format!("{CHAT}?v=2&w=3");
    site.serve().request("POST", &target, &[("openai-beta", "theirs")], body.as_bytes()).ok();
    let sent = origin.last();
    assert_eq!(sent.target(), format!("{CHAT}?v=1&w=3"));
    let headers = ["authorization", "user-agent", "openai-beta"].map(|name| sent.header(name));
    assert_eq!(headers, [["Token own"], ["own"], ["own"]]);
}

#[test]
fn secrets_in_headers_and_the_query_reach_no_client_log_or_report() {
    let origin = Origin::plain(|request, peer| {
        let token = request.header("authorization").concat().replace("Bearer ", "");
        let quoted = format!("Seen {token} {} {}", request.header("x-own").concat(), request.target());
        let (status, body) = match request.path() {
            path if path.starts_with("/fails/") => (401, json!({"error": {"message": quoted}}).to_string()),
            path if path.starts_with("/breaks/") => return Err(std::io::ErrorKind::BrokenPipe.into()),
            path => (200, reply(path, &quoted)),
        };
        peer.reply(status, "content-type: application/json\r\n", &body)
    });
    let site = Site::new(&format!(
        "[upstreams.u]\napis = ['openai-chat']\nbase_url = '{}'\npaths.openai-chat = '/{{model}}/chat'\nretries = 0\n\
         headers = {{ authorization = 'Bearer 1{SECRET}', x-own = '2{SECRET}' }}\nquery.key = '3/{SECRET}'\n\
         [plugins.advisor]\nsource = 'builtin:advisor'\nmodels = ['fails']",
        origin.url
    ))
    .env("TOOLCELL_LOG", "debug");
    let server = site.serve();
    let quoting = [
        ask(&server, CHAT, "answers").1,
        ask(&server, CHAT, "fails").1,
        server.call("advisor", json!({"prompt": "Well?"})).0.to_string(),
    ];
    for text in &quoting {
        assert_eq!(text.split("Seen").nth(1).unwrap().matches("[upstream key]").count(), 3, "{text}");
    }
    let (status, broken) = ask(&server, CHAT, "breaks");
    assert_eq!(status, 502);
    let checks = [&["check"][..], &["check", "--json"]].map(|arguments| site.run(arguments).expect(0).stdout);
    for text in quoting.into_iter().chain([broken, server.log()]).chain(checks) {
        assert!(!text.contains(SECRET), "{text}");
    }
}

#[test]
fn a_plugins_request_has_the_upstreams_alias_path_query_and_headers() {
    let origin = provider();
    let site = Site::new(&format!(
        "[upstreams.u]\napis = ['openai-chat']\nbase_url = '{}'\nmodels = ['other']\naliases.wise = 'own/1'\n\
         paths.openai-chat = '/d/{{model}}/chat'\nquery.v = '1'\nheaders.api-key = '{SECRET}'\n\
         [plugins.advisor]\nsource = 'builtin:advisor'\nmodels = ['wise']",
        origin.url
    ));
    site.serve().call("advisor", json!({"prompt": "Well?"})).expect("ok");
    let sent = origin.last();
    assert_eq!((sent.target(), sent.header("api-key")), ("/d/own%2F1/chat?v=1", vec![SECRET]));
    assert_eq!(serde_json::from_slice::<Value>(&sent.body).unwrap()["model"], "own/1");
}
