//! A turn with calls for the client and for the host goes upstream as the model made it and the client ran it.

use serde_json::{Value, json};

use super::counts_seen;
use crate::gateway::{Api, Client, Stage, call};

/// Adds a default to the arguments of each call to `ask`, as Claude Code does.
fn fill_in_default(value: &mut Value) {
    if value["name"] == "ask" {
        match value["arguments"].as_str() {
            Some(text) => value["arguments"] = text.replacen('{', r#"{"replace_all":false,"#, 1).into(),
            None => value["input"]["replace_all"] = false.into(),
        }
    } else if let Some(fields) = value.as_object_mut() {
        fields.values_mut().for_each(fill_in_default);
    } else if let Some(items) = value.as_array_mut() {
        items.iter_mut().for_each(fill_in_default);
    }
}

#[test]
fn a_client_that_fills_in_defaults_keeps_its_hidden_rounds_and_the_model_sees_the_defaults() {
    let stage = Stage::one_api_each("", "");
    let server = stage.site.serve();
    for (client, upstream) in Client::pairs(&server) {
        // Across APIs the host gives out random ids, whatever the model's are.
        let ids = if client.api == upstream { "-long-ids" } else { "" };
        let key = format!("{} on {upstream:?}", client.name());
        let mut client = client.with("model", format!("{}{ids}", upstream.only_model()).into());
        let asked = client
            .say(json!([{"calls": [call("net_count", &key)]}, {"think": true, "calls": [call("ask", "a")]}]));
        client.history[1..].iter_mut().for_each(fill_in_default);
        let answer = client.write_results(&asked).send().ok();
        assert_eq!(answer.header("toolcell-history"), "restored=1, missing=0, thinking-dropped=0", "{key}");

        assert_eq!(counts_seen(&client), [1], "{key}");
        let sent = stage.vendor.take_bodies().pop().unwrap()[upstream.history_key()].to_string();
        assert_eq!(sent.matches("replace_all").count(), 1, "{key}: {sent}");
    }
}

#[test]
fn results_go_to_chat_and_responses_in_the_order_of_their_calls() {
    let stage = Stage::one_api_each("", "");
    let server = stage.site.serve();
    for (mut client, upstream) in Client::pairs(&server).into_iter().filter(|it| it.1 != Api::Anthropic) {
        let key = format!("{} on {upstream:?}", client.name());
        let asked =
            client.say(json!([{"calls": [call("ask", "a"), call("net_count", &key), call("ask", "b")]}]));
        client.write_results(&asked).send().ok();

        let sent = stage.vendor.take_bodies().pop().unwrap();
        let entries = sent[upstream.history_key()].as_array().unwrap();
        let (calls, results): (Vec<_>, Vec<_>) = if upstream == Api::Chat {
            let calls = entries.iter().filter_map(|it| it["tool_calls"].as_array()).flatten();
            (
                calls.map(|it| &it["id"]).collect(),
                entries.iter().filter_map(|it| it.get("tool_call_id")).collect(),
            )
        } else {
            let ids =
                |kind| entries.iter().filter(|it| it["type"] == kind).map(|it| &it["call_id"]).collect();
            (ids("function_call"), ids("function_call_output"))
        };
        assert_eq!((results.len(), &results), (3, &calls), "{key}");
    }
}
