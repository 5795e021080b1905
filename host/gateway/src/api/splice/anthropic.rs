//! Anthropic's events.

use serde_json::{Value, json};
use toolcell_wire::Format;

use super::{Parts, Splice, StreamPart, check_event};
use crate::api::dialect::Hidden;
use crate::failure::{Failure, Result};
use crate::json::{Loose, fields};
use crate::output::Output;

#[derive(Default)]
pub(super) struct AnthropicSplice {
    id: Option<String>,
    blocks: Parts,
    /// The round's message, without its blocks.
    message: Value,
    /// The round's `message_delta`. Only the last round's is sent on.
    ending: Value,
}

impl AnthropicSplice {
    fn start_message(&mut self, mut event: Value, hidden: Hidden<'_>, out: &mut Vec<Output>) -> Result<()> {
        // A reply that the vendor's own code produced arrives whole in this event.
        let early =
            event.get_mut("message").and_then(|message| message.list_mut("content").map(std::mem::take));
        self.message = event["message"].clone();
        if self.id.is_none() {
            self.id = Some(event["message"]["id"].text().to_owned());
            out.push(Output::Event(event));
        }
        for (index, block) in early.into_iter().flatten().enumerate() {
            let start = json!({"type": "content_block_start", "index": index, "content_block": block});
            self.push(start, hidden, out)?;
            self.push(json!({"type": "content_block_stop", "index": index}), hidden, out)?;
        }
        Ok(())
    }

    fn end_message(&mut self, event: Value) {
        let message = &mut self.message;
        let beside = fields(&event).filter(|(key, _)| !matches!(key.as_str(), "type" | "delta" | "usage"));
        message.set_all(fields(&event["delta"]).chain(beside));
        let mut usage = Some(message.remove("usage")).filter(Value::is_object).unwrap_or_else(|| json!({}));
        usage.set_all(fields(&event["usage"]).filter(|(_, count)| !count.is_null()));
        message.set("usage", usage);
        self.ending = event;
    }
}

impl StreamPart {
    fn apply(&mut self, delta: &Value) {
        match delta["type"].text() {
            "input_json_delta" => self.input.push_str(delta["partial_json"].text()),
            "citations_delta" => self.value.grow("citations", &json!([delta["citation"]])),
            kind => {
                let replaces = matches!(kind, "signature_delta" | "compaction_delta");
                for (key, value) in fields(delta).filter(|(key, _)| *key != "type") {
                    if replaces { self.value.set(key, value.clone()) } else { self.value.grow(key, value) }
                }
            }
        }
    }

    /// Input that is unclear or not JSON stays a string, which no tool accepts.
    fn finish(&mut self) -> Value {
        if !self.input.trim().is_empty() {
            let input = std::mem::take(&mut self.input);
            self.value
                .set("input", toolcell_wire::parse_exact(input.as_bytes()).unwrap_or_else(|_| input.into()));
        }
        self.value.take()
    }
}

impl Splice for AnthropicSplice {
    fn begin_round(&mut self) {
        (self.message, self.ending) = Default::default();
        self.blocks.of_round.clear();
    }

    fn push(&mut self, mut event: Value, hidden: Hidden<'_>, out: &mut Vec<Output>) -> Result<Option<Value>> {
        check_event(&event)?;
        match event["type"].text() {
            "error" => return Err(Failure::from_event(&event)),
            "message_start" => return self.start_message(event, hidden, out).map(|()| None),
            "message_delta" => {
                self.end_message(event);
                return Ok(None);
            }
            "message_stop" => {
                let mut message = self.message.take();
                message.set(
                    "content",
                    self.blocks.of_round.iter_mut().map(StreamPart::finish).collect::<Value>(),
                );
                return Ok(Some(message));
            }
            "content_block_start" => self.blocks.add(&event["index"], &event["content_block"], hidden)?,
            _ => {}
        }
        // An event that belongs to no block is refused. It could show part of a hidden call, which would run without it.
        if !event["index"].is_null() || event["type"].text().starts_with("content_block_") {
            let block = self.blocks.find(&event["index"]);
            let block =
                block.ok_or_else(|| Failure::malformed("an event is for a block that never started"))?;
            if event["type"] == "content_block_delta" {
                block.apply(&event["delta"]);
            }
            let Some(index) = block.shown_as else { return Ok(None) };
            event.set("index", index);
        }
        out.push(Output::Event(event));
        Ok(None)
    }

    fn has_shown(&self) -> bool {
        self.blocks.has_shown()
    }

    fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    fn say(&mut self, _: &Value, text: &str, out: &mut Vec<Output>) {
        let index = self.blocks.shown;
        let events = [
            json!({"type": "content_block_start", "index": index, "content_block": {"type": "text", "text": ""}}),
            json!({"type": "content_block_delta", "index": index, "delta": {"type": "text_delta", "text": text}}),
            json!({"type": "content_block_stop", "index": index}),
        ];
        out.extend(events.map(Output::Event));
    }

    fn finish(&mut self, mut reply: Value, out: &mut Vec<Output>) {
        let mut ending = Some(self.ending.take()).filter(|ending| ending["delta"].is_object());
        let ending =
            ending.get_or_insert_with(|| json!({"type": "message_delta", "delta": {"stop_sequence": null}}));
        if let Some(delta) = ending.get_mut("delta") {
            delta.set("stop_reason", reply.remove("stop_reason"));
        }
        // These counts replace those of `message_start`, so the totals belong here.
        ending.set("usage", reply.remove("usage"));
        out.extend([ending.take(), json!({"type": "message_stop"})].map(Output::Event));
    }

    fn fail(&mut self, failure: &Failure, out: &mut Vec<Output>) {
        let mut event = failure.to_json(Format::Anthropic);
        event.set("type", "error");
        out.push(Output::Event(event));
    }
}
