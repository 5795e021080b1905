//! Without this, the tests of the pairs could pass because the stand-ins accept anything.

use serde_json::{Value, json};

use crate::gateway::vendor::KEY;
use crate::gateway::{Api, Client, Stage, call};

/// A place in a request, what is put there, and words of the refusal. Null removes the field.
type Damage = (&'static str, Value, &'static str);

fn damages(api: Api) -> Vec<Damage> {
    let (url, long) = ("data:image/png;base64,AAAA", json!("x".repeat(65)));
    let custom = json!({"type": "custom", "name": "patch"});
    let namespace = json!({"type": "namespace", "name": "n", "description": "", "tools": []});
    let budget = |tokens: u64| json!({"type": "enabled", "budget_tokens": tokens});
    match api {
        Api::Anthropic => vec![
            ("/max_tokens", Value::Null, "`max_tokens` is required"),
            ("/temperature", json!(1), "`temperature` is not permitted"),
            ("/thinking", budget(1023), "at least 1024"),
            ("/thinking", budget(4096), "below `max_tokens`"),
            ("/output_config", json!({"effort": "minimal"}), "is not one of"),
            ("/tools/0", custom, "`input_schema` is required"),
            ("/tools/0/name", long, "bad tool name"),
            ("/messages/0/role", json!("developer"), "is not one of"),
            ("/messages/0/content", json!([{"type": "image_url", "image_url": {"url": url}}]), "is unknown"),
            ("/messages/1/content/0/signature", json!("whole-rs_1"), "bound to a different"),
            ("/messages/1/content/0/signature", json!("toolcell1.AAAA"), "envelope"),
            ("/messages/1/content/1/id", json!("functions.echo:0"), "must be letters"),
            ("/messages/1/content/1/id", json!("mcptoolu_toolcell_1"), "the host showed"),
            ("/messages/1/content/1/input", json!("{}"), "must be an object"),
        ],
        Api::Chat => vec![
            ("/max_output_tokens", json!(99), "`max_output_tokens` is not permitted"),
            ("/stream_options", json!({"include_usage": true}), "needs `stream`"),
            (
                "/response_format",
                json!({"type": "json_schema", "json_schema": {"schema": {}}}),
                "`name` is required",
            ),
            ("/tools/0", custom, "is not one of"),
            ("/tools/0", namespace, "is not one of"),
            ("/tools/0/function/parameters/properties", Value::Null, "needs `properties`"),
            ("/messages/0/role", json!("developer"), "is unknown"),
            ("/messages/2", json!({"role": "system", "content": "Late."}), "must come first"),
            ("/messages/1/toolcell_calls", json!([]), "is not permitted"),
            ("/messages/1/tool_calls/0/id", json!("x".repeat(41)), "needs an id"),
            ("/messages/2/content", json!([{"type": "image_url", "image_url": {"url": url}}]), "is unknown"),
            ("/model", json!("chat-only-mistral"), "nine letters"),
            ("/model", json!("chat-only-gemini"), "thought signature"),
            ("/model", json!("chat-only-openai"), "`reasoning_content` is not permitted"),
            ("/model", json!("messages-only"), "not served in this API"),
        ],
        Api::Responses => vec![
            ("/stop", json!(["END"]), "`stop` is not permitted"),
            ("/max_output_tokens", json!(15), "at least 16"),
            ("/tools/0/strict", Value::Null, "`strict` is required"),
            ("/input/0/content", json!([{"type": "text", "text": "Hi."}]), "is unknown"),
            ("/input/1/encrypted_content", Value::Null, "not persisted"),
            ("/input/1/encrypted_content", json!("sig_1.0."), "could not be verified"),
            ("/input/1/encrypted_content", json!("toolcell1.AAAA"), "envelope"),
            ("/input/2/id", json!("toolu_1"), "begins with `fc`"),
            ("/input/2/call_id", long, "1 to 64 characters"),
            ("/input/2", json!({"type": "item_reference", "id": "fc_1"}), "is unknown"),
        ],
    }
}

fn damaged(mut body: Value, place: &str, value: Value) -> Value {
    let (parent, key) = place.rsplit_once('/').unwrap();
    match body.pointer_mut(parent).unwrap() {
        Value::Array(entries) => entries[key.parse::<usize>().unwrap()] = value,
        Value::Object(fields) if value.is_null() => _ = fields.shift_remove(key).unwrap(),
        object => object[key] = value,
    }
    body
}

#[test]
fn the_stand_ins_refuse_what_a_translator_could_get_wrong() {
    let stage = Stage::one_api_each("", "");
    let server = stage.site.serve();
    for api in Api::ALL {
        let mut client = Client::between(&server, api, api, false);
        if api == Api::Responses {
            client.settings["store"] = false.into();
        }
        client.say(json!([{"think": true, "calls": [call("echo", "x")]}]));
        let valid = stage.vendor.take_bodies().pop().unwrap();
        client.address = stage.vendor.origin.authority().parse().unwrap();
        client.headers = vec![("x-api-key", KEY), ("authorization", KEY)];
        client.headers.extend((api == Api::Anthropic).then_some(("anthropic-version", "2023-06-01")));
        let send = |settings: Value| {
            let history = settings[api.history_key()].as_array().unwrap().clone();
            Client { settings, history, ..client.clone() }.send()
        };
        send(valid.clone()).ok();
        for (place, value, words) in damages(api) {
            send(damaged(valid.clone(), place, value)).fails(400, words);
            assert_eq!(stage.vendor.take_refusals().len(), 1);
        }
    }
}
