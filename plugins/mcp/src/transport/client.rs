//! Sends messages, and waits for their answers.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use toolcell_sdk::http::{Request, Response};

use super::endpoint::Endpoint;
use super::events::{EVENT_STREAM, Events};
use super::reply::{self, Answer, Incoming};
use crate::failure::{Failure, METHOD_NOT_FOUND};
use crate::json;

pub(super) const STATELESS_VERSION: &str = "2026-07-28";
const SESSION_HEADER: &str = "mcp-session-id";
/// The limit for a request that the result does not depend on, so that it cannot use up the call's time.
const SIDE_TIMEOUT: Option<Duration> = Some(Duration::from_secs(2));
/// With the handshake, these two stay under a call's default limit of 100 requests.
const MAX_RESUMES: usize = 60;
const MAX_SERVER_REQUESTS: usize = 25;

/// What each request tells the server. The stateless generation counts as a session with no id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Session {
    pub(crate) version: String,
    pub(crate) id: Option<String>,
}

impl Session {
    pub(crate) fn stateless() -> Self {
        Self { version: STATELESS_VERSION.to_owned(), id: None }
    }

    pub(crate) fn is_stateless(&self) -> bool {
        self.version == STATELESS_VERSION
    }

    fn add_headers(&self, request: Request) -> Request {
        let headers = [("mcp-protocol-version", Some(&self.version)), (SESSION_HEADER, self.id.as_ref())];
        headers.into_iter().fold(request, |request, (name, value)| match value {
            Some(value) if !value.is_empty() => request.header(name, value),
            _ => request,
        })
    }

    fn post(&self, endpoint: &Endpoint, body: &impl Serialize, timeout: Option<Duration>) -> Request {
        let request = self.add_headers(endpoint.request("POST", timeout));
        request.header("accept", "application/json, text/event-stream").json(body)
    }
}

/// A request to the server.
#[derive(Clone, Default, Serialize)]
pub(crate) struct Message {
    jsonrpc: &'static str,
    id: String,
    method: &'static str,
    params: BTreeMap<&'static str, Box<RawValue>>,
    /// They are sent only in the stateless generation.
    #[serde(skip)]
    pub(crate) headers: Vec<(String, String)>,
    #[serde(skip)]
    pub(super) timeout: Option<Duration>,
}

impl Message {
    pub(crate) fn new(method: &'static str) -> Self {
        Self { jsonrpc: "2.0", method, ..Self::default() }
    }

    pub(crate) fn with(mut self, name: &'static str, value: &(impl Serialize + ?Sized)) -> Self {
        // Strings, values and raw values always serialize.
        self.params.extend(to_raw_value(value).ok().map(|value| (name, value)));
        self
    }
}

pub(crate) struct Client {
    pub(crate) endpoint: Endpoint,
    pub(crate) session: Session,
    /// Calls that share a session each have their own, so that no two of their requests have one id.
    id_prefix: String,
    requests: u32,
}

impl Client {
    pub(crate) fn new(endpoint: Endpoint, id_prefix: &str) -> Self {
        Self { endpoint, session: Session::stateless(), id_prefix: id_prefix.to_owned(), requests: 0 }
    }

    /// Sends a request once, and waits for its result.
    pub(crate) fn request(&mut self, mut message: Message) -> Answer {
        self.requests += 1;
        message.id = self.request_id(self.requests);
        if self.session.is_stateless() {
            message.headers.push(("mcp-method".to_owned(), message.method.to_owned()));
            let meta = json!({
                "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
                "io.modelcontextprotocol/clientInfo": client_info(),
                "io.modelcontextprotocol/clientCapabilities": {},
            });
            message = message.with("_meta", &meta);
        } else {
            message.headers.clear();
        }
        let response = self.endpoint.send(|endpoint| {
            let request = self.session.post(endpoint, &message, message.timeout);
            message.headers.iter().fold(request, |request, (name, value)| request.header(name, value))
        })?;
        if response.status() >= 400 {
            return Err(reply::read_refusal(response, &self.endpoint));
        }
        if message.method == "initialize" {
            self.session.id = response.header(SESSION_HEADER).map(str::to_owned);
        }
        if reply::has_type(&response, EVENT_STREAM) {
            self.read_stream(Events::new(response), &message.id)
        } else {
            reply::read_json(response, &message.id)
        }
    }

    /// Sends a notification or an answer. If the server does not take it, the next request shows that.
    pub(super) fn tell(&mut self, message: &impl Serialize) -> Result<(), Failure> {
        self.endpoint.send(|endpoint| self.session.post(endpoint, message, None)).map(drop)
    }

    /// The notification that cancels the next request, in a session.
    pub(crate) fn cancellation(&self) -> Request {
        let params =
            json!({"requestId": self.request_id(self.requests + 1), "reason": "The call was stopped."});
        let message = json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": params});
        self.session.post(&self.endpoint, &message, SIDE_TIMEOUT)
    }

    /// The request that ends the session, if there is one to end.
    pub(crate) fn deletion(&self) -> Option<Request> {
        self.session.id.as_ref()?;
        Some(self.session.add_headers(self.endpoint.request("DELETE", SIDE_TIMEOUT)))
    }

    /// A server may refuse this, and then lets the session expire.
    pub(crate) fn end_session(&self) {
        let _ = self.deletion().map(Request::send);
    }

    fn request_id(&self, number: u32) -> String {
        format!("{}-{number}", self.id_prefix)
    }

    /// Stops at the answer, since a server may keep the stream open after it.
    fn read_stream(&mut self, mut events: Events, awaited: &str) -> Answer {
        let (mut resumes, mut server_requests) = (0, 0);
        loop {
            let event = match events.next() {
                Ok(Some(event)) => event,
                ended @ (Ok(None) | Err(Failure::Http(_))) => {
                    resumes += 1;
                    let response = if resumes <= MAX_RESUMES { self.resume(&events) } else { None };
                    let unanswered = || Failure::broken("ended its stream before it answered");
                    events.resume_with(response.ok_or_else(|| ended.err().unwrap_or_else(unanswered))?);
                    continue;
                }
                Err(failure) => return Err(failure),
            };
            // A server sends an event with no data to give the stream its first id.
            let json = (event.event == "message").then(|| json::parse(event.data.into_bytes())).flatten();
            for message in json.iter().flat_map(|json| reply::incoming(json, awaited)) {
                match message {
                    Incoming::Answer(answer) => return answer,
                    Incoming::Request { .. } if server_requests == MAX_SERVER_REQUESTS => {
                        return Err(Failure::broken("kept sending requests of its own instead of an answer"));
                    }
                    Incoming::Request { id, is_ping } => self.answer(&id, is_ping)?,
                }
                server_requests += 1;
            }
        }
    }

    /// Asks for the rest of a stream. This runs nothing again.
    fn resume(&mut self, events: &Events) -> Option<Response> {
        let last_id = events.last_id().filter(|_| !self.session.is_stateless())?;
        thread::sleep(events.retry);
        let response = self.endpoint.send(|endpoint| {
            let request = self.session.add_headers(endpoint.request("GET", None));
            request.header("accept", EVENT_STREAM).header("last-event-id", &last_id)
        });
        response.ok().filter(|response| response.status() == 200 && reply::has_type(response, EVENT_STREAM))
    }

    /// Refuses all but `ping`. Left unanswered, a request would keep the tool waiting.
    fn answer(&mut self, id: &RawValue, is_ping: bool) -> Result<(), Failure> {
        let outcome = match is_ping {
            true => r#""result":{}"#.to_owned(),
            false => {
                let message = "This client offers no sampling, elicitation or roots.";
                format!(r#""error":{}"#, json!({"code": METHOD_NOT_FOUND, "message": message}))
            }
        };
        let answer = RawValue::from_string(format!(r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#));
        self.tell(&answer.map_err(|_| Failure::broken("sent a request with an unusable id"))?)
    }
}

pub(super) fn client_info() -> Value {
    json!({"name": "toolcell", "version": env!("CARGO_PKG_VERSION")})
}

/// The text as it is, or in MCP's base64 form if a header would not carry it unchanged.
pub(crate) fn header_value(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    if is_plain { text.to_owned() } else { format!("=?base64?{}?=", BASE64_STANDARD.encode(text)) }
}
