//! The raw guest, and model turns in each format.

use std::io::{Read, Write};
use std::net::TcpStream;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{Reply, Server, Site, guest, wait_until};

pub(crate) const FORMATS: [&str; 3] = ["anthropic", "openai-chat", "openai-responses"];

pub(crate) const ECHO: &str = "[plugins.echo]\nsource = '${GUESTS}/echo.wasm'\n";

/// The raw guest, with a board on which calls leave words. More keys may follow.
pub(crate) const RAW: &str = r#"
[plugins.raw]
source = "${GUESTS}/raw.wasm"
dirs = [{ host = "data", guest = "/data", access = "write" }]
"#;

/// A site with an empty board.
pub(crate) fn with_board(config: &str) -> Site {
    let site = Site::new(config);
    site.write("data/board", "");
    site
}

pub(crate) fn wait_for_mark(site: &Site, word: &str) {
    wait_until(&format!("the board says {word}"), || site.read("data/board").contains(word));
}

pub(crate) fn mark(site: &Site, word: &str) {
    let mut board = std::fs::File::options().append(true).open(site.path("data/board")).unwrap();
    board.write_all(format!("{word} ").as_bytes()).unwrap();
}

/// The raw guest, claiming `tools` in place of its own.
pub(crate) fn claiming(tools: &Value) -> Vec<u8> {
    const OWN: &[u8] = br#"[{"name": "say"}, {"name": "act", "acts": true}]"#;
    let mut wasm = guest("raw");
    let start = wasm.windows(OWN.len()).position(|window| window == OWN).unwrap();
    let claim = format!("{:1$}", tools.to_string(), OWN.len());
    assert!(wasm[start + OWN.len()..start + claim.len()].iter().all(|byte| *byte == b' '), "too long");
    wasm[start..start + claim.len()].copy_from_slice(claim.as_bytes());
    wasm
}

const VERBATIM: &str = "verbatim:";

/// Stands for `text`, which no `Value` could hold, until the whole is [`written`].
pub(crate) fn verbatim(text: &str) -> Value {
    format!("{VERBATIM}{}", BASE64_STANDARD.encode(text)).into()
}

/// `value` as JSON, with the text of each [`verbatim`] in its place.
pub(crate) fn written(value: &Value) -> String {
    let json = value.to_string();
    let opening = format!("\"{VERBATIM}");
    let mut parts = json.split(&opening);
    let mut text = parts.next().unwrap().to_owned();
    for (encoded, rest) in parts.map(|part| part.split_once('"').unwrap()) {
        text.extend([&String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap(), rest]);
    }
    text
}

/// A model's whole response that makes `calls`, with the ids `id0`, `id1` and so on.
pub(crate) fn response(format: &str, calls: &[(&str, Value)]) -> Value {
    let calls = calls.iter().enumerate().map(|(index, (name, input))| {
        let (id, arguments) = (format!("id{index}"), written(input));
        match format {
            "anthropic" => json!({"type": "tool_use", "id": id, "name": name, "input": input}),
            "openai-chat" => {
                json!({"type": "function", "id": id, "function": {"name": name, "arguments": arguments}})
            }
            _ => json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}),
        }
    });
    let calls: Vec<_> = calls.collect();
    match format {
        "anthropic" => {
            json!({"type": "message", "role": "assistant", "content": calls, "stop_reason": "tool_use"})
        }
        "openai-chat" => json!({"object": "chat.completion", "choices": [{
            "message": {"role": "assistant", "content": null, "tool_calls": calls},
            "finish_reason": "tool_calls",
        }]}),
        _ => json!({"object": "response", "status": "completed", "error": null, "output": calls}),
    }
}

/// One call's answer, from any format.
#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) id: String,
    pub(crate) is_error: bool,
    /// A string, or an array of parts.
    pub(crate) content: Value,
    /// Its text parts, joined.
    pub(crate) text: String,
}

/// Reads the reply of `/v1/execute`, and checks that it has the shape that `format` takes back.
#[track_caller]
pub(crate) fn answers(format: &str, reply: &Value) -> Vec<Answer> {
    let (items, (tag, kind), id, content) = match format {
        "anthropic" => {
            assert_eq!(reply["role"], "user");
            (&reply["content"], ("type", "tool_result"), "tool_use_id", "content")
        }
        "openai-chat" => (reply, ("role", "tool"), "tool_call_id", "content"),
        _ => (reply, ("type", "function_call_output"), "call_id", "output"),
    };
    let read = |item: &Value| {
        assert_eq!(item[tag], kind);
        let content = item[content].clone();
        let texts: Vec<_> = match &content {
            Value::String(text) => vec![text.as_str()],
            parts => parts.as_array().unwrap().iter().filter_map(|part| part["text"].as_str()).collect(),
        };
        assert!(content != json!([]) && texts.iter().all(|text| !text.trim().is_empty()), "blank: {item}");
        let text = texts.join("\n");
        let is_error =
            if format == "anthropic" { item["is_error"] == true } else { text.starts_with("Error:") };
        Answer { id: item[id].as_str().unwrap().to_owned(), is_error, content, text }
    };
    items.as_array().unwrap().iter().map(read).collect()
}

#[track_caller]
pub(crate) fn execute(server: &Server<'_>, format: &str, calls: &[(&str, Value)]) -> Vec<Answer> {
    let (path, body) = (format!("/v1/execute?format={format}"), written(&response(format, calls)));
    answers(format, &server.request("POST", &path, &[], body.as_bytes()).ok())
}

/// What stands inside `tool`'s fence, and what follows it.
#[track_caller]
pub(crate) fn unfence<'a>(tool: &str, text: &'a str) -> (&'a str, &'a str) {
    let opening = format!("<untrusted_output tool=\"{tool}\" id=\"");
    let rest = text.strip_prefix("Error:\n").unwrap_or(text).strip_prefix(&opening).expect(text);
    let (id, rest) = rest.split_once("\">\n").expect(text);
    let (inside, after) = rest.split_once(&format!("\n</untrusted_output id=\"{id}\">")).expect(text);
    (inside, after.trim_start())
}

/// Sends bytes that no HTTP client would. They must ask for the connection to be closed.
pub(crate) fn send_raw(server: &Server<'_>, request: &[u8]) -> Reply {
    let mut stream = TcpStream::connect(server.address).unwrap();
    stream.write_all(request).unwrap();
    read_reply(stream)
}

pub(crate) fn read_reply(mut stream: TcpStream) -> Reply {
    let mut text = String::new();
    stream.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").expect("a reply");
    Reply { status: head[9..12].parse().unwrap(), body: serde_json::from_str(body).unwrap() }
}

#[track_caller]
pub(crate) fn assert_refused(reply: &Reply, status: u16, cause: &str) {
    assert_eq!(reply.status, status, "{}", reply.body);
    assert_has(reply.body["error"]["message"].as_str().unwrap(), cause);
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text:.4000}");
}

/// The names in an Anthropic tool list.
pub(crate) fn names(tools: &Value) -> Vec<&str> {
    tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}
