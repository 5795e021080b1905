//! A bare MCP client, over either transport and in either generation of the protocol.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};

use serde_json::{Value, json};
use ureq::http::HeaderMap;

use crate::doors::support::written;
use crate::harness::{PATIENCE, Server};

pub(super) const STATELESS: &str = "2026-07-28";
pub(crate) const GENERATIONS: [&str; 2] = [STATELESS, "2025-11-25"];

pub(crate) struct Mcp {
    version: &'static str,
    pub(super) link: Link,
    last_id: u64,
    messages: (Sender<Value>, Receiver<Value>),
    /// The messages that came while another was awaited.
    pub(super) unclaimed: Vec<Value>,
    /// The headers of the latest HTTP reply.
    pub(crate) reply_headers: HeaderMap,
}

pub(super) enum Link {
    Http { address: SocketAddr, headers: Vec<(String, String)> },
    Stdio(Child),
}

pub(super) fn initialize(version: &str) -> Value {
    json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}})
}

impl Mcp {
    /// A stateless client, with `key` if the host has callers.
    pub(crate) fn with_key(server: &Server, key: &str) -> Self {
        Self::http(server, STATELESS, key)
    }

    pub(crate) fn http(server: &Server, version: &'static str, key: &str) -> Self {
        Self::http_with(server, version, key, &[])
    }

    /// Sends the headers in `more` from the first request on.
    pub(crate) fn http_with(
        server: &Server,
        version: &'static str,
        key: &str,
        more: &[(&str, &str)],
    ) -> Self {
        let headers = [
            ("accept", "application/json, text/event-stream"),
            ("content-type", "application/json"),
            ("mcp-protocol-version", version),
            ("authorization", &format!("Bearer {key}")),
        ];
        let headers =
            headers.iter().chain(more).map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        Self::open(version, Link::Http { address: server.address, headers }, channel())
    }

    /// `command` ends in `mcp` and its flags.
    pub(crate) fn stdio(command: &mut Command, version: &'static str) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (messages, stdout) = (channel(), child.stdout.take().unwrap());
        forward(stdout, "", messages.0.clone());
        Self::open(version, Link::Stdio(child), messages)
    }

    fn open(version: &'static str, link: Link, messages: (Sender<Value>, Receiver<Value>)) -> Self {
        let mut client = Self {
            version,
            link,
            last_id: 0,
            messages,
            unclaimed: Vec::new(),
            reply_headers: HeaderMap::new(),
        };
        if version != STATELESS {
            assert_eq!(client.ask("initialize", initialize(version))["result"]["protocolVersion"], version);
            client.notify("notifications/initialized", json!({}));
        }
        client
    }

    pub(crate) fn set_header(&mut self, name: &str, value: &str) {
        let Link::Http { headers, .. } = &mut self.link else { panic!("not HTTP") };
        headers.retain(|(old, _)| old != name);
        headers.push((name.to_owned(), value.to_owned()));
    }

    pub(crate) fn remove_header(&mut self, name: &str) {
        let Link::Http { headers, .. } = &mut self.link else { panic!("not HTTP") };
        headers.retain(|(old, _)| old != name);
    }

    /// A header that this client sends.
    pub(crate) fn header(&self, name: &str) -> &str {
        let Link::Http { headers, .. } = &self.link else { panic!("not HTTP") };
        &headers.iter().find(|(sent, _)| sent == name).unwrap().1
    }

    pub(crate) fn request(&mut self, method: &str, mut params: Value) -> Value {
        if self.version == STATELESS {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": STATELESS,
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": {"name": "test", "version": "1"},
            });
        }
        self.last_id += 1;
        json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
    }

    /// Gives the HTTP status, or 0 on stdio. What the host answers arrives among the messages.
    pub(crate) fn send(&mut self, verb: &str, message: &Value) -> u16 {
        let (address, headers) = match &mut self.link {
            Link::Stdio(child) => {
                return writeln!(child.stdin.as_ref().unwrap(), "{}", written(message)).map(|()| 0).unwrap();
            }
            Link::Http { address, headers } => (address, headers),
        };
        let named = [("mcp-method", &message["method"]), ("mcp-name", &message["params"]["name"])];
        let named = named.into_iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
        let all = headers.iter().map(|(name, value)| (&**name, &**value)).chain(named);
        let request = ureq::http::Request::builder().method(verb).uri(format!("http://{address}/mcp"));
        let request = all.fold(request, |request, (name, value)| request.header(name, value.as_bytes()));
        let agent =
            ureq::Agent::from(ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build());
        let response = match verb {
            "POST" => agent.run(request.body(written(message)).unwrap()),
            _ => agent.run(request.body(()).unwrap()),
        };
        let (head, body) = response.unwrap().into_parts();
        if let Some(session) = head.headers.get("mcp-session-id") {
            self.set_header("mcp-session-id", session.to_str().unwrap());
        }
        let prefix = if body.mime_type() == Some("text/event-stream") { "data: " } else { "" };
        forward(body.into_reader(), prefix, self.messages.0.clone());
        self.reply_headers = head.headers;
        head.status.as_u16()
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) {
        self.send("POST", &json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Gives the request's id.
    pub(crate) fn begin(&mut self, method: &str, params: Value) -> Value {
        let request = self.request(method, params);
        self.send("POST", &request);
        request["id"].clone()
    }

    #[track_caller]
    pub(crate) fn wait_for(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(at) = self.unclaimed.iter().position(&is_it) {
                return self.unclaimed.remove(at);
            }
            let message = self.messages.1.recv_timeout(PATIENCE);
            self.unclaimed.push(message.unwrap_or_else(|_| panic!("only got {:?}", self.unclaimed)));
        }
    }

    /// Sends a request, and gives its whole response.
    pub(crate) fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.wait_for(|message| message["id"] == id)
    }

    pub(crate) fn tools(&mut self) -> Value {
        self.ask("tools/list", json!({}))["result"]["tools"].take()
    }

    #[track_caller]
    pub(crate) fn call(&mut self, name: &str, arguments: Value) -> Value {
        let mut response = self.ask("tools/call", json!({"name": name, "arguments": arguments}));
        assert!(response["result"].is_object(), "{response}");
        response["result"].take()
    }

    #[track_caller]
    pub(crate) fn call_in_trace(&mut self, name: &str, arguments: Value, traceparent: &str) {
        let mut request = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        request["params"]["_meta"]["traceparent"] = traceparent.into();
        self.send("POST", &request);
        let response = self.wait_for(|message| message["id"] == request["id"]);
        assert!(response["result"].is_object(), "{response}");
    }

    /// Asks to be told of changes to the list, as this generation and transport do.
    pub(crate) fn listen(&mut self) {
        if self.version == STATELESS {
            self.begin("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
            self.wait_for(|message| message["method"] == "notifications/subscriptions/acknowledged");
        } else if matches!(self.link, Link::Http { .. }) {
            assert_eq!(self.send("GET", &Value::Null), 200);
        }
    }

    pub(super) fn child(&mut self) -> &mut Child {
        let Link::Stdio(child) = &mut self.link else { panic!("not stdio") };
        child
    }
}

/// Forwards each line that starts with `prefix`. A line that is not JSON is passed on as a string.
fn forward(from: impl Read + Send + 'static, prefix: &'static str, to: Sender<Value>) {
    std::thread::spawn(move || {
        for line in BufReader::new(from).lines().map_while(Result::ok) {
            if let Some(text) = line.strip_prefix(prefix) {
                _ = to.send(serde_json::from_str(text).unwrap_or_else(|_| text.into()));
            }
        }
    });
}

impl Drop for Mcp {
    fn drop(&mut self) {
        if let Link::Stdio(child) = &mut self.link {
            _ = child.kill();
            _ = child.wait();
        }
    }
}
