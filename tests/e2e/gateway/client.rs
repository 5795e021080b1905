//! An agent that speaks any of the three APIs, and the host and vendor that it speaks to.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use serde_json::{Value, json};
use ureq::http::HeaderMap;

use super::assemble;
use super::vendor::{KEY, Vendor, items};
use crate::harness::{Server, Site, wait_until};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Api {
    Anthropic,
    Chat,
    Responses,
}

impl Api {
    pub(crate) const ALL: [Self; 3] = [Self::Anthropic, Self::Chat, Self::Responses];

    pub(crate) fn history_key(self) -> &'static str {
        if self == Self::Responses { "input" } else { "messages" }
    }

    /// The model that [`Stage::one_api_each`] serves in this API alone.
    pub(crate) fn only_model(self) -> &'static str {
        ["messages-only", "chat-only", "responses-only"][self as usize]
    }

    /// A tool of the client's own.
    pub(crate) fn tool(self, name: &str) -> Value {
        let schema =
            json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
        match self {
            Self::Anthropic => json!({"name": name, "input_schema": schema}),
            Self::Chat => json!({"type": "function", "function": {"name": name, "parameters": schema}}),
            Self::Responses => {
                json!({"type": "function", "name": name, "parameters": schema, "strict": false})
            }
        }
    }
}

/// A call in a plan: `echo` and the client's tools take `text`, and `net_count` adds one under `key`.
pub(crate) fn call(name: &str, argument: &str) -> Value {
    json!([name, {(if name == "net_count" { "key" } else { "text" }): argument}])
}

pub(super) fn names(tools: &Value) -> Vec<&str> {
    fn name(tool: &Value) -> &str {
        [&tool["name"], &tool["function"]["name"], &tool["type"]].into_iter().find_map(Value::as_str).unwrap()
    }
    items(tools).iter().map(name).collect()
}

const PLUGINS: &str = "[plugins.datetime]\nsource = 'builtin:datetime'\n[plugins.echo]\nsource = '${GUESTS}/echo.wasm'\n\
    [plugins.net]\nsource = '${GUESTS}/net.wasm'\ntools = ['count']\nkv = true\n";

/// A host's directory and its upstream. A test fails if the upstream refused anything that it did not expect.
pub(crate) struct Stage {
    pub(crate) site: Site,
    pub(crate) vendor: Vendor,
}

impl Stage {
    /// With `datetime`, `echo` and `net_count`. `lines` go on from the upstream's table.
    pub(crate) fn new(lines: &str) -> Self {
        Self::bare(&format!("{lines}\n{PLUGINS}"))
    }

    /// Like [`Stage::new`], with upstreams that each speak one API. A model's name picks its upstream: it starts with
    /// an [`Api::only_model`], and may end in a `chat_dialect` or in `budget`. `lines` go on from each upstream's
    /// table, and `tables` follow them all.
    pub(crate) fn one_api_each(lines: &str, tables: &str) -> Self {
        let vendor = Vendor::start();
        let upstream = |api: Api, ending: &str, setting: &str| {
            let (model, url) = (format!("{}{ending}", api.only_model()), &vendor.origin.url);
            let api = ["anthropic", "openai-chat", "openai-responses"][api as usize];
            format!(
                "[upstreams.{model}]\napis = ['{api}']\nbase_url = '{url}'\napi_key = '${{KEY}}'\n\
                 models = ['{model}*']\n{setting}\n{lines}\n"
            )
        };
        let mut config = upstream(Api::Anthropic, "-budget", "thinking = 'budget'");
        for dialect in ["openai", "gemini", "mistral", "deepseek"] {
            config += &upstream(Api::Chat, &format!("-{dialect}"), &format!("chat_dialect = '{dialect}'"));
        }
        config.extend(Api::ALL.map(|api| upstream(api, "", "")));
        Self { site: Site::new(&format!("{config}{tables}\n{PLUGINS}")).env("KEY", KEY), vendor }
    }

    pub(crate) fn bare(lines: &str) -> Self {
        let vendor = Vendor::start();
        let site = Site::new(&format!(
            "[upstreams.vendor]\napis = ['anthropic', 'openai-chat', 'openai-responses']\nbase_url = '{}'\n\
             api_key = '${{KEY}}'\n{lines}",
            vendor.origin.url
        ));
        Self { site: site.env("KEY", KEY), vendor }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        let refusals = self.vendor.take_refusals();
        assert!(refusals.is_empty() || std::thread::panicking(), "the upstream refused: {refusals:?}");
    }
}

/// How often `net_count` has run with `key`, not counting this time.
pub(crate) fn runs(server: &Server, key: &str) -> u64 {
    server.call("net_count", json!({"key": key})).expect("ok").text().parse::<u64>().unwrap() - 1
}

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) api: Api,
    pub(crate) address: SocketAddr,
    /// The request without its history.
    pub(crate) settings: Value,
    pub(crate) history: Vec<Value>,
    pub(crate) headers: Vec<(&'static str, &'static str)>,
}

#[derive(Debug)]
pub(crate) struct Answer {
    api: Api,
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    /// The reply, or else the error.
    pub(crate) body: Value,
    pub(crate) events: Vec<Value>,
}

impl Client {
    pub(crate) fn new(server: &Server, api: Api, streams: bool) -> Self {
        let mut settings = json!({"model": "model", "stream": streams, "tools": [api.tool("ask")]});
        if api == Api::Chat && streams {
            settings["stream_options"] = json!({"include_usage": true});
        }
        Self { api, address: server.address, settings, history: Vec::new(), headers: Vec::new() }
    }

    /// Each API, whole and streamed.
    pub(crate) fn all(server: &Server) -> Vec<Self> {
        Api::ALL
            .into_iter()
            .flat_map(|api| [false, true].map(|streams| Self::new(server, api, streams)))
            .collect()
    }

    /// A client of `api` whose model speaks only `upstream`, for [`Stage::one_api_each`].
    pub(crate) fn between(server: &Server, api: Api, upstream: Api, streams: bool) -> Self {
        let client = Self::new(server, api, streams).with("model", upstream.only_model().into());
        if api == Api::Anthropic { client.with("max_tokens", 4096.into()) } else { client }
    }

    /// Each API with a model of each API, whole and streamed.
    pub(crate) fn pairs(server: &Server) -> Vec<(Self, Api)> {
        let pair = |client: &Self, upstream| {
            (Self::between(server, client.api, upstream, client.streams()), upstream)
        };
        Self::all(server).iter().flat_map(|client| Api::ALL.map(|upstream| pair(client, upstream))).collect()
    }

    pub(crate) fn with(mut self, key: &str, value: Value) -> Self {
        self.settings[key] = value;
        self
    }

    /// Replaces any header of that name. The value is leaked, which lets `headers` hold plain literals.
    pub(crate) fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.retain(|(other, _)| *other != name);
        self.headers.push((name, value.to_owned().leak()));
        self
    }

    pub(crate) fn streams(&self) -> bool {
        self.settings["stream"] == true
    }

    /// Tells clients apart in keys and plans.
    pub(crate) fn name(&self) -> String {
        format!("{:?}-{}", self.api, self.streams())
    }

    pub(crate) fn body(&self) -> Value {
        let mut body = self.settings.clone();
        body[self.api.history_key()] = self.history.clone().into();
        body
    }

    pub(crate) fn path(&self) -> &'static str {
        ["/v1/messages", "/v1/chat/completions", "/v1/responses"][self.api as usize]
    }

    pub(crate) fn open(&self) -> ureq::http::Response<ureq::Body> {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent: ureq::Agent = agent.timeout_global(Some(Duration::from_secs(120))).build().into();
        let request = agent.post(format!("http://{}{}", self.address, self.path()));
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        request.send(self.body().to_string()).unwrap()
    }

    /// Sends the history, and adds the reply to it.
    pub(crate) fn send(&mut self) -> Answer {
        let (head, mut body) = self.open().into_parts();
        let (body, events) = if head.headers["content-type"] == "text/event-stream" {
            let events: Vec<_> = events(body).filter(|event| *event != "keep-alive").collect();
            let error = events.iter().find(|event| event["error"].is_object()).cloned();
            (error.unwrap_or_else(|| assemble::reply(self.api, &events)), events)
        } else {
            (serde_json::from_reader(body.as_reader()).unwrap(), Vec::new())
        };
        let answer =
            Answer { api: self.api, status: head.status.as_u16(), headers: head.headers, body, events };
        if !answer.body["error"].is_object() {
            self.history.extend(answer.entries());
        }
        answer
    }

    pub(crate) fn write(&mut self, plan: Value) -> &mut Self {
        self.history.push(json!({"role": "user", "content": plan.to_string()}));
        self
    }

    #[track_caller]
    pub(crate) fn say(&mut self, plan: Value) -> Answer {
        self.write(plan).send().ok()
    }

    /// Adds the result "theirs" for each call that `answer` shows.
    pub(crate) fn write_results(&mut self, answer: &Answer) -> &mut Self {
        let results = answer.calls().into_iter().map(|(id, _)| match self.api {
            Api::Anthropic => json!({"type": "tool_result", "tool_use_id": id, "content": "theirs"}),
            Api::Chat => json!({"role": "tool", "tool_call_id": id, "content": "theirs"}),
            Api::Responses => json!({"type": "function_call_output", "call_id": id, "output": "theirs"}),
        });
        let results: Vec<_> = results.collect();
        self.history.extend(if self.api == Api::Anthropic {
            vec![json!({"role": "user", "content": results})]
        } else {
            results
        });
        self
    }
}

/// A request that the vendor never answers, for a host that the test then kills or pauses.
pub(crate) struct Unanswered {
    client: Client,
    _connection: TcpStream,
}

impl Unanswered {
    /// Takes the vendor's bodies, so it must be the only request under way.
    pub(crate) fn send(stage: &Stage, server: &Server) -> Self {
        let mut client = Client::new(server, Api::Chat, false);
        let body = client.write(json!([{"fail": ["silence"]}])).body().to_string();
        let head = format!("Host: {}\r\nContent-Length: {}", server.address, body.len());
        let mut connection = TcpStream::connect(server.address).unwrap();
        stage.vendor.take_bodies();
        write!(connection, "POST {} HTTP/1.1\r\n{head}\r\n\r\n{body}", client.path()).unwrap();
        wait_until("the model is asked", || !stage.vendor.take_bodies().is_empty());
        Self { client, _connection: connection }
    }

    /// Returns once `server` has found the first host silent, and has asked the model once more. So a request that
    /// was already waiting on `server` has watched for longer than it takes to find a host silent.
    pub(crate) fn take_over_on(&self, server: &Server) {
        Client { address: server.address, ..self.client.clone() }.send().ok();
    }
}

/// A stream opens once the model has begun to reply, or its request has waited for some seconds.
pub(crate) fn open_all(clients: &[Client]) -> Vec<ureq::Body> {
    std::thread::scope(|threads| {
        let opening: Vec<_> = clients.iter().map(|client| threads.spawn(|| client.open())).collect();
        opening.into_iter().map(|thread| thread.join().unwrap().into_body()).collect()
    })
}

/// The text of a stream that must not fail.
pub(crate) fn streamed_text(body: ureq::Body) -> String {
    let events = events(body).inspect(|event| assert!(event["error"].is_null(), "{event}"));
    events.map(|event| assemble::text_in(&event).to_owned()).collect()
}

/// A stream's events as they arrive. A comment or a ping is the string `keep-alive`.
pub(super) fn events(body: ureq::Body) -> impl Iterator<Item = Value> {
    let mut name = None;
    BufReader::new(body.into_reader()).lines().map(Result::unwrap).filter_map(move |line| {
        match line.split_once(": ")? {
            ("event", kind) => name.replace(kind.to_owned()).map(|_| panic!("an event without data")),
            ("data", data) => {
                let event = serde_json::from_str(data).unwrap_or_else(|_| Value::from(data));
                assert_eq!(name.take().as_deref(), event["type"].as_str());
                Some(if event["type"] == "ping" { "keep-alive".into() } else { event })
            }
            _ => Some("keep-alive".into()),
        }
    })
}

impl Answer {
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert!(
            self.status == 200 && self.body["error"].is_null(),
            "{:?} {}: {}",
            self.api,
            self.status,
            self.body
        );
        self
    }

    #[track_caller]
    pub(crate) fn fails(self, status: u16, words: &str) -> Self {
        let message = self.body["error"]["message"].as_str().unwrap_or_default();
        assert!(
            self.status == status && message.contains(words),
            "{:?} {}: {}",
            self.api,
            self.status,
            self.body
        );
        self
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub(crate) fn conversation(&self) -> &str {
        str::from_utf8(self.headers["toolcell-conversation"].as_bytes()).unwrap()
    }

    pub(crate) fn entries(&self) -> Vec<Value> {
        match self.api {
            Api::Anthropic => vec![json!({"role": "assistant", "content": self.body["content"]})],
            Api::Chat => vec![self.body["choices"][0]["message"].clone()],
            Api::Responses => items(&self.body["output"]).to_vec(),
        }
    }

    pub(crate) fn text(&self) -> String {
        let entries = self.entries();
        let texts = entries.iter().flat_map(|entry| {
            items(&entry["content"]).iter().map(|part| &part["text"]).chain([&entry["content"]])
        });
        texts.filter_map(Value::as_str).collect()
    }

    /// Each one's id and name.
    pub(crate) fn calls(&self) -> Vec<(String, String)> {
        let parts =
            [&self.body["content"], &self.body["output"], &self.body["choices"][0]["message"]["tool_calls"]];
        let calls = parts.into_iter().flat_map(items).filter_map(|part| match part["type"].as_str()? {
            "tool_use" => Some((&part["id"], &part["name"])),
            "function" => Some((&part["id"], &part["function"]["name"])),
            "function_call" => Some((&part["call_id"], &part["name"])),
            _ => None,
        });
        calls.map(|(id, name)| (id.as_str().unwrap().to_owned(), name.as_str().unwrap().to_owned())).collect()
    }

    pub(crate) fn call_names(&self) -> Vec<String> {
        self.calls().into_iter().map(|(_, name)| name).collect()
    }

    /// `done`, `calls`, `cut off`, or the API's own word.
    pub(crate) fn ending(&self) -> &str {
        let reasons =
            [&self.body["stop_reason"], &self.body["choices"][0]["finish_reason"], &self.body["status"]];
        match reasons.into_iter().find_map(Value::as_str).unwrap() {
            "completed" if !self.calls().is_empty() => "calls",
            "end_turn" | "stop" | "completed" => "done",
            "tool_use" | "tool_calls" => "calls",
            "max_tokens" | "length" | "incomplete" => "cut off",
            other => other,
        }
    }

    pub(crate) fn output_tokens(&self) -> &Value {
        &self.body["usage"][if self.api == Api::Chat { "completion_tokens" } else { "output_tokens" }]
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
