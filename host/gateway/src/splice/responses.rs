//! Responses events.

use serde_json::{Value, json};
use toolcell_wire::Format;

use super::{Splice, check_event};
use crate::dialect::{self, Hidden, check_parts};
use crate::failure::Failure;
use crate::json::Loose;
use crate::output::Output;

/// Events that belong to an item even if they name none. Not every delta does: those of audio do not.
const OF_AN_ITEM: [&str; 4] =
    [".output_item.", ".content_part.", ".output_text.", ".function_call_arguments."];

#[derive(Default)]
pub(super) struct Responses {
    /// The client's, which the upstream knows by another name.
    previous_id: Value,
    /// As `response.created` gave it to the client.
    response: Value,
    events_sent: u64,
    items_shown: usize,
    is_first_round: bool,
    items: Vec<Item>,
}

struct Item {
    upstream_index: Value,
    shown_as: Option<usize>,
    value: Value,
}

impl Responses {
    pub(super) fn new(request: &Value) -> Self {
        Self { previous_id: request["previous_response_id"].clone(), ..Self::default() }
    }

    fn send(&mut self, mut event: Value, out: &mut Vec<Output>) {
        event.set("sequence_number", self.events_sent);
        self.events_sent += 1;
        out.push(Output::Event(event));
    }

    /// llama.cpp sends no `output_index`, and no id for a call.
    fn find(&mut self, event: &Value) -> Option<&mut Item> {
        let names = [&event["item_id"], &event["item"]["id"], &event["item"]["call_id"]];
        let is_named = |item: &Item| {
            let is_its = |name: &&Value| {
                name.is_string() && [&item.value["id"], &item.value["call_id"]].contains(name)
            };
            names.iter().any(is_its)
        };
        let at = match &event["output_index"] {
            Value::Null => self.items.iter().rposition(is_named).or(self.items.len().checked_sub(1)),
            index => self.items.iter().rposition(|item| item.upstream_index == *index),
        };
        self.items.get_mut(at?)
    }

    fn add_item(&mut self, event: &Value, hidden: Hidden<'_>) -> Result<(), Failure> {
        check_parts(self.items.len() + 1)?;
        let value = event["item"].clone();
        let shown_as = (!hidden.hides(&value)).then_some(self.items_shown);
        self.items_shown += usize::from(shown_as.is_some());
        self.items.push(Item { upstream_index: event["output_index"].clone(), shown_as, value });
        Ok(())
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

impl Splice for Responses {
    fn begin_round(&mut self) {
        self.is_first_round = self.response.is_null();
        self.items.clear();
    }

    fn push(
        &mut self,
        mut event: Value,
        hidden: Hidden<'_>,
        out: &mut Vec<Output>,
    ) -> Result<Option<Value>, Failure> {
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
                    response.set(
                        "output",
                        self.items.iter_mut().map(|item| item.value.take()).collect::<Value>(),
                    );
                }
                return Ok(Some(response));
            }
            _ if event["response"].is_object() => {
                self.pass_status(event, hidden, out);
                return Ok(None);
            }
            "response.output_item.added" => self.add_item(&event, hidden)?,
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
        self.items.iter().any(|item| item.shown_as.is_some())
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
            event.set("output_index", self.items_shown);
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
