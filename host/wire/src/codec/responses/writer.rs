//! Writes a client's stream.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::reader::{DELTAS, Place, place_of};
use super::reply::{empty_part, empty_response, words_key};
use crate::codec::StreamWriter;
use crate::form::{Head, Piece, PieceKind, Signal};
use crate::json::{Loose, fields};

#[derive(Default)]
pub(super) struct ResponseWriter {
    /// The response as `response.created` gave it.
    response: Value,
    events_sent: u64,
    /// How many parts have been added to each list of each open item.
    parts: HashMap<(usize, &'static str), usize>,
}

fn part_events(list: &str) -> &'static str {
    if list == "summary" { "reasoning_summary_part" } else { "content_part" }
}

impl ResponseWriter {
    fn send(&mut self, kind: &str, mut event: Value, out: &mut Vec<Signal>) {
        event.set("type", format!("response.{kind}"));
        self.pass(event, out);
    }

    /// Sends an event of the item `piece`, or with `part` of one of its parts.
    fn send_in(
        &mut self,
        (index, piece): (usize, &Piece),
        part: Option<(&str, usize)>,
        kind: &str,
        mut event: Value,
        out: &mut Vec<Signal>,
    ) {
        event.set("output_index", index);
        event.set("item_id", piece.native.get("id").unwrap_or(&piece.native["call_id"]).clone());
        part.into_iter().for_each(|(list, at)| event.set(&format!("{list}_index"), at));
        if matches!(kind, "output_text.delta" | "output_text.done") && event["logprobs"].is_null() {
            event.set("logprobs", json!([]));
        }
        self.send(kind, event, out);
    }

    /// SDKs need each part added before anything names it. Gives the part's place, which leaves no gap.
    fn add_part(
        &mut self,
        item: (usize, &Piece),
        list: &'static str,
        at: usize,
        kind: &str,
        out: &mut Vec<Signal>,
    ) -> usize {
        let added = self.parts.entry((item.0, list)).or_default();
        let at = at.min(*added);
        if at == *added {
            *added += 1;
            let event = json!({"part": empty_part(kind)});
            self.send_in(item, Some((list, at)), &format!("{}.added", part_events(list)), event, out);
        }
        at
    }
}

impl StreamWriter for ResponseWriter {
    fn begin(&mut self, head: &Head, out: &mut Vec<Signal>) {
        self.response =
            Some(head.native.clone()).filter(Value::is_object).unwrap_or_else(|| empty_response(head));
        let opening =
            json!({"id": head.id, "model": head.model, "status": "in_progress", "output": [], "usage": null});
        self.response.set_all(fields(&opening));
        self.send("created", json!({"response": self.response}), out);
        self.send("in_progress", json!({"response": self.response}), out);
    }

    fn open(&mut self, index: usize, piece: &Piece, out: &mut Vec<Signal>) {
        let mut item = piece.native.clone();
        match item["type"].text() {
            "message" if piece.kind == PieceKind::Text => item.set("content", json!([])),
            "reasoning" => {
                item.set("summary", json!([]));
                item.list_mut("content").map(Vec::clear);
            }
            "function_call" => item.set("arguments", ""),
            "custom_tool_call" => item.set("input", ""),
            _ => {}
        }
        if item["status"] == "completed" && piece.kind != PieceKind::Work {
            item.set("status", "in_progress");
        }
        self.send("output_item.added", json!({"output_index": index, "item": item}), out);
    }

    fn add(&mut self, index: usize, piece: &Piece, text: &str, mut event: Value, out: &mut Vec<Signal>) {
        if event.is_null() {
            let kind = match piece.native["type"].text() {
                "message" if piece.native["content"][0]["type"] == "refusal" => "refusal",
                "message" => "output_text",
                "reasoning" if !piece.native["content"].items().is_empty() => "reasoning_text",
                "reasoning" => "reasoning_summary_text",
                "function_call" => "function_call_arguments",
                "custom_tool_call" => "custom_tool_call_input",
                _ => return,
            };
            event = json!({"type": format!("response.{kind}.delta"), "delta": text});
        }
        let part = match place_of(&event) {
            Some(Place::Part(list, kind)) => {
                let at = event[format!("{list}_index")].as_u64().unwrap_or_default() as usize;
                Some((list, self.add_part((index, piece), list, at, kind, out)))
            }
            _ => None,
        };
        let kind = event["type"].text().trim_start_matches("response.").to_owned();
        self.send_in((index, piece), part, &kind, event, out);
    }

    fn close(&mut self, index: usize, piece: &Piece, out: &mut Vec<Signal>) {
        let (item, native) = ((index, piece), &piece.native);
        for list in ["summary", "content"]
            .into_iter()
            .filter(|_| matches!(piece.kind, PieceKind::Text | PieceKind::Thinking(_)))
        {
            for (at, part) in native[list].items().iter().enumerate() {
                let (kind, key) = (part["type"].text(), words_key(part));
                let place = Some((list, self.add_part(item, list, at, kind, out)));
                if let Some((events, _)) =
                    DELTAS.iter().find(|(_, place)| matches!(place, Place::Part(_, it) if *it == kind))
                {
                    let done = json!({key: part[key], "logprobs": part["logprobs"].items()});
                    self.send_in(item, place, &format!("{events}.done"), done, out);
                }
                self.send_in(item, place, &format!("{}.done", part_events(list)), json!({"part": part}), out);
            }
            self.parts.remove(&(index, list));
        }
        match native["type"].text() {
            "function_call" => {
                let done = json!({"name": native["name"], "arguments": piece.text});
                self.send_in(item, None, "function_call_arguments.done", done, out);
            }
            "custom_tool_call" => {
                self.send_in(item, None, "custom_tool_call_input.done", json!({"input": piece.text}), out)
            }
            _ => {}
        }
        self.send("output_item.done", json!({"output_index": index, "item": native}), out);
    }

    fn pass(&mut self, mut event: Value, out: &mut Vec<Signal>) {
        event.set("sequence_number", self.events_sent);
        self.events_sent += 1;
        out.push(Signal::Event(event));
    }

    // Codex counts only events, and gives up on a stream that has none for long.
    fn keep_alive(&mut self, out: &mut Vec<Signal>) {
        let mut response = self.response.clone();
        // These can be large, and the client has had them.
        response.set("tools", json!([]));
        response.remove("instructions");
        self.send("in_progress", json!({"response": response}), out);
    }

    fn finish(&mut self, reply: Value, out: &mut Vec<Signal>) {
        let (kind, mut event) =
            (if reply["status"] == "incomplete" { "incomplete" } else { "completed" }, json!({}));
        event.set("response", reply);
        self.send(kind, event, out);
    }

    fn fail(&mut self, mut error: Value, out: &mut Vec<Signal>) {
        let error = error.remove("error");
        let (code, message) = (&error["code"], &error["message"]);
        // The flat fields are the documented event. SDKs raise only for the nested one.
        self.pass(json!({"type": "error", "code": code, "message": message, "param": error["param"], "error": error}), out);
        // Codex acts on this code alone, and tries again unless it knows that the request itself is at fault.
        let code = match code.as_str() {
            Some(known @ ("context_length_exceeded" | "rate_limit_exceeded" | "insufficient_quota")) => known,
            _ if error["type"].text().starts_with("rate_limit") => "rate_limit_exceeded",
            _ if error["type"] == "invalid_request_error" => "invalid_prompt",
            other => other.unwrap_or("server_error"),
        };
        let mut response = self.response.take();
        response.set("status", "failed");
        response.set("error", json!({"code": code, "message": message}));
        self.send("failed", json!({"response": response}), out);
    }
}
