//! Reads an upstream's stream.

use serde_json::{Value, json};

use super::reply::piece_of;
use crate::codec::StreamReader;
use crate::codec::common::CallIds;
use crate::form::{Delta, Event, Head, PieceKind, ReplyError, check_parts};
use crate::json::{Loose, fields};
use crate::parse_exact;

#[derive(Default)]
pub(super) struct MessageReader {
    /// The message without its blocks. Null until it has started.
    message: Value,
    blocks: Vec<OpenBlock>,
    ids: CallIds,
    /// The same `message_start` has come again, so a block's index shows whether the reply starts over.
    may_restart: bool,
}

struct OpenBlock {
    upstream_index: Value,
    block: Value,
    /// The fragments of a call's input so far.
    input: String,
    is_closed: bool,
}

impl StreamReader for MessageReader {
    fn read(&mut self, mut event: Value, out: &mut Vec<Event>) -> Result<Option<Value>, ReplyError> {
        match event["type"].text() {
            "error" => return Err(ReplyError::Reported(event)),
            "" if !event["error"].is_null() => return Err(ReplyError::Reported(event)),
            "ping" => {}
            "message_start" => self.start(event, out)?,
            "message_delta" => self.update(&event),
            "message_stop" => return Ok(Some(self.finish(out))),
            "content_block_start" => self.open(event.remove("index"), event.remove("content_block"), out)?,
            // An event that belongs to no block is refused. It could hold part of a call, which would run without it.
            kind if kind.starts_with("content_block_") || !event["index"].is_null() => {
                let at = self.blocks.iter().rposition(|block| block.upstream_index == event["index"]);
                let at = at.ok_or(ReplyError::Malformed("an event is for a block that never started"))?;
                match kind {
                    "content_block_stop" => self.close(at, out),
                    _ if self.blocks[at].is_closed => {
                        return Err(ReplyError::Malformed("an event is for a block that has stopped"));
                    }
                    _ => self.add(at, event, out)?,
                }
            }
            _ => out.push(Event::Other(event)),
        }
        Ok(None)
    }

    // Some servers leave out `message_stop`, though they have said why the model stopped.
    fn end(&mut self, _: bool, out: &mut Vec<Event>) -> Result<Option<Value>, ReplyError> {
        Ok((!self.message["stop_reason"].text().is_empty()).then(|| self.finish(out)))
    }
}

impl MessageReader {
    fn start(&mut self, mut event: Value, out: &mut Vec<Event>) -> Result<(), ReplyError> {
        if !self.blocks.is_empty() && self.message["id"] == event["message"]["id"] {
            self.may_restart = true;
            return Ok(());
        }
        self.restart(out);
        // A reply that the vendor's own code produced arrives whole in this event.
        let early = event.get_mut("message").and_then(|it| it.list_mut("content").map(std::mem::take));
        self.message = event["message"].clone();
        let [id, model] = ["id", "model"].map(|key| self.message[key].text().to_owned());
        out.push(Event::Begin(Head { id, model, native: event }));
        for (index, block) in early.into_iter().flatten().enumerate() {
            self.open(index.into(), block, out)?;
            self.close(index, out);
        }
        Ok(())
    }

    fn restart(&mut self, out: &mut Vec<Event>) {
        out.extend((!self.blocks.is_empty()).then_some(Event::Restart));
        *self = Self { message: self.message.take(), ..Self::default() };
    }

    fn update(&mut self, event: &Value) {
        if !self.message.is_object() {
            self.message = json!({"type": "message", "role": "assistant"});
        }
        let message = &mut self.message;
        let beside = fields(event).filter(|(key, _)| !matches!(key.as_str(), "type" | "delta" | "usage"));
        // A later event that only brings usage must not undo the stop reason.
        message.set_all(fields(&event["delta"]).chain(beside).filter(|(_, value)| !value.is_null()));
        let mut usage = Some(message.remove("usage")).filter(Value::is_object).unwrap_or_else(|| json!({}));
        let is_news =
            |(key, count): &(&String, &Value)| !count.is_null() && (**count != 0 || usage[key].is_null());
        let news = Vec::from_iter(fields(&event["usage"]).filter(is_news));
        usage.set_all(news.into_iter());
        message.set("usage", usage);
    }

    fn open(&mut self, index: Value, mut block: Value, out: &mut Vec<Event>) -> Result<(), ReplyError> {
        if std::mem::take(&mut self.may_restart) && self.blocks.iter().any(|it| it.upstream_index == index) {
            self.restart(out);
        }
        check_parts(self.blocks.len() + 1)?;
        // Nothing more can reach a block whose index is used again.
        if let Some(earlier) = self.blocks.iter().rposition(|it| it.upstream_index == index) {
            self.close(earlier, out);
        }
        if block["type"] == "tool_use" {
            self.ids.claim(&mut block, "id", "toolu");
        }
        let mut piece = piece_of(block.clone());
        let (at, text) = (self.blocks.len(), std::mem::take(&mut piece.text));
        let has_words = !text.is_empty() && !matches!(piece.kind, PieceKind::Call(_));
        out.push(Event::Open(piece));
        out.extend(has_words.then_some(Event::Add(at, Delta { text, native: Value::Null })));
        self.blocks.push(OpenBlock { upstream_index: index, block, input: String::new(), is_closed: false });
        Ok(())
    }

    fn add(&mut self, at: usize, event: Value, out: &mut Vec<Event>) -> Result<(), ReplyError> {
        let (OpenBlock { block, input, .. }, delta) = (&mut self.blocks[at], &event["delta"]);
        let kind = delta["type"].text();
        let words = match kind {
            "text_delta" => Some("text"),
            "thinking_delta" => Some("thinking"),
            _ => None,
        };
        if words.is_some_and(|words| block["type"] != words) {
            return Err(ReplyError::Malformed("a delta is of another type than its block"));
        }
        let text = delta[words.unwrap_or("partial_json")].text().to_owned();
        match kind {
            "input_json_delta" => input.push_str(&text),
            "citations_delta" => block.grow("citations", &json!([delta["citation"]])),
            // The writer sends the signature when the block ends.
            "signature_delta" if delta["signature"].text().is_empty() => return Ok(()),
            "signature_delta" => {
                block.set("signature", delta["signature"].clone());
                return Ok(());
            }
            "compaction_delta" => block.set_all(fields(delta).filter(|(key, _)| *key != "type")),
            _ => {
                fields(delta).filter(|(key, _)| *key != "type").for_each(|(key, more)| block.grow(key, more))
            }
        }
        out.push(Event::Add(at, Delta { text, native: event }));
        Ok(())
    }

    fn close(&mut self, at: usize, out: &mut Vec<Event>) {
        let OpenBlock { block, input, is_closed, .. } = &mut self.blocks[at];
        if std::mem::replace(is_closed, true) {
            return;
        }
        if !input.trim().is_empty() {
            // Input that is unclear or not JSON stays a string, which no tool accepts.
            let input = std::mem::take(input);
            block.set("input", parse_exact(input.as_bytes()).unwrap_or_else(|_| input.into()));
        } else if block["type"] == "tool_use" && fields(&block["input"]).next().is_some() {
            out.push(Event::Add(at, Delta { text: block["input"].to_string(), native: Value::Null }));
        }
        out.push(Event::Close(at, piece_of(block.clone())));
    }

    fn finish(&mut self, out: &mut Vec<Event>) -> Value {
        (0..self.blocks.len()).for_each(|at| self.close(at, out));
        let mut message = self.message.take();
        message.set("content", self.blocks.drain(..).map(|it| it.block).collect::<Value>());
        message
    }
}
