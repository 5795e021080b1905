//! Responses events.

use serde_json::{Value, json};
use toolcell_wire::Format;

use super::{Parts, Splice, StreamPart, check_event};
use crate::api::dialect::{self, Hidden};
use crate::failure::{Failure, Result};
use crate::json::Loose;
use crate::output::Output;

/// Events that belong to an item even if they name none. Audio deltas belong to no item, so not every delta is listed.
const OF_AN_ITEM: [&str; 4] =
    [".output_item.", ".content_part.", ".output_text.", ".function_call_arguments."];

#[derive(Default)]
pub(super) struct ResponsesSplice {
    /// The client's `previous_response_id`. The upstream knows that response by another id.
    previous_id: Value,
    /// The response as `response.created` gave it to the client.
    response: Value,
    events_sent: u64,
    is_first_round: bool,
    items: Parts,
}

impl ResponsesSplice {
    pub(super) fn new(request: &Value) -> Self {
        Self { previous_id: request["previous_response_id"].clone(), ..Self::default() }
    }

    fn send(&mut self, mut event: Value, out: &mut Vec<Output>) {
        event.set("sequence_number", self.events_sent);
        self.events_sent += 1;
        out.push(Output::Event(event));
    }

    /// Finds an event's item. llama.cpp sends no `output_index`, and no id for a call.
    fn find(&mut self, event: &Value) -> Option<&mut StreamPart> {
        if !event["output_index"].is_null() {
            return self.items.find(&event["output_index"]);
        }
        let names = [&event["item_id"], &event["item"]["id"], &event["item"]["call_id"]];
        let is_named = |StreamPart { value, .. }: &StreamPart| {
            names.iter().any(|name| name.is_string() && [&value["id"], &value["call_id"]].contains(name))
        };
        let items = &mut self.items.of_round;
        let at = items.iter().rposition(is_named).or(items.len().checked_sub(1))?;
        items.get_mut(at)
    }

    fn pass_status(&mut self, mut event: Value, hidden: Hidden<'_>, out: &mut Vec<Output>) {
        let is_created = event["type"] == "response.created";
        if !self.is_first_round {
            return;
        }
        if let Some(response) = event.get_mut("response") {
            dialect::of(Format::OpenAiResponses).hide(response, hidden);
            response.set("previous_response_id", self.previous_id.clone());
            if !response["output"].is_array() {
                response.set("output", json!([]));
            }
            if is_created {
                self.response = response.clone();
            }
        }
        self.send(event, out);
    }
}

impl Splice for ResponsesSplice {
    fn begin_round(&mut self) {
        self.is_first_round = self.response.is_null();
        self.items.of_round.clear();
    }

    fn push(&mut self, mut event: Value, hidden: Hidden<'_>, out: &mut Vec<Output>) -> Result<Option<Value>> {
        check_event(&event)?;
        let kind = event["type"].text().to_owned();
        match kind.as_str() {
            "error" | "" if event["error"].is_object() => return Err(Failure::from_event(&event)),
            "error" => {
                let error =
                    json!({"message": event["message"], "code": event["code"], "param": event["param"]});
                return Err(Failure::from_event(&json!({"error": error})));
            }
            "response.failed" => {
                return Err(Failure::from_event(&json!({"error": event["response"]["error"]})));
            }
            "response.completed" | "response.incomplete" => {
                let mut response = event.remove("response");
                if response["output"].items().is_empty() {
                    let items = self.items.of_round.iter_mut().map(|item| item.value.take());
                    response.set("output", items.collect::<Value>());
                }
                return Ok(Some(response));
            }
            _ if event["response"].is_object() => {
                self.pass_status(event, hidden, out);
                return Ok(None);
            }
            "response.output_item.added" => self.items.add(&event["output_index"], &event["item"], hidden)?,
            _ => {}
        }
        let names_an_item = ["output_index", "item_id", "item"].iter().any(|key| !event[key].is_null());
        if names_an_item || OF_AN_ITEM.iter().any(|part| kind.contains(part)) {
            let item =
                self.find(&event).ok_or_else(|| Failure::malformed("an event is for an item never added"))?;
            if kind == "response.output_item.done" {
                item.value = event["item"].clone();
            }
            let Some(index) = item.shown_as else { return Ok(None) };
            event.set("output_index", index);
            if (kind.contains(".content_part.") || kind.contains(".output_text."))
                && event["content_index"].is_null()
            {
                event.set("content_index", 0);
            }
        }
        self.send(event, out);
        Ok(None)
    }

    fn has_shown(&self) -> bool {
        self.items.has_shown()
    }

    fn id(&self) -> Option<&str> {
        self.response["id"].as_str()
    }

    fn say(&mut self, reply: &Value, text: &str, out: &mut Vec<Output>) {
        let Some(item) = reply["output"].items().last() else { return };
        let mut empty = item.clone();
        empty.set("content", json!([]));
        empty.set("status", "in_progress");
        let events = [
            ("output_item.added", json!({"item": empty})),
            ("content_part.added", json!({"part": {"type": "output_text", "text": "", "annotations": []}})),
            ("output_text.delta", json!({"delta": text, "logprobs": []})),
            ("output_text.done", json!({"text": text, "logprobs": []})),
            ("content_part.done", json!({"part": item["content"][0]})),
            ("output_item.done", json!({"item": item})),
        ];
        for (kind, mut event) in events {
            event.set("type", format!("response.{kind}"));
            event.set("output_index", self.items.shown);
            if event["item"].is_null() {
                event.set("item_id", item["id"].clone());
                event.set("content_index", 0);
            }
            self.send(event, out);
        }
    }

    fn finish(&mut self, reply: Value, out: &mut Vec<Output>) {
        let kind = if reply["status"] == "incomplete" { "response.incomplete" } else { "response.completed" };
        let mut event = json!({"type": kind});
        event.set("response", reply);
        self.send(event, out);
    }

    fn fail(&mut self, failure: &Failure, out: &mut Vec<Output>) {
        let error = failure.to_json(Format::OpenAiResponses).remove("error");
        let (code, message) = (&error["code"], &error["message"]);
        // The flat fields are the documented event. SDKs raise only for the nested one.
        self.send(json!({"type": "error", "code": code, "message": message, "param": error["param"], "error": error}), out);
        let mut response = self.response.take();
        if !response.is_null() {
            response.set("status", "failed");
            response.set("error", json!({"code": code, "message": message}));
            self.send(json!({"type": "response.failed", "response": response}), out);
        }
    }
}
