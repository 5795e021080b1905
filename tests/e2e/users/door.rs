//! One call, made through any door for any caller, user and conversation.

use serde_json::{Value, json};
use ureq::http::{HeaderMap, Request};

use crate::doors::mcp::{GENERATIONS, Mcp};
use crate::doors::support::response;
use crate::gateway::{Api, Client, Stage};
use crate::harness::{PATIENCE, Server, Site};

pub(super) const TOKEN: &str = "the-token-of-the-operator";

/// A host with an upstream, an operator's token, and the callers `one` and `two`, whose names are their keys.
/// `lines` go on from the table of `two`.
pub(super) fn stage(lines: &str) -> Stage {
    let caller = |name| format!("[callers.{name}]\nkey = '{name}'\ntools = ['*']\n");
    Stage::bare(&format!("[admin]\ntoken = '{TOKEN}'\n{}{}{lines}", caller("one"), caller("two")))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Door {
    Tool,
    Execute,
    McpStateless,
    /// A stateless call that the host leaves to the MCP library.
    McpLibrary,
    McpSession,
    Model(Api),
    /// A model request that names its user in the body.
    ModelBody(Api),
    /// It is always the local caller's.
    Console,
    McpStdio,
    Command,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Who<'a> {
    pub(super) caller: &'a str,
    pub(super) user: Option<&'a str>,
    pub(super) conversation: Option<&'a str>,
}

impl<'a> Who<'a> {
    pub(super) const NOBODY: Self = Self { caller: "one", user: None, conversation: None };

    /// A user of the caller `one`.
    pub(super) fn user(name: &'a str) -> Self {
        Self { user: Some(name), ..Self::NOBODY }
    }

    pub(super) fn of(self, caller: &'a str) -> Self {
        Self { caller, ..self }
    }

    pub(super) fn within(self, conversation: &'a str) -> Self {
        Self { conversation: Some(conversation), ..self }
    }

    pub(super) fn names(self) -> Vec<(&'a str, &'a str)> {
        let names = [("toolcell-user", self.user), ("toolcell-conversation", self.conversation)];
        names.into_iter().filter_map(|(header, value)| Some((header, value?))).collect()
    }
}

#[derive(Debug)]
pub(super) struct Answered {
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    /// The whole reply.
    pub(super) text: String,
}

impl Answered {
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| str::from_utf8(value.as_bytes()).unwrap())
    }

    pub(super) fn conversation(&self) -> &str {
        self.header("toolcell-conversation")
    }

    #[track_caller]
    pub(super) fn json(&self) -> Value {
        serde_json::from_str(&self.text).expect(&self.text)
    }

    #[track_caller]
    pub(super) fn has(self, part: &str) -> Self {
        assert!(self.text.contains(part), "no {part:?} in {self:?}");
        self
    }

    #[track_caller]
    pub(super) fn lacks(self, part: &str) -> Self {
        assert!(!self.text.contains(part), "{part:?} is in {self:?}");
        self
    }
}

/// An HTTP request that is ready to be sent, any number of times.
#[derive(Clone)]
pub(super) struct Prepared {
    pub(super) path: String,
    pub(super) headers: Vec<(String, Vec<u8>)>,
    pub(super) body: Value,
}

impl Prepared {
    /// Adds a header, beside any of the same name.
    pub(super) fn with(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name.to_owned(), value.as_ref().to_vec()));
        self
    }

    /// A request with no body is a GET.
    pub(super) fn send(&self, server: &Server) -> Answered {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent: ureq::Agent = agent.timeout_global(Some(PATIENCE)).build().into();
        let request = Request::builder().uri(format!("http://{}{}", server.address, self.path));
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(name, &**value));
        let response = match &self.body {
            Value::Null => agent.run(request.body(()).unwrap()),
            body => agent.run(request.method("POST").body(body.to_string()).unwrap()),
        };
        let (head, mut body) = response.unwrap().into_parts();
        Answered { status: head.status.as_u16(), headers: head.headers, text: body.read_to_string().unwrap() }
    }
}

/// A GET under `/admin`.
pub(super) fn admin(server: &Server, path: &str) -> Answered {
    let request = Prepared { path: format!("/admin/{path}"), headers: Vec::new(), body: Value::Null };
    request.with("authorization", format!("Bearer {TOKEN}")).send(server)
}

impl Door {
    /// The doors that take an `Idempotency-Key`.
    pub(super) fn keyed() -> Vec<Self> {
        [&[Self::Tool, Self::Execute][..], &Api::ALL.map(Self::Model), &Api::ALL.map(Self::ModelBody)]
            .concat()
    }

    /// The doors on which a call is one HTTP request.
    pub(super) fn single() -> Vec<Self> {
        [Self::keyed(), vec![Self::McpStateless, Self::McpLibrary, Self::Console]].concat()
    }

    pub(super) fn all() -> Vec<Self> {
        [Self::single(), vec![Self::McpSession, Self::McpStdio, Self::Command]].concat()
    }

    /// The request for one call, on one of the [`Door::single`] doors.
    pub(super) fn prepare(self, server: &Server, mut who: Who, tool: &str, input: &Value) -> Prepared {
        let mut headers = vec![("x-api-key", who.caller)];
        let bearer = format!("Bearer {TOKEN}");
        let (path, body) = match self {
            Self::Tool => (format!("/v1/tools/{tool}"), input.clone()),
            Self::Execute => ("/v1/execute".to_owned(), response("anthropic", &[(tool, input.clone())])),
            Self::Console => {
                headers = vec![("authorization", &bearer)];
                (format!("/admin/tools/{tool}"), input.clone())
            }
            Self::Model(api) | Self::ModelBody(api) => {
                let mut client = Client::new(server, api, false);
                let mut body = client.write(json!([{"calls": [[tool, input]]}, {"recite": true}])).body();
                match (api, who.user.take_if(|_| self == Self::ModelBody(api))) {
                    (_, None) => {}
                    (Api::Anthropic, Some(user)) => body["metadata"] = json!({"user_id": user}),
                    (Api::Chat, Some(user)) => body["user"] = user.into(),
                    (Api::Responses, Some(user)) => body["safety_identifier"] = user.into(),
                }
                (client.path().to_owned(), body)
            }
            Self::McpStateless | Self::McpLibrary => {
                let accept = match self {
                    Self::McpLibrary => r#"application/json;a="b", text/event-stream"#,
                    _ => "application/json, text/event-stream",
                };
                headers.extend([
                    ("accept", accept),
                    ("content-type", "application/json"),
                    ("mcp-name", tool),
                ]);
                headers.extend([("mcp-method", "tools/call"), ("mcp-protocol-version", GENERATIONS[0])]);
                let params = json!({"name": tool, "arguments": input});
                ("/mcp".to_owned(), Mcp::with_key(server, who.caller).request("tools/call", params))
            }
            Self::McpSession | Self::McpStdio | Self::Command => {
                panic!("{self:?} takes more than one request")
            }
        };
        let request = Prepared { path, headers: Vec::new(), body };
        headers
            .into_iter()
            .chain(who.names())
            .fold(request, |request, (name, value)| request.with(name, value))
    }

    /// Makes one call. The doors that are commands take no conversation.
    #[track_caller]
    pub(super) fn call(self, site: &Site, server: &Server, who: Who, tool: &str, input: &Value) -> Answered {
        let mut flags = vec![format!("--caller={}", who.caller)];
        flags.extend(who.user.map(|user| format!("--user={user}")));
        let (text, headers) = match self {
            Self::McpSession => {
                let mut client = Mcp::http_with(server, GENERATIONS[1], who.caller, &who.names());
                (client.call(tool, input.clone()).to_string(), client.reply_headers.clone())
            }
            Self::McpStdio => {
                let mut client = Mcp::stdio(site.command().arg("mcp").args(flags), GENERATIONS[1]);
                (client.call(tool, input.clone()).to_string(), HeaderMap::new())
            }
            Self::Command => {
                let output =
                    site.command().args(["call", tool, &input.to_string(), "--json"]).args(flags).output();
                (String::from_utf8(output.unwrap().stdout).unwrap(), HeaderMap::new())
            }
            _ => {
                let answered = self.prepare(server, who, tool, input).send(server);
                assert_eq!(answered.status, 200, "{self:?}: {answered:?}");
                return answered;
            }
        };
        Answered { status: 200, headers, text }
    }
}
