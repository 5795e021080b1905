//! What has no counterpart is refused if the answer would be wrong without it, and otherwise dropped and listed.

use serde_json::{Value, json};

use super::script::*;
use crate::network::origin::Origin;

/// Each case is the words that name it, fields of the request, and a history entry.
fn refused(from: Api, to: Api) -> Vec<(&'static str, Value, Option<Value>)> {
    let field = |name: &'static str, value: Value| (name, json!({name: value}), None);
    let part = |words, part: Value| (words, Value::Null, Some(json!({"role": "user", "content": [part]})));
    let entry = |words, entry| (words, Value::Null, Some(entry));
    let forcing =
        |tool: Value, choice: Value| ("tool_choice", json!({"tools": [tool], "tool_choice": choice}), None);
    let audio =
        part("audio", json!({"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}));
    let mut cases = vec![part("hologram", json!({"type": "hologram"}))];
    cases.extend(match from {
        Messages => vec![
            part("file", json!({"type": "image", "source": {"type": "file", "file_id": "file_1"}})),
            part("file", json!({"type": "document", "source": {"type": "file", "file_id": "file_1"}})),
            field("container", json!("container_1")),
            field("mcp_servers", json!([{"type": "url", "name": "a", "url": "https://mcp.example.com"}])),
            entry(
                "compaction",
                json!({"role": "assistant", "content": [{"type": "compaction", "content": "So far."}]}),
            ),
            forcing(
                json!({"type": "code_execution_20250825", "name": "code_execution"}),
                json!({"type": "tool", "name": "code_execution"}),
            ),
        ],
        Chat => vec![
            part("file_id", json!({"type": "file", "file": {"file_id": "file_1"}})),
            audio.clone(),
            ("`n`", json!({"n": 2}), None),
            field("logprobs", json!(true)),
            field("logit_bias", json!({"50256": -100})),
        ],
        Responses => vec![
            part("file_id", json!({"type": "input_image", "file_id": "file_1"})),
            part("file_id", json!({"type": "input_file", "file_id": "file_1"})),
            field("prompt", json!({"id": "pmpt_1"})),
            field("top_logprobs", json!(3)),
            entry("compaction", json!({"type": "compaction", "encrypted_content": "sealed"})),
            entry("hologram", json!({"type": "hologram"})),
            ("logprobs", json!({"include": ["message.output_text.logprobs"]}), None),
            forcing(
                json!({"type": "file_search", "vector_store_ids": ["vs_1"]}),
                json!({"type": "file_search"}),
            ),
        ],
    });
    cases.extend(((from, to) == (Responses, Messages)).then_some(audio));
    cases
        .extend((to == Responses).then(|| field(pick(from, ["stop_sequences", "stop", ""]), json!(["END"]))));
    cases
}

#[test]
fn what_would_make_the_answer_wrong_is_refused_by_name_before_any_model_is_asked() {
    let host = Host::new();
    host.pairs(translated, |session| {
        for (words, fields, entry) in refused(session.from, session.to) {
            let mut session = session.another();
            session.set(fields).write_question().client.history.extend(entry);
            session.write_question().send().fails(400, words);
        }
    });
    assert_eq!(host.origin().lines(), [""; 0]);
}

#[test]
fn values_that_ask_for_nothing_are_not_refused() {
    Host::new().pairs(translated, |mut session| {
        let fields = match session.from {
            Messages => json!({"stop_sequences": [], "mcp_servers": [], "container": null}),
            Chat => json!({"n": 1, "logprobs": false, "logit_bias": {}, "stop": null}),
            Responses => json!({"prompt": null, "top_logprobs": 0, "previous_response_id": null}),
        };
        session.client.settings = with(session.client.settings.take(), &fields);
        assert_eq!(session.ask().said(), "Done.");
    });
}

#[test]
fn hints_are_dropped_and_listed_in_order() {
    Host::new().pairs(translated, |mut session| {
        assert!(!session.another().ask().headers.contains_key("toolcell-dropped"));
        let deferred = with(session.from.tool("ask"), &json!({"defer_loading": true}));
        let (fields, listed) = match session.from {
            Messages => {
                let source = json!({"type": "text", "media_type": "text/plain", "data": "The minutes."});
                session.header("anthropic-beta", "a-beta-2026-01-01");
                session.write(json!([{"type": "document", "source": source, "citations": {"enabled": true}, "cache_control": {"type": "ephemeral"}}]));
                let tools = [deferred, json!({"type": "bash_20250124", "name": "bash"}), json!({"type": "web_search_20250305", "name": "web_search"})];
                (
                    json!({"context_management": {"edits": []}, "service_tier": "auto", "top_k": 5, "tools": tools}),
                    "anthropic-beta, cache_control, citations, context_management, defer_loading, service_tier, some_new_field, \
                     tools.bash_20250124, tools.web_search_20250305, top_k",
                )
            }
            Chat => (
                json!({"seed": 7, "frequency_penalty": 0.5, "presence_penalty": 0.5, "service_tier": "flex", "verbosity": "low"}),
                "frequency_penalty, presence_penalty, seed, service_tier, some_new_field, verbosity",
            ),
            Responses => (
                json!({"client_metadata": {"a": "b"}, "text": {"verbosity": "low"}, "service_tier": "flex", "tools": [deferred, {"type": "web_search"}, {"type": "code_interpreter", "container": {"type": "auto"}}]}),
                "client_metadata, defer_loading, service_tier, some_new_field, tools.code_interpreter, tools.web_search, verbosity",
            ),
        };
        let answer = session.set(fields).set(json!({"some_new_field": {"a": 1}})).ask();
        assert_eq!(answer.header("toolcell-dropped"), listed);
        let sent = session.last_sent();
        assert_lacks(&sent.raw, &Vec::from_iter(listed.split(", ")));
        assert_eq!(sent.tool_names(), ["echo", "ask"]);
    });
}

#[test]
fn a_field_with_an_odd_name_is_dropped_without_spoiling_the_header() {
    Host::new().pairs(translated, |mut session| {
        let answer =
            session.set(json!({"línea\nnueva": 1, "x".repeat(100_000): 1, "some_new_field": 1})).ask();
        let listed = answer.header("toolcell-dropped");
        assert!(listed.contains("some_new_field") && listed.len() < 8192, "{listed}");
    });
}

#[test]
fn the_query_and_beta_headers_go_only_to_the_clients_own_api() {
    Host::new().pairs(any_pair, |mut session| {
        let beta = if session.from == Messages { "anthropic-beta" } else { "openai-beta" };
        session.header(beta, "a-beta").write_question();
        let (head, _) =
            session.post(&format!("{}?beta=true", session.client.path()), &session.client.body().to_string());
        let (request, is_same) = (session.last_sent().request, session.from == session.to);
        assert_eq!(
            (head.status.as_u16(), request.target().ends_with("?beta=true"), request.head.contains("a-beta")),
            (200, is_same, is_same)
        );
        assert_eq!(request.header("anthropic-version").len(), usize::from(session.to == Messages));
    });
}

#[test]
fn an_offered_hosted_search_becomes_the_hosts_own_with_its_domain_list() {
    let page = |host: &str| json!({"url": format!("https://{host}/"), "title": "A page", "content": "Words"});
    let found = json!({"results": [page("a.test"), page("b.test")]}).to_string();
    let engine = Origin::plain(move |_, peer| peer.reply(200, "content-type: application/json\r\n", &found));
    let config = format!(
        "[plugins.web_search]\nsource = 'builtin:web_search'\nhttp = [{{ origin = '{0}', public = true }}]\n\
         config = {{ engines = 'searxng', searxng_url = '{0}' }}\n\
         [callers.all]\nkey = 'all'\ntools = ['*']\n[callers.few]\nkey = 'few'\ntools = ['echo']",
        engine.url
    );
    Host::with("", &config).pairs(
        |from, to| from != Chat && from != to,
        |mut session| {
            let search = |fields| with(json!({"type": "web_search_20250305", "name": "web_search"}), &fields);
            let offers = match session.from {
                Messages => vec![
                    search(json!({"allowed_domains": ["a.test"]})),
                    search(json!({"blocked_domains": ["b.test"]})),
                ],
                _ => vec![json!({"type": "web_search", "filters": {"allowed_domains": ["a.test"]}})],
            };
            for offer in offers {
                session.set(json!({"tools": [offer]}));
                let mut granted = session.another();
                let answer = granted
                    .header("x-api-key", "all")
                    .play(turn([call("web_search", json!({"query": "pages"}))]))
                    .ask();
                assert_eq!(
                    (answer.outline(), answer.header("toolcell-dropped")),
                    (vec!["assistant: Done.".into()], "")
                );
                let sent = granted.last_sent();
                assert_eq!(sent.tool_names().len(), 2, "{:?}", sent.tool_names());
                assert_has(&sent.raw, &["https://a.test/"]);
                assert_lacks(&sent.raw, &["https://b.test/"]);
            }
            assert_has(
                session.header("x-api-key", "few").ask().header("toolcell-dropped"),
                &["tools.web_search"],
            );
            assert_eq!(session.last_sent().tool_names(), ["echo"]);
        },
    );
}

/// What a vendor's own search leaves in a reply.
fn hosted_search(api: Api) -> Vec<Part> {
    let page = json!({"type": "web_search_result", "url": "https://a.test/", "title": "A", "encrypted_content": "seal"});
    let parts = match api {
        Messages => vec![
            json!({"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "a"}}),
            json!({"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [page]}),
        ],
        _ => vec![
            json!({"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search"}}),
        ],
    };
    parts.into_iter().map(Part::Exact).collect()
}

#[test]
fn the_work_of_a_vendors_own_tool_goes_back_to_it_and_does_not_stop_a_change_of_model() {
    Host::new().pairs(
        |_, to| to != Chat,
        |mut session| {
            let vendor = session.to;
            let answer = session.play(turn([hosted_search(vendor), vec![text("Found.")]].concat())).ask();
            assert_eq!((answer.said().as_str(), answer.ending()), ("Found.", "done"));
            assert_eq!(
                answer.body.to_string().contains("web_search_"),
                session.from == vendor,
                "{}",
                answer.body
            );
            for to in Api::ALL {
                let mut session = session.clone();
                session.switch_to(to).ask();
                let sent = session.last_sent();
                assert_eq!(
                    (sent.said().as_str(), sent.raw.contains("web_search_")),
                    ("Found.", to == vendor),
                    "{}",
                    sent.raw
                );
            }
        },
    );
}

#[test]
fn a_prefill_is_refused_and_its_tokens_are_counted() {
    Host::new().pairs(out_of(Messages), |mut session| {
        session
            .write_question()
            .push(json!({"role": "assistant", "content": "{"}))
            .send()
            .fails(400, "prefill");
        let body = without(&session.client.body(), &["max_tokens", "stream"]);
        let (head, text) = session
            .play(Reply::Whole(200, json!({"input_tokens": 9})))
            .post("/v1/messages/count_tokens", &body.to_string());
        assert_eq!(head.status, 200, "{text}");
    });
}

#[test]
fn a_speakers_name_a_documents_context_and_a_schemas_description_are_listed_as_dropped() {
    Host::new().pairs(translated, |mut session| {
        let format = json!({"name": "a", "description": "Of a person.", "schema": {"type": "object"}});
        let source = json!({"type": "text", "media_type": "text/plain", "data": "The minutes."});
        match session.from {
            Messages => {
                session.write(json!([{"type": "document", "source": source, "context": "Of March."}]))
            }
            Chat => session
                .push(json!({"role": "user", "name": "first", "content": "Hello."}))
                .set(json!({"response_format": {"type": "json_schema", "json_schema": format}})),
            Responses => {
                session.set(json!({"text": {"format": with(format, &json!({"type": "json_schema"}))}}))
            }
        };
        let listed = pick(
            session.from,
            ["context", "json_schema.description, messages.name", "text.format.description"],
        );
        assert_eq!(session.ask().header("toolcell-dropped"), listed);
    });
}
