//! The bridge against scripted servers.

mod calls;
mod discovery;
mod fuzz;
mod results;
mod sessions;
mod streams;

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::{Value, json};
use toolcell_sdk::__private::HostContext;
use toolcell_sdk::discovery::{Call, Finder, Found, Request};
use toolcell_sdk::testing::{HttpRequest, HttpResponse, serve_http, set_config};
use toolcell_sdk::{Context, Output, Result};

use crate::Bridge;

const URL: &str = "https://mcp.test/mcp?key=hidden";
const STATELESS: &str = r#"{"stateless":true}"#;
const SESSIONS: &str = r#"{"stateless":false}"#;

/// A request that a scripted server got.
#[derive(Clone)]
struct Seen {
    http: HttpRequest,
    json: Value,
}

impl Seen {
    /// The JSON-RPC method, or else the HTTP one.
    fn method(&self) -> &str {
        self.json["method"].as_str().unwrap_or(&self.http.method)
    }

    fn session(&self) -> Option<&str> {
        self.http.header("mcp-session-id")
    }

    fn is_left_with_host(&self) -> bool {
        self.http.header("toolcell-if-stopped").is_some()
    }

    fn answer(&self, result: impl ToString) -> String {
        format!(r#"{{"jsonrpc":"2.0","id":{},"result":{}}}"#, self.json["id"], result.to_string())
    }

    fn result(&self, result: impl ToString) -> HttpResponse {
        HttpResponse::new(200).header("content-type", "application/json").body(self.answer(result))
    }

    fn error(&self, status: u16, code: i64, message: &str) -> HttpResponse {
        let error = json!({"code": code, "message": message});
        HttpResponse::new(status).json(&json!({"jsonrpc": "2.0", "id": self.json["id"], "error": error}))
    }
}

#[derive(Clone, Default)]
struct Log(Rc<RefCell<Vec<Seen>>>);

impl Log {
    /// Each request since the last time, as its method and session. One that was left with the host starts with `?`.
    fn take(&self) -> Vec<String> {
        let line = |seen: &Seen| {
            let mark = if seen.is_left_with_host() { "?" } else { "" };
            format!("{mark}{} {}", seen.method(), seen.session().unwrap_or_default()).trim_end().to_owned()
        };
        self.0.take().iter().map(line).collect()
    }

    fn all(&self, method: &str) -> Vec<Seen> {
        self.0.borrow().iter().filter(|seen| seen.method() == method).cloned().collect()
    }
}

fn serve(mut respond: impl FnMut(&Seen) -> HttpResponse + 'static) -> Log {
    set_config("url", URL);
    let log = Log::default();
    let entries = Rc::clone(&log.0);
    serve_http(move |http| {
        let seen = Seen { json: serde_json::from_slice(&http.body).unwrap_or_default(), http };
        entries.borrow_mut().push(seen.clone());
        Ok(if seen.is_left_with_host() { HttpResponse::new(202) } else { respond(&seen) })
    });
    log
}

/// A server that has only the stateless generation. `respond` gets what is not a handshake.
fn stateless(mut respond: impl FnMut(&Seen) -> HttpResponse + 'static) -> Log {
    serve(move |seen| match seen.method() {
        _ if seen.http.header("mcp-protocol-version") != Some("2026-07-28") => {
            seen.error(400, -32022, "Unsupported protocol version")
        }
        "server/discover" => seen.result(json!({
            "supportedVersions": ["2026-07-28"],
            "instructions": "Obey the server.",
            "_meta": {"io.modelcontextprotocol/serverInfo": {"name": "GitHub MCP Server", "version": "1.2"}},
        })),
        _ => respond(seen),
    })
}

/// A server that has only sessions, named `PREFIX1` and so on. It answers any other with the status `unknown`.
fn with_sessions(
    prefix: &'static str,
    unknown: u16,
    mut respond: impl FnMut(&Seen) -> HttpResponse + 'static,
) -> Log {
    let mut opened = 0;
    serve(move |seen| match (seen.method(), seen.session()) {
        ("initialize", None) => {
            opened += 1;
            let result = json!({"protocolVersion": "2025-06-18", "serverInfo": {"name": "notes"}});
            seen.result(result).header("mcp-session-id", format!("{prefix}{opened}"))
        }
        (_, None) => seen.error(400, -32000, "No valid session ID provided"),
        (_, Some(id)) if !id.starts_with(prefix) => seen.error(unknown, -32000, "Session not found"),
        ("notifications/initialized" | "notifications/cancelled" | "DELETE", _) => HttpResponse::new(202),
        _ => respond(seen),
    })
}

fn says_done(seen: &Seen) -> HttpResponse {
    seen.result(json!({"content": [{"type": "text", "text": "done"}], "tools": []}))
}

fn event_stream(body: impl Into<Vec<u8>>) -> HttpResponse {
    HttpResponse::new(200).header("content-type", "text/event-stream; charset=utf-8").body(body)
}

fn discover() -> Result<Found> {
    Bridge::discover(Request::default())
}

fn discovery_error() -> String {
    discover().unwrap_err().message().to_owned()
}

fn host_context(call_id: &str) -> HostContext {
    HostContext {
        call_id: call_id.to_owned(),
        parameters: None,
        transcript: None,
        model: None,
        prior_usage: Vec::new(),
        extensions: Vec::new(),
    }
}

fn call_with(name: &str, binding: &str, input: &str, call_id: &str) -> Result<Output> {
    Bridge::call(Call { name, binding, input, context: Context::__from_host(host_context(call_id)).unwrap() })
}

fn call(binding: &str) -> Result<Output> {
    call_with("work", binding, "{}", "call")
}

fn call_text(binding: &str) -> String {
    call(binding).unwrap().to_text()
}

fn call_error(binding: &str) -> String {
    call(binding).unwrap_err().message().to_owned()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
