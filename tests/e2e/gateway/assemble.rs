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

fn push(list: &mut Value, more: &Value) {
    *list = items(list).iter().chain([more]).cloned().collect();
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
            "citations_delta" => push(&mut block["citations"], &delta["citation"]),
            "content_block_stop" => {
                if let Some(Value::String(input)) = open.take().filter(|input| input != "") {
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
        for key in ["toolcell_calls", "images", "annotations"] {
            items(&choice["delta"][key]).iter().for_each(|entry| push(&mut message[key], entry));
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
    let (mut open, mut done) = (None::<Value>, Vec::new());
    for (number, event) in events.iter().enumerate() {
        assert_eq!(event["sequence_number"], number);
        assert_eq!(event["type"] == "response.created", number == 0);
        if event["response"].is_object() || event["type"] == "novel_event" {
            assert!(event["response"].is_null() || event["response"]["id"] == events[0]["response"]["id"]);
            continue;
        }
        assert_eq!(event["output_index"], done.len(), "{event}");
        match event["type"].as_str().unwrap() {
            "response.output_item.added" => {
                assert_eq!(open.replace(event["item"].clone()), None, "two items are open")
            }
            "response.output_item.done" => {
                assert_eq!(
                    streamed_fields(&open.take().expect("no item is open")),
                    streamed_fields(&event["item"])
                );
                done.push(event["item"].clone());
            }
            _ => add_to_item(open.as_mut().expect("no item is open"), event),
        }
    }
    let (last, response) = (events.last().unwrap(), &events.last().unwrap()["response"]);
    assert_eq!(last["type"], format!("response.{}", response["status"].as_str().unwrap()));
    assert_eq!((open, items(&response["output"])), (None, &done[..]));
    response.clone()
}

fn add_to_item(item: &mut Value, event: &Value) {
    let (list, index) = match event["summary_index"].as_u64() {
        Some(index) => ("summary", index as usize),
        None => ("content", event["content_index"].as_u64().unwrap_or_default() as usize),
    };
    match event["type"].as_str().unwrap().trim_start_matches("response.") {
        "content_part.added" | "reasoning_summary_part.added" => {
            assert_eq!(index, items(&item[list]).len(), "{event}");
            push(&mut item[list], &event["part"]);
        }
        "output_text.delta" | "reasoning_summary_text.delta" => {
            append(&mut item[list][index]["text"], &event["delta"])
        }
        "output_text.done" | "reasoning_summary_text.done" => {
            assert_eq!(item[list][index]["text"], event["text"])
        }
        "function_call_arguments.delta" => append(&mut item["arguments"], &event["delta"]),
        "custom_tool_call_input.delta" => append(&mut item["input"], &event["delta"]),
        _ => {}
    }
}

/// What must be the same in an item that its events have built, and in the item as it ends.
fn streamed_fields(item: &Value) -> Value {
    let texts = |list: &str| items(&item[list]).iter().map(|part| part["text"].clone()).collect::<Value>();
    match item["type"].as_str().unwrap() {
        "message" => json!([item["id"], texts("content")]),
        "reasoning" => json!([item["id"], texts("summary")]),
        "function_call" => json!([item["id"], item["call_id"], item["name"], item["arguments"]]),
        "custom_tool_call" => json!([item["id"], item["call_id"], item["name"], item["input"]]),
        _ => item["id"].clone(),
    }
}
