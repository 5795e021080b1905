//! Anthropic's events.

use serde_json::{Value, json};
use toolcell_wire::Format;

use super::{Splice, check_event};
use crate::dialect::{Hidden, check_parts};
use crate::failure::Failure;
use crate::json::{Loose, fields};
use crate::output::Output;

#[derive(Default)]
pub(super) struct Anthropic {
    id: Option<String>,
    blocks_shown: usize,
    round: Round,
}

#[derive(Default)]
struct Round {
    message: Value,
    blocks: Vec<Block>,
    /// The round's `message_delta`. Only the last round's is sent on.
    ending: Value,
}

struct Block {
    upstream_index: Value,
    shown_as: Option<usize>,
    value: Value,
    input: String,
}

impl Anthropic {
    fn start_message(
        &mut self,
        mut event: Value,
        hidden: Hidden<'_>,
        out: &mut Vec<Output>,
    ) -> Result<(), Failure> {
        // A reply that the vendor's own code produced arrives whole in this event.
        let early =
            event.get_mut("message").and_then(|message| message.list_mut("content").map(std::mem::take));
        self.round.message = event["message"].clone();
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

    fn start_block(&mut self, event: &Value, hidden: Hidden<'_>) -> Result<(), Failure> {
        check_parts(self.round.blocks.len() + 1)?;
        let value = event["content_block"].clone();
        let shown_as = (!hidden.hides(&value)).then_some(self.blocks_shown);
        self.blocks_shown += usize::from(shown_as.is_some());
        self.round.blocks.push(Block {
            upstream_index: event["index"].clone(),
            shown_as,
            value,
            input: String::new(),
        });
        Ok(())
    }

    fn end_message(&mut self, event: Value) {
        let message = &mut self.round.message;
        let beside = fields(&event).filter(|(key, _)| !matches!(key.as_str(), "type" | "delta" | "usage"));
        for (key, value) in fields(&event["delta"]).chain(beside) {
            message.set(key, value.clone());
        }
        let mut usage = Some(message.remove("usage")).filter(Value::is_object).unwrap_or_else(|| json!({}));
        for (key, count) in fields(&event["usage"]).filter(|(_, count)| !count.is_null()) {
            usage.set(key, count.clone());
        }
        message.set("usage", usage);
        self.round.ending = event;
    }
}

impl Block {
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

impl Splice for Anthropic {
    fn begin_round(&mut self) {
        self.round = Round::default();
    }

    fn push(
        &mut self,
        mut event: Value,
        hidden: Hidden<'_>,
        out: &mut Vec<Output>,
    ) -> Result<Option<Value>, Failure> {
        check_event(&event)?;
        match event["type"].text() {
            "error" => return Err(Failure::from_event(&event)),
            "message_start" => return self.start_message(event, hidden, out).map(|()| None),
            "message_delta" => {
                self.end_message(event);
                return Ok(None);
            }
            "message_stop" => {
                let mut message = self.round.message.take();
                message.set("content", self.round.blocks.iter_mut().map(Block::finish).collect::<Value>());
                return Ok(Some(message));
            }
            "content_block_start" => self.start_block(&event, hidden)?,
            _ => {}
        }
        // Sent on without its block, an event could show the host's call, and the call would lack it.
        if !event["index"].is_null() || event["type"].text().starts_with("content_block_") {
            let block = self.round.blocks.iter_mut().rfind(|block| block.upstream_index == event["index"]);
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
        self.round.blocks.iter().any(|block| block.shown_as.is_some())
    }

    fn id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    fn say(&mut self, _: &Value, text: &str, out: &mut Vec<Output>) {
        let index = self.blocks_shown;
        let events = [
            json!({"type": "content_block_start", "index": index, "content_block": {"type": "text", "text": ""}}),
            json!({"type": "content_block_delta", "index": index, "delta": {"type": "text_delta", "text": text}}),
            json!({"type": "content_block_stop", "index": index}),
        ];
        out.extend(events.map(Output::Event));
    }

    fn finish(&mut self, mut reply: Value, out: &mut Vec<Output>) {
        let mut ending = Some(self.round.ending.take()).filter(|ending| ending["delta"].is_object());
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
