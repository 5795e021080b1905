//! Reads an upstream's stream.

use serde_json::{Value, json};

use super::reply::{empty_part, needs_call_id, piece_of, words_key};
use crate::codec::StreamReader;
use crate::codec::common::CallIds;
use crate::form::{Delta, Event, Head, Piece, ReplyError, check_parts};
use crate::json::Loose;

/// Events that only repeat what an item holds. The writer makes them anew, since servers leave some out.
const REPEATING: [&str; 10] = [
    "content_part.added",
    "content_part.done",
    "output_text.done",
    "refusal.done",
    "reasoning_text.done",
    "reasoning_summary_part.added",
    "reasoning_summary_part.done",
    "reasoning_summary_text.done",
    "function_call_arguments.done",
    "custom_tool_call_input.done",
];

/// Where in its item the text of a delta goes.
#[derive(Clone, Copy)]
pub(super) enum Place {
    /// In a part of this list, which has this type.
    Part(&'static str, &'static str),
    Field(&'static str),
}

/// Each kind of delta that brings text.
pub(super) const DELTAS: [(&str, Place); 6] = [
    ("output_text", Place::Part("content", "output_text")),
    ("refusal", Place::Part("content", "refusal")),
    ("reasoning_text", Place::Part("content", "reasoning_text")),
    ("reasoning_summary_text", Place::Part("summary", "summary_text")),
    ("function_call_arguments", Place::Field("arguments")),
    ("custom_tool_call_input", Place::Field("input")),
];

pub(super) fn place_of(event: &Value) -> Option<Place> {
    let kind = event["type"].text().strip_prefix("response.")?.strip_suffix(".delta")?;
    DELTAS.iter().find(|(name, _)| *name == kind).map(|(_, place)| *place)
}

#[derive(Default)]
pub(super) struct ResponseReader {
    /// None until the response has begun.
    id: Option<String>,
    items: Vec<OpenItem>,
    ids: CallIds,
    pieces: usize,
    /// The same `response.created` has come again, so an item's index shows whether the response starts over.
    may_restart: bool,
}

struct OpenItem {
    upstream_index: Value,
    /// The item as it was added, with what its deltas have brought.
    item: Value,
    /// The text that its piece has had.
    text: String,
    /// Its number as a piece. A call has none until its name is known.
    piece: Option<usize>,
    is_closed: bool,
}

impl StreamReader for ResponseReader {
    fn read(&mut self, mut event: Value, out: &mut Vec<Event>) -> Result<Option<Value>, ReplyError> {
        let kind = event["type"].text().trim_start_matches("response.").to_owned();
        match kind.as_str() {
            "error" | "" if !event["error"].is_null() => return Err(ReplyError::Reported(event)),
            "error" => {
                let error =
                    json!({"message": event["message"], "code": event["code"], "param": event["param"]});
                return Err(ReplyError::Reported(json!({"error": error})));
            }
            "failed" => return Err(ReplyError::Reported(json!({"error": event["response"]["error"]}))),
            "completed" | "incomplete" => return self.finish(&kind, event.remove("response"), out).map(Some),
            _ if event["response"].is_object() => {
                self.begin(kind == "created", event.remove("response"), out)
            }
            "output_item.added" => {
                _ = self.add_item(event.remove("output_index"), event.remove("item"), out)?
            }
            "output_item.done" => {
                let at = match self
                    .find(&event)
                    .filter(|at| self.items[*at].item["type"] == event["item"]["type"])
                {
                    Some(at) if !self.items[at].is_closed || self.is_named(at, &event) => at,
                    _ => self.add_item(event.remove("output_index"), event["item"].clone(), out)?,
                };
                self.close(at, event.remove("item"), out);
            }
            kind if REPEATING.contains(&kind) => {
                if let (Some(at), Some(arguments)) = (self.find(&event), event["arguments"].as_str()) {
                    self.items[at].item.set("arguments", arguments);
                }
            }
            _ if place_of(&event).is_some()
                || !event["output_index"].is_null()
                || !event["item_id"].is_null() =>
            {
                self.add(event, out)?;
            }
            _ => out.push(Event::Other(event)),
        }
        Ok(None)
    }
}

impl ResponseReader {
    fn begin(&mut self, is_created: bool, response: Value, out: &mut Vec<Event>) {
        let id = response["id"].text().to_owned();
        match &self.id {
            Some(_) if !is_created => return,
            Some(first) if *first == id => return self.may_restart = true,
            Some(_) => self.restart(out),
            None => {}
        }
        self.id = Some(id.clone());
        out.push(Event::Begin(Head { id, model: response["model"].text().to_owned(), native: response }));
    }

    fn restart(&mut self, out: &mut Vec<Event>) {
        out.extend((!self.items.is_empty()).then_some(Event::Restart));
        *self = Self { id: self.id.take(), ..Self::default() };
    }

    fn is_named(&self, at: usize, event: &Value) -> bool {
        let (item, names) =
            (&self.items[at].item, [&event["item_id"], &event["item"]["id"], &event["item"]["call_id"]]);
        names.iter().any(|name| !name.text().is_empty() && [&item["id"], &item["call_id"]].contains(name))
    }

    /// Finds an event's item. Some servers send no index or always the same, and some a new id with each event.
    fn find(&self, event: &Value) -> Option<usize> {
        let places = || (0..self.items.len()).rev();
        let is_indexed = |at: &usize| {
            event["output_index"].is_null() || self.items[*at].upstream_index == event["output_index"]
        };
        let named = || places().filter(|at| self.is_named(*at, event));
        named().find(is_indexed).or_else(|| places().find(is_indexed)).or_else(|| named().next())
    }

    fn add_item(&mut self, index: Value, mut item: Value, out: &mut Vec<Event>) -> Result<usize, ReplyError> {
        if std::mem::take(&mut self.may_restart) && self.items.iter().any(|it| it.upstream_index == index) {
            self.restart(out);
        }
        check_parts(self.items.len() + 1)?;
        if !item.is_object() {
            return Err(ReplyError::Malformed("an item is not an object"));
        }
        // Deltas or the finished item bring these, and some servers would have them count twice.
        match item["type"].text() {
            "message" => item.set("content", json!([])),
            "reasoning" => {
                ["summary", "content"].into_iter().for_each(|key| _ = item.list_mut(key).map(Vec::clear))
            }
            _ => {}
        }
        let is_ready =
            !needs_call_id(&item) || ["name", "call_id"].iter().all(|key| !item[key].text().is_empty());
        self.items.push(OpenItem {
            upstream_index: index,
            item,
            text: String::new(),
            piece: None,
            is_closed: false,
        });
        if is_ready {
            self.open(self.items.len() - 1, out);
        }
        Ok(self.items.len() - 1)
    }

    fn open(&mut self, at: usize, out: &mut Vec<Event>) -> usize {
        let OpenItem { item, piece, .. } = &mut self.items[at];
        *piece.get_or_insert_with(|| {
            if needs_call_id(item) {
                self.ids.claim(item, "call_id", "call");
            }
            out.push(Event::Open(Piece { text: String::new(), ..piece_of(item.clone()) }));
            self.pieces += 1;
            self.pieces - 1
        })
    }

    fn add(&mut self, event: Value, out: &mut Vec<Event>) -> Result<(), ReplyError> {
        let place = place_of(&event);
        let fits = |item: &Value| match place {
            Some(Place::Part(_, "output_text" | "refusal")) => item["type"] == "message",
            Some(Place::Part(..)) => item["type"] == "reasoning",
            Some(Place::Field(_)) => needs_call_id(item),
            None => true,
        };
        let at = match self
            .find(&event)
            .filter(|at| !self.items[*at].is_closed && fits(&self.items[*at].item))
        {
            Some(at) => at,
            None if place.is_none() => return Ok(()),
            None if fits(&json!({"type": "message"})) => {
                let message = json!({"type": "message", "id": event["item_id"], "role": "assistant", "status": "completed"});
                self.add_item(event["output_index"].clone(), message, out)?
            }
            // It could hold part of a call, which would run without it.
            None => return Err(ReplyError::Malformed("an event is for an item that is not open")),
        };
        let OpenItem { item, text: so_far, piece, .. } = &mut self.items[at];
        let mut text = place.map_or("", |_| event["delta"].text()).to_owned();
        match place {
            Some(Place::Field(key)) if so_far.is_empty() && piece.is_some() => item.set(key, &*text),
            Some(Place::Field(key)) => item.grow(key, &event["delta"]),
            Some(Place::Part(list, kind)) => {
                let index = event[format!("{list}_index")].as_u64().unwrap_or_default() as usize;
                if item[list].items().len() <= index {
                    check_parts(index + 1)?;
                    item.grow(list, &json!([empty_part(kind)]));
                    if item["type"] == "reasoning" && !so_far.is_empty() {
                        text.insert_str(0, "\n\n");
                    }
                }
                let part = item.list_mut(list).and_then(|parts| {
                    let last = parts.len() - 1;
                    parts.get_mut(index.min(last))
                });
                part.into_iter().for_each(|part| part.grow(words_key(part), &event["delta"]));
            }
            None => {}
        }
        if let Some(piece) = *piece {
            so_far.push_str(&text);
            out.push(Event::Add(piece, Delta { text, native: event }));
        }
        Ok(())
    }

    /// `done` is the finished item, or null if there was none.
    fn close(&mut self, at: usize, mut done: Value, out: &mut Vec<Event>) {
        let open = &mut self.items[at];
        if std::mem::replace(&mut open.is_closed, true) {
            return;
        }
        if done.is_object() {
            let is_lacking = |value: &Value| value.is_null() || *value == "" || *value == json!([]);
            for key in ["name", "arguments", "input", "content", "summary", "call_id"] {
                // The client may have been given the call's id already.
                let is_settled = key == "call_id" && open.piece.is_some();
                if (is_settled || is_lacking(&done[key])) && !is_lacking(&open.item[key]) {
                    done.set(key, open.item.remove(key));
                }
            }
            open.item = done;
        } else if open.item["status"] == "in_progress" {
            open.item.set("status", "completed");
        }
        let number = self.open(at, out);
        let OpenItem { item, text, .. } = &self.items[at];
        let piece = piece_of(item.clone());
        let rest = piece.text.strip_prefix(text.as_str()).filter(|rest| !rest.is_empty());
        out.extend(rest.map(|rest| Event::Add(number, Delta { text: rest.to_owned(), native: Value::Null })));
        out.push(Event::Close(number, piece));
    }

    /// The streamed items stand. The last event finishes those that are open, and adds any that were not streamed.
    fn finish(
        &mut self,
        status: &str,
        mut response: Value,
        out: &mut Vec<Event>,
    ) -> Result<Value, ReplyError> {
        let mut last = response.list_mut("output").map(std::mem::take).unwrap_or_default();
        check_parts(last.len())?;
        self.begin(false, response.clone(), out);
        for at in 0..self.items.len() {
            let item = &self.items[at].item;
            let is_same =
                |it: &Value| ["id", "call_id"].iter().any(|key| it[key].is_string() && it[key] == item[key]);
            let found = last.iter().position(|it| it["type"] == item["type"] && is_same(it));
            let found = found.or_else(|| last.iter().position(|it| it["type"] == item["type"]));
            self.close(at, found.map(|found| last.remove(found)).unwrap_or_default(), out);
        }
        for item in last {
            let at = self.add_item(Value::Null, item.clone(), out)?;
            self.close(at, item, out);
        }
        if status == "incomplete" || response["status"].is_null() {
            response.set("status", status);
        }
        response.set("output", self.items.drain(..).map(|it| it.item).collect::<Value>());
        Ok(response)
    }
}
