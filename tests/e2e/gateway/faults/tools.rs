//! The client's tools, the model's calls to them and their results, across APIs.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::script::*;

fn is_plain(name: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len())
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(&it))
}

fn function(api: Api, definition: Value) -> Value {
    match api {
        Messages => {
            serde_json::from_str(&definition.to_string().replace("\"parameters\"", "\"input_schema\""))
                .unwrap()
        }
        Chat => json!({"type": "function", "function": definition}),
        Responses => with(json!({"type": "function"}), &definition),
    }
}

#[test]
fn a_function_keeps_its_description_and_schema_and_an_object_gets_properties() {
    Host::new().pairs(translated, |session| {
        let schema = json!({"type": "object", "properties": {"z": {"type": "integer", "minimum": 1}, "a": {"type": "string"}}});
        let full = json!({"name": "full", "description": "Does it.", "parameters": schema, "strict": false});
        let mut tools = vec![full, json!({"name": "bare", "parameters": {"type": "object"}})];
        tools.extend((session.from != Messages).then(|| json!({"name": "none"})));
        let sent = session.sent_for(json!({"tools": Vec::from_iter(tools.iter().map(|it| function(session.from, it.clone())))}));
        assert_eq!((&sent.tool("full")["description"], sent.schema("full").to_string()), (&json!("Does it."), schema.to_string()));
        for tool in &tools[1..] {
            let schema = sent.schema(tool["name"].as_str().unwrap());
            assert_eq!([&schema["type"], &schema["properties"]], [&json!("object"), &json!({})]);
        }
    });
}

#[test]
fn a_tool_is_strict_on_responses_only_if_the_client_says_so() {
    Host::new().pairs(toward(Responses), |session| {
        let closed =
            json!({"type": "object", "properties": {}, "required": [], "additionalProperties": false});
        let strict = function(session.from, json!({"name": "exact", "parameters": closed, "strict": true}));
        let sent = session.sent_for(json!({"tools": [session.from.tool("ask"), strict]}));
        assert_eq!(
            ["echo", "ask", "exact"].map(|name| sent.tool(name)["strict"].as_bool()),
            [false, false, true].map(Some)
        );
    });
}

#[test]
fn arguments_are_never_dropped_or_repaired_and_none_means_an_empty_object() {
    const ARGUMENTS: &str = r#"{"text":"","z":null,"id":25000000000000000001,"sum":1.10,"a":[""]}"#;
    Host::new().pairs(translated, |mut session| {
        let asked = session.play(turn([call("ask", ARGUMENTS), call("ask", "")])).ask();
        assert_eq!(asked.all("call"), [format!("ask {ARGUMENTS}"), "ask {}".into()]);
        session.answer(&asked);
        assert_eq!(session.last_sent().all("call")[0], format!("ask {ARGUMENTS}"));
    });
}

#[test]
fn a_long_or_odd_name_is_shortened_for_the_model_and_restored_for_the_client() {
    let long = "mcp__a_server_with_a_long_name__".repeat(3);
    let names = [
        format!("{long}read"),
        format!("{long}write"),
        "files.read".into(),
        "files/read".into(),
        "files_read".into(),
    ];
    Host::new().pairs(translated, |mut session| {
        session.set(json!({"tools": names.each_ref().map(|name| session.from.tool(name))}));
        let first = session.sent_for(json!({}));
        let short = &first.tool_names()[1..];
        assert_eq!((HashSet::<&&str>::from_iter(short).len(), short[4]), (5, "files_read"));
        for name in &short[..4] {
            let digits = name.rsplit('_').next().unwrap();
            assert!(
                is_plain(name, 64) && digits.len() == 8 && u32::from_str_radix(digits, 16).is_ok(),
                "{name}"
            );
        }
        let asked = session.play(turn(short.iter().map(|name| call(name, "{}")))).ask();
        assert_eq!(asked.call_names(), names);
        // Another user's journal does not have the reply, so its names are shortened afresh.
        for user in [None, Some("another")] {
            let mut session = session.clone();
            user.map(|user| session.header("toolcell-user", user));
            session.answer(&asked);
            assert_eq!(
                session.last_sent().all("call"),
                Vec::from_iter(short.iter().map(|name| format!("{name} {{}}")))
            );
        }
        let forced = session.sent_for(json!({"tool_choice": naming(session.from, &names[1])}));
        assert_eq!(forced.body["tool_choice"], naming(session.to, short[1]));
    });
}

#[test]
fn a_freeform_tool_is_a_function_for_the_model_and_freeform_again_for_the_client() {
    const PATCH: &str = "*** Begin Patch\n+\"é\" \\n\n*** End Patch";
    Host::new().pairs(|from, to| from != Messages && from != to, |mut session| {
        let (grammar, about) = (json!({"syntax": "lark", "definition": "start: begin hunk+"}), json!({"name": "apply_patch", "description": "Edits."}));
        let tool = match session.from {
            Chat => json!({"type": "custom", "custom": with(about, &json!({"format": {"type": "grammar", "grammar": grammar}}))}),
            _ => with(about, &json!({"type": "custom", "format": with(grammar, &json!({"type": "grammar"}))})),
        };
        let arguments = json!({"input": PATCH});
        session.set(json!({"tools": [tool]})).play(turn([call("apply_patch", &arguments)])).write_question();
            if session.from == Chat && session.client.streams() {
                // The shared assembler knows only Chat's function calls.
                let calls: Vec<_> = session.watch().filter_map(|it| it.pointer("/choices/0/delta/tool_calls/0").cloned()).collect();
                assert_eq!([&calls[0]["type"], &calls[0]["custom"]["name"]], ["custom", "apply_patch"]);
                return assert_eq!(String::from_iter(calls.iter().filter_map(|it| it["custom"]["input"].as_str())), PATCH);
            }
            let asked = session.send().ok();
        let sent = session.last_sent();
        assert_has(sent.tool("apply_patch")["description"].as_str().unwrap(), &["Edits.", "start: begin hunk+"]);
        let schema = sent.schema("apply_patch");
        assert_eq!([&schema["properties"]["input"]["type"], &schema["required"]], [&json!("string"), &json!(["input"])]);
        assert_eq!(asked.outline(), [format!("call: apply_patch {PATCH}")]);
        assert_lacks(&json!([asked.body, asked.events]).to_string(), &["function_call", "\"function\""]);

        let mut result = result_entry(session.from, &asked.call_ids()[0], "Patched.".into());
        if session.from == Responses {
            result["type"] = "custom_tool_call_output".into();
        }
        session.push(result);
        for user in [None, Some("another")] {
            let mut session = session.clone();
            user.map(|user| session.header("toolcell-user", user));
            session.send().ok();
            assert_eq!(session.last_sent().outline()[1..3], [format!("call: apply_patch {arguments}"), "result: Patched.".into()]);
        }
    });
}

fn namespace(name: &str, tool: &str) -> Value {
    json!({"type": "namespace", "name": name, "description": "A server.", "tools": [Responses.tool(tool)]})
}

#[test]
fn a_namespaces_tool_is_flat_for_the_model_and_goes_back_with_its_namespace_apart() {
    Host::new().pairs(out_of(Responses), |mut session| {
        // The last three would all be `a__b__c`.
        let tools = [
            namespace("mcp__files", "read__all"),
            namespace("agents", "echo"),
            namespace("a", "b__c"),
            namespace("a__b", "c"),
            Responses.tool("a__b__c"),
        ];
        let first = session.set(json!({"tools": tools})).sent_for(json!({}));
        let flat = &first.tool_names()[1..];
        assert_eq!(
            (&flat[..2], HashSet::<&&str>::from_iter(flat).len()),
            (&["mcp__files__read__all", "agents__echo"][..], 5)
        );
        let asked = session.play(turn(flat.iter().map(|name| call(name, "{}")))).ask();
        assert_eq!(
            Value::from_iter(asked.entries().iter().map(|item| json!([item["namespace"], item["name"]]))),
            json!([
                ["mcp__files", "read__all"],
                ["agents", "echo"],
                ["a", "b__c"],
                ["a__b", "c"],
                [null, "a__b__c"]
            ])
        );
        session.header("toolcell-user", "another").answer(&asked);
        assert_eq!(
            session.last_sent().all("call"),
            Vec::from_iter(flat.iter().map(|name| format!("{name} {{}}")))
        );
    });
}

#[test]
fn tools_that_arrive_in_the_input_are_offered_too() {
    Host::new().pairs(out_of(Responses), |mut session| {
        session.set(json!({"tools": null}));
        session.push(json!({"type": "additional_tools", "role": "developer", "tools": [Responses.tool("exec")]})).write_question();
        session.push(json!({"type": "tool_search_call", "call_id": "search_1", "execution": "client", "arguments": {"query": "files"}}));
        session.push(json!({"type": "tool_search_output", "call_id": "search_1", "execution": "client", "tools": [namespace("files", "read")]}));
        let asked = session.play(turn([call("exec", "{}"), call("files__read", "{}")])).send().ok();
        assert_eq!(session.last_sent().tool_names(), ["echo", "exec", "files__read"]);
        assert_eq!((asked.call_names(), &asked.body["output"][1]["namespace"]), (vec!["exec".into(), "read".into()], &json!("files")));
    });
}

fn naming(api: Api, name: &str) -> Value {
    match api {
        Messages => json!({"type": "tool", "name": name}),
        Chat => json!({"type": "function", "function": {"name": name}}),
        Responses => json!({"type": "function", "name": name}),
    }
}

#[test]
fn every_form_of_tool_choice_is_carried() {
    let choices = |api| match api {
        Messages => {
            [json!({"type": "any"}), json!({"type": "none"}), naming(api, "ask"), naming(api, "echo")]
        }
        _ => [json!("required"), json!("none"), naming(api, "ask"), naming(api, "echo")],
    };
    let one_at_a_time = |api| match api {
        Messages => json!({"tool_choice": {"type": "auto", "disable_parallel_tool_use": true}}),
        _ => json!({"tool_choice": "auto", "parallel_tool_calls": false}),
    };
    Host::new().pairs(translated, |session| {
        for (theirs, ours) in choices(session.from).into_iter().zip(choices(session.to)) {
            assert_eq!(session.sent_for(json!({"tool_choice": theirs})).body["tool_choice"], ours);
        }
        assert_eq!(
            session.sent_for(json!({"tool_choice": "toolcell:echo"})).body["tool_choice"],
            naming(session.to, "echo")
        );
        let body = session.sent_for(one_at_a_time(session.from)).body;
        match session.to {
            Messages => assert_eq!(body["tool_choice"], one_at_a_time(Messages)["tool_choice"]),
            _ => assert_eq!(body["parallel_tool_calls"], false),
        }
    });
}

#[test]
fn allowed_tools_filters_the_list() {
    Host::new().pairs(
        |from, to| from != Messages && from != to,
        |session| {
            let allowed = json!({"mode": "required", "tools": [naming(session.from, "ask")]});
            let choice = if session.from == Chat { json!({"allowed_tools": allowed}) } else { allowed };
            let tools = ["ask", "other"].map(|name| session.from.tool(name));
            let sent = session.sent_for(
                json!({"tools": tools, "tool_choice": with(choice, &json!({"type": "allowed_tools"}))}),
            );
            assert_eq!(sent.tool_names(), ["ask"]);
            assert_eq!(
                sent.body["tool_choice"],
                if session.to == Messages { json!({"type": "any"}) } else { json!("required") }
            );
        },
    );
}

#[test]
fn a_model_that_refuses_forcing_is_instructed_whatever_the_clients_api() {
    Host::with("forced_tool_choice = 'instruct'", "").pairs(translated, |session| {
        let sent = session.sent_for(json!({"tool_choice": naming(session.from, "ask")}));
        let choice = &sent.body["tool_choice"];
        assert_eq!(choice.get("type").unwrap_or(choice), "auto");
        assert_has(&sent.outline().concat(), &["`ask`"]);
    });
}

#[test]
fn the_client_sees_valid_and_unique_call_ids_and_the_upstream_gets_its_own_back() {
    let long = format!("call_{}", "0123456789".repeat(9));
    let ids = [long.as_str(), "functions.ask:0", "call_0"];
    Host::new().pairs(translated, |mut session| {
        let mut seen = HashSet::new();
        for _ in 0..2 {
            let asked = session.play(turn(ids.map(|id| ask("a").with_id(id)))).ask();
            for id in asked.call_ids() {
                assert!(is_plain(&id, 40) && seen.insert(id.clone()), "{id} after {seen:?}");
            }
            session.answer(&asked);
        }
        let sent = session.last_sent().call_ids();
        assert_eq!((seen.len(), sent.len()), (6, 6));
        assert_eq!(sent, [ids, ids].concat());
    });
}

#[test]
fn a_call_id_from_elsewhere_is_kept_if_valid_and_otherwise_derived_alike_for_call_and_result() {
    let long = "0123456789".repeat(9);
    let ids = [
        "call_valid".to_owned(),
        format!("{long}a"),
        format!("{long}b"),
        "functions.ask:0".into(),
        "functions:ask.0".into(),
    ];
    for (settings, is_mistral) in [("", false), ("chat_dialect = 'mistral'", true)] {
        Host::with(settings, "").pairs(
            |from, to| from != to && (to == Chat || !is_mistral),
            |mut session| {
                let (from, to) = (session.from, session.to);
                let asked =
                    session.switch_to(from).play(turn(ids.iter().map(|id| ask("a").with_id(id)))).ask();
                session.switch_to(to).answer(&asked);
                let sent = session.last_sent().call_ids();
                assert_eq!((sent.len(), sent[0] == ids[0]), (5, !is_mistral));
                for id in &sent {
                    let is_short = id.len() == 9 && id.bytes().all(|it| it.is_ascii_alphanumeric());
                    assert!(if is_mistral { is_short } else { is_plain(id, 40) }, "{id}");
                }
                session.ask();
                assert_eq!(session.last_sent().call_ids(), sent);
            },
        );
    }
}

#[test]
fn parallel_calls_share_one_turn_and_so_do_their_results() {
    Host::new().pairs(translated, |mut session| {
        let asked = session.play(turn([text("Both."), ask("a"), echo("ours"), ask("b")])).ask();
        session.client.write_results(&asked);
        session.write("And hurry.");
        for (user, calls) in [(None, 3), (Some("another"), 2)] {
            let mut session = session.clone();
            user.map(|user| session.header("toolcell-user", user));
            session.send().ok();
            let sent = session.last_sent();
            assert_eq!(
                (sent.all("call").len(), sent.all("result").len(), sent.said()),
                (calls, calls, "Both.".into())
            );
            assert_has(&sent.all("user").concat(), &["And hurry."]);
            let count = |role: &str| sent.history().iter().filter(|entry| entry["role"] == role).count();
            assert_eq!(count("assistant"), 1, "{}", sent.raw);
            assert!(session.to != Messages || count("user") == 2, "{}", sent.raw);
        }
    });
}

#[test]
fn a_failed_result_says_so_in_its_text_where_the_api_has_no_flag() {
    Host::new().pairs(out_of(Messages), |mut session| {
        let ids = session.play(turn([ask("a"), ask("b")])).ask().call_ids();
        let result = |id, is_error| json!({"type": "tool_result", "tool_use_id": id, "content": "No such file.", "is_error": is_error});
        session.write(json!([result(&ids[0], true), result(&ids[1], false)])).send().ok();
        let results = session.last_sent().all("result");
        assert_has(&results[0].to_lowercase(), &["error", "no such file."]);
        assert_eq!(results[1], "No such file.");
    });
}

#[test]
fn the_clients_tool_search_is_a_function_for_the_model_and_what_it_finds_can_be_called() {
    Host::new().pairs(out_of(Responses), |mut session| {
        let schema = json!({"type": "object", "properties": {"query": {"type": "string"}}});
        session.set(json!({"tools": [{"type": "tool_search", "execution": "client", "description": "Finds.", "parameters": schema}]}));
        let searched = session.play(turn([call("tool_search", json!({"query": "files"}))])).ask().entries().remove(0);
        assert_eq!([&searched["type"], &searched["execution"], &searched["arguments"]["query"]], ["tool_search_call", "client", "files"]);
        let found = json!({"type": "tool_search_output", "execution": "client", "tools": [namespace("files", "read")]});
        session.push(with(found, &json!({"call_id": searched["call_id"]})));
        assert_eq!(session.play(turn([call("files__read", "{}")])).send().ok().call_names(), ["read"]);
        assert_has(&session.last_sent().all("result")[0], &["files__read"]);
    });
}
