//! Builds a reply from a stream, and insists on all that the official SDKs rely on.

use serde_json::{Value, json};

use super::Api;
use super::vendor::items;

pub(crate) fn text_in(event: &Value) -> &str {
    let in_responses =
        if event["type"] == "response.output_text.delta" { &event["delta"] } else { &Value::Null };
    let places = [&event["delta"]["text"], &event["choices"][0]["delta"]["content"], in_responses];
    places.into_iter().find_map(Value::as_str).unwrap_or_default()
}

fn append(target: &mut Value, more: &Value) {
    *target = format!("{}{}", target.as_str().unwrap_or_default(), more.as_str().unwrap()).into();
}

pub(super) fn reply(api: Api, events: &[Value]) -> Value {
    let events: Vec<_> = events.iter().filter(|event| event["type"] != "ping").collect();
    match api {
        Api::Anthropic => anthropic(&events),
        Api::Chat => chat(&events),
        Api::Responses => responses(&events),
    }
}

fn anthropic(events: &[&Value]) -> Value {
    let [start, middle @ .., delta, stop] = events else { panic!("too few events: {events:?}") };
    assert_eq!(
        [&start["type"], &delta["type"], &stop["type"]],
        ["message_start", "message_delta", "message_stop"]
    );
    let (mut message, mut blocks, mut open) = (start["message"].clone(), Vec::new(), None);
    for event in middle.iter().filter(|event| event["type"] != "novel_event") {
        if event["type"] == "content_block_start" {
            assert_eq!(open.replace(Value::Null), None, "two blocks are open");
            blocks.push(event["content_block"].clone());
        }
        assert_eq!(event["index"], blocks.len() - 1, "{event}");
        let (block, delta, input) = (blocks.last_mut().unwrap(), &event["delta"], open.as_mut().unwrap());
        match delta["type"].as_str().or(event["type"].as_str()).unwrap() {
            "text_delta" => append(&mut block["text"], &delta["text"]),
            "thinking_delta" => append(&mut block["thinking"], &delta["thinking"]),
            "signature_delta" => block["signature"] = delta["signature"].clone(),
            "input_json_delta" => append(input, &delta["partial_json"]),
            "content_block_stop" => {
                if let Some(Value::String(input)) = open.take() {
                    block["input"] = serde_json::from_str(&input).unwrap();
                }
            }
            kind => assert_eq!(kind, "content_block_start"),
        }
    }
    assert_eq!(open, None);
    (message["content"], message["stop_reason"]) = (blocks.into(), delta["delta"]["stop_reason"].clone());
    message["usage"].as_object_mut().unwrap().extend(delta["usage"].as_object().unwrap().clone());
    message
}

fn chat(events: &[&Value]) -> Value {
    let [chunks @ .., done] = events else { panic!("no events") };
    assert_eq!(**done, "[DONE]");
    let (mut reply, mut message, mut reason) = (chunks[0].clone(), json!({"content": null}), Value::Null);
    let mut calls: Vec<Value> = Vec::new();
    for chunk in chunks {
        assert_eq!([&chunk["id"], &chunk["created"]], [&reply["id"], &reply["created"]]);
        let Some(choice) = items(&chunk["choices"]).first() else {
            reply["usage"] = chunk["usage"].clone();
            continue;
        };
        assert_eq!(
            std::mem::replace(&mut reason, choice["finish_reason"].clone()),
            Value::Null,
            "it went on after finishing"
        );
        for (key, value) in choice["delta"].as_object().unwrap().iter().filter(|(_, value)| value.is_string())
        {
            append(&mut message[key], value);
        }
        for part in items(&choice["delta"]["tool_calls"]) {
            match calls.get_mut(part["index"].as_u64().unwrap() as usize) {
                Some(call) => {
                    assert_eq!([&part["id"], &part["function"]["name"]], [&Value::Null; 2]);
                    append(&mut call["function"]["arguments"], &part["function"]["arguments"]);
                }
                None => {
                    assert_eq!(part["index"], calls.len());
                    calls.push(part.clone());
                }
            }
        }
    }
    assert!(message["role"] == "assistant" && reason.is_string(), "{message} {reason}");
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    reply["choices"] = json!([{"message": message, "finish_reason": reason}]);
    reply
}

fn responses(events: &[&Value]) -> Value {
    let (mut added, mut done, mut texts) = (0, Vec::new(), Vec::new());
    for (number, event) in events.iter().enumerate() {
        assert_eq!(event["sequence_number"], number);
        assert_eq!(event["type"] == "response.created", number == 0);
        if event["response"].is_object() || event["type"] == "novel_event" {
            assert!(event["response"].is_null() || event["response"]["id"] == events[0]["response"]["id"]);
            continue;
        }
        added += usize::from(event["type"] == "response.output_item.added");
        assert!(event["output_index"] == added - 1 && done.len() == added - 1, "{event}");
        match event["type"].as_str().unwrap() {
            "response.content_part.added" => texts.push(String::new()),
            "response.output_text.delta" => {
                assert_eq!(event["content_index"], 0);
                texts.last_mut().unwrap().push_str(text_in(event));
            }
            "response.output_item.done" => done.push(event["item"].clone()),
            _ => {}
        }
    }
    let (last, response) = (events.last().unwrap(), &events.last().unwrap()["response"]);
    assert_eq!(last["type"], format!("response.{}", response["status"].as_str().unwrap()));
    assert_eq!((added, items(&response["output"])), (done.len(), &done[..]));
    assert_eq!(texts, done.iter().filter_map(|item| item["content"][0]["text"].as_str()).collect::<Vec<_>>());
    response.clone()
}
