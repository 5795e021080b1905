//! Which upstream gets a request, under which name and as which bytes, and the routes that run no model.

use serde_json::{Value, json};

use super::script::*;

fn upstream(name: &str, apis: &str, lines: &str) -> String {
    format!(
        "[upstreams.{name}]\napis = [{apis}]\nbase_url = '${{UPSTREAM}}'\nheaders = {{ x-upstream = '{name}' }}\n{lines}\n"
    )
}

#[test]
fn within_one_api_entries_tools_and_unknown_fields_keep_their_bytes() {
    const ENTRY: &str = "{ \"content\" : \"caf\\u00e9 \\/ \\ud83d\\ude00 é\",\n\t\"role\":\"user\", \"novel\": [1.10, 1E2 , -0] }";
    const UNKNOWN: &str = r#"{ "z" : 25000000000000000001, "a":"\u0041" }"#;
    // These settings are only for translated requests.
    let settings = "max_tokens = 5\nthinking = 'off'\nimages = false\nchat_dialect = 'mistral'";
    Host::with(settings, "").pairs(same_api, |mut session| {
        let tool = serde_json::to_string_pretty(&session.from.tool("ask")).unwrap().replace("text", "t\\u0065xt");
        let later = json!([{"role": "assistant", "content": "Yes?"}, {"role": "user", "content": [image_part(session.from, &png_url())]}, {"role": "system", "content": "Later."}]);
        let later = serde_json::to_string_pretty(&later).unwrap();
        let entries: Vec<&serde_json::value::RawValue> = serde_json::from_str(&later).unwrap();
        let body = format!(
            r#"{{"model": {}, "stream": {}, "max_tokens": 4096, "temperature": 0.50, "novelty": {UNKNOWN}, "tools": [{tool}], "{}": [{ENTRY}, {}}}"#,
            session.client.settings["model"], session.client.streams(), session.from.history_key(), &later[1..],
        );
        let (head, _) = session.play(turn([echo("one")])).clone().post(session.client.path(), &body);
        assert_eq!((head.status.as_u16(), head.headers.get("toolcell-dropped")), (200, None));
        let sent = session.sent();
        assert_eq!(sent.len(), 2);
        for sent in sent {
            assert_has(&sent.raw, &[ENTRY, UNKNOWN, &tool, "0.50", entries[1].get(), entries[2].get()]);
            assert_eq!(sent.body["max_tokens"], 4096);
            assert_lacks(&sent.raw, &["cache_control", "prompt_cache_key", "\"store\""]);
        }
    });
}

#[test]
fn within_one_api_the_unknown_fields_of_a_reply_reach_the_client_and_go_back() {
    Host::new().pairs(same_api, |mut session| {
        let novel = json!({"novel": {"z": 1, "a": [null]}});
        let asked =
            session.play(turn([echo("one").with(novel.clone())])).play(turn([ask("a").with(novel)])).ask();
        assert_eq!(asked.body["model"], "as-served");
        session.answer(&asked);
        let counts = [asked.body.to_string(), session.last_sent().raw]
            .map(|it| it.matches(r#""novel":{"z":1,"a":[null]}"#).count());
        assert_eq!(counts, [1, 2]);
    });
}

#[test]
fn a_translated_reply_has_the_model_that_the_client_named() {
    Host::new().pairs(translated, |mut session| {
        let answer = session.ask();
        assert_eq!(answer.body["model"], session.client.settings["model"]);
        assert_lacks(&json!(answer.events).to_string(), &["as-served"]);
    });
}

#[test]
fn the_first_upstream_in_the_clients_api_is_chosen_and_otherwise_the_first_in_any() {
    let config = [
        upstream("first", "'openai-responses', 'openai-chat'", "models = ['both-*', 'one-*']"),
        upstream("second", "'anthropic', 'openai-chat'", "models = ['both-*']"),
    ];
    let host = Host::with("", &config.concat());
    let server = host.site.serve();
    for (from, model, name, api) in [
        (Messages, "both", "second", Messages),
        (Chat, "both", "first", Chat),
        (Responses, "both", "first", Responses),
        (Messages, "one", "first", Responses),
    ] {
        let mut session = host.session(&server, from, api, false);
        session.set(json!({"model": format!("{model}-{}", session.number)})).ask();
        let sent = session.last_sent();
        assert_eq!((sent.request.header("x-upstream"), sent.api), (vec![name], api), "{from:?} {model}");
    }
    host.session(&server, Chat, Chat, false)
        .set(json!({"model": "nobodys"}))
        .write_question()
        .send()
        .fails(404, "nobodys");
}

const ALIASES: &str = "models = ['served-*']\naliases = { 'gpt-*' = 'a-0', 'gpt-6*' = 'b-0', 'gpt-6' = 'c-0', 'secret' = 'served-0' }";

#[test]
fn an_alias_is_served_under_the_upstreams_name_and_answered_under_the_clients() {
    let callers = "[callers.a]\nkey = 'a'\ntools = ['*']\nmodels = ['gpt-*', 'served-*']";
    let host = Host::with("", &(upstream("aliased", "'openai-chat'", ALIASES) + callers));
    let server = host.site.serve();
    for (from, streams) in Api::ALL.into_iter().flat_map(|api| [(api, false), (api, true)]) {
        let mut session = Session { number: 0, ..host.session(&server, from, Chat, streams) };
        session.header("x-api-key", "a");
        for (theirs, ours) in [("gpt-6", "c-0"), ("gpt-6-mini", "a-0")] {
            let answer = session.set(json!({"model": theirs})).play(turn([echo("one")])).ask();
            assert_eq!(answer.body["model"], theirs);
            assert_lacks(&json!(answer.events).to_string(), &["as-served"]);
            assert_eq!(Vec::from_iter(session.sent().iter().map(|sent| &sent.body["model"])), [ours, ours]);
        }
        session.set(json!({"model": "secret"})).write_question().send().fails(403, "secret");
    }
}

#[test]
fn every_upstreams_models_and_plain_aliases_are_listed_in_the_clients_shape() {
    let callers = "[callers.all]\nkey = 'all'\ntools = []\n[callers.few]\nkey = 'few'\ntools = []\nmodels = ['gpt-*', 'chat-*']";
    let host = Host::with("", &(upstream("aliased", "'openai-chat'", ALIASES) + callers));
    let server = host.site.serve();
    for is_anthropic in [false, true] {
        let get = |key, path: &str| {
            let headers = [("x-api-key", key), ("anthropic-version", "2023-06-01")];
            server.request("GET", path, &headers[..1 + usize::from(is_anthropic)], &[]).ok()
        };
        let has_shape = |model: &Value| match is_anthropic {
            true => {
                model["type"] == "model"
                    && model["display_name"].is_string()
                    && model["created_at"].is_string()
            }
            false => model["object"] == "model" && model["owned_by"].is_string() && model["created"].is_u64(),
        };
        for (key, expected) in [
            ("all", &["chat-0", "gpt-6", "messages-0", "responses-0", "secret"][..]),
            ("few", &["chat-0", "gpt-6"]),
        ] {
            let page = get(key, "/v1/models?limit=1000");
            let mut ids: Vec<_> =
                list(&page["data"]).iter().map(|model| model["id"].as_str().unwrap()).collect();
            ids.sort_unstable();
            assert_eq!(ids, expected);
            assert!(list(&page["data"]).iter().all(has_shape), "{page}");
            assert!(
                if is_anthropic { page["has_more"] == false } else { page["object"] == "list" },
                "{page}"
            );
        }
        let alias = get("all", "/v1/models/gpt-6");
        assert!(alias["id"] == "gpt-6" && has_shape(&alias), "{alias}");
    }
}

const COUNT_PATHS: [&str; 3] = ["/v1/messages/count_tokens", "", "/v1/responses/input_tokens"];

/// The count, and whether it is said to be an estimate.
fn count(session: &Session) -> (u64, bool) {
    let body = without(&session.client.body(), &["stream", "max_tokens"]);
    let (head, text) = session.post(pick(session.from, COUNT_PATHS), &body.to_string());
    assert_eq!(head.status, 200, "{text}");
    let reply: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(reply["object"] == "response.input_tokens", session.from == Responses, "{reply}");
    (
        reply["input_tokens"].as_u64().unwrap(),
        head.headers.get("toolcell-count").is_some_and(|it| it == "estimate"),
    )
}

#[test]
fn tokens_are_counted_by_the_upstreams_own_route_with_the_hosts_tools_and_hidden_rounds() {
    Host::new().pairs(
        |from, to| from != Chat && to != Chat,
        |mut session| {
            session.play(turn([echo("hidden")])).ask();
            let reply =
                pick(session.to, [json!({}), Value::Null, json!({"object": "response.input_tokens"})]);
            session.play(Reply::Whole(200, with(reply, &json!({"input_tokens": 1234})))).write_question();
            assert_eq!(count(&session), (1234, false));
            let sent = session.last_sent();
            assert_eq!(
                (sent.request.path(), sent.tool_names()),
                (pick(session.to, COUNT_PATHS), vec!["echo", "ask"])
            );
            assert_eq!(sent.all("result"), ["hidden"]);
            for key in [
                "max_tokens",
                "max_output_tokens",
                "stream",
                "store",
                "include",
                "prompt_cache_key",
                "metadata",
            ] {
                assert_eq!(sent.body.get(key), None, "the route refuses {key}");
            }
        },
    );
}

#[test]
fn without_a_route_tokens_are_estimated_and_an_image_counts_as_an_image() {
    Host::new().streamed_pairs(
        |from, _| from != Chat,
        |session| {
            let estimate = |content: Value| {
                let mut session = session.another();
                let (tokens, is_estimate) =
                    count(session.play(Reply::Whole(404, "Not Found".into())).write(content));
                assert!(is_estimate);
                assert_eq!(session.sent().len(), usize::from(session.to != Chat));
                tokens
            };
            let (short, long) = (estimate("Hello.".into()), estimate("word ".repeat(8000).into()));
            let image = estimate(json!([image_part(
                session.from,
                &format!("data:image/png;base64,{}", "AAAA".repeat(100_000))
            )]));
            assert!((20..1000).contains(&short) && (6000..20_000).contains(&long), "{short} {long}");
            assert!((short + 50..5000).contains(&image), "{image}");
        },
    );
}

#[test]
fn a_failure_to_count_is_not_hidden_by_an_estimate() {
    Host::new().streamed_pairs(
        |from, to| from != Chat && to != Chat,
        |mut session| {
            session.play(Reply::Whole(401, json!({"error": {"message": "No key."}}))).write_question();
            let (head, text) = session.post(
                pick(session.from, COUNT_PATHS),
                &without(&session.client.body(), &["stream"]).to_string(),
            );
            assert!(head.status == 401 && text.contains("No key."), "{text}");
        },
    );
}
