//! One conversation of a model that makes the calls it is told to, through any door.

use serde_json::{Value, json};

use super::world::Call;
use crate::doors::mcp::{GENERATIONS, Mcp};
use crate::doors::support::response;
use crate::gateway::{Api, Client};
use crate::harness::{Server, Site};

pub(super) enum Agent<'a> {
    /// With the header that names its conversation, or else its user.
    Tool(&'a Server<'a>, (&'static str, String)),
    Execute(&'a Server<'a>, (&'static str, String)),
    Mcp(Mcp),
    Model(Client),
}

impl<'a> Agent<'a> {
    /// A new conversation on each door, and in each way that the door can tell conversations apart.
    pub(super) fn all(site: &Site, server: &'a Server<'a>, round: &str) -> Vec<Self> {
        let mut agents = Self::without_sessions(server, round);
        agents.push(Self::Mcp(Mcp::http(server, GENERATIONS[1], "")));
        agents.push(Self::Mcp(Mcp::stdio(site.command().arg("mcp"), GENERATIONS[1])));
        agents
    }

    /// Those that can move to another replica.
    pub(super) fn without_sessions(server: &'a Server<'a>, round: &str) -> Vec<Self> {
        let mut agents: Vec<_> = Client::all(server).into_iter().map(Self::Model).collect();
        for header in ["toolcell-conversation", "toolcell-user"] {
            let name = |door| format!("{round}-{door}");
            agents.push(Self::Tool(server, (header, name("tool"))));
            agents.push(Self::Execute(server, (header, name("execute"))));
            agents.push(Self::Mcp(Mcp::http_with(server, GENERATIONS[0], "", &[(header, &name("mcp"))])));
        }
        agents
    }

    /// The model makes each call once it has the result of the one before, all within one request if the door has the loop.
    ///
    /// Gives each call's error code, or `ok`.
    pub(super) fn calls(&mut self, calls: &[Call]) -> Vec<&'static str> {
        let Self::Model(client) = self else {
            return calls.iter().map(|call| code_in(&self.call(call))).collect();
        };
        let steps = calls
            .iter()
            .map(|call| json!({"calls": [call]}))
            .chain([json!({"recite": true, "between": RESULT_SEPARATOR})]);
        let recited = plan(client, steps.collect()).send().ok().text();
        let results: Vec<_> = recited.split(RESULT_SEPARATOR).collect();
        results[results.len() - calls.len()..].iter().map(|result| code_in(result)).collect()
    }

    fn call(&mut self, (tool, input): &Call) -> String {
        let post = |server: &Server, path: &str, (name, value): &(&str, String), body: &Value| {
            server.request("POST", path, &[(name, value)], body.to_string().as_bytes()).ok()
        };
        let reply = match self {
            Self::Tool(server, header) => post(server, &format!("/v1/tools/{tool}"), header, input),
            Self::Execute(server, header) => {
                post(server, "/v1/execute", header, &response("anthropic", &[(tool, input.clone())]))
            }
            Self::Mcp(client) => client.call(tool, input.clone()),
            Self::Model(_) => unreachable!("its calls are planned together"),
        };
        reply.to_string()
    }
}

const RESULT_SEPARATOR: &str = "\n---\n";

fn code_in(result: &str) -> &'static str {
    let codes = toolcell_engine::ErrorCode::ALL.iter().map(|code| code.as_str());
    codes.into_iter().find(|code| result.contains(&format!("{code}: "))).unwrap_or("ok")
}

/// Adds a plan for the stand-in model. It is a user's message, so its URLs and names are escaped: the user wrote none.
pub(super) fn plan(client: &mut Client, steps: Value) -> &mut Client {
    fn write(value: &Value) -> String {
        let quoted = |text: &str| {
            format!("\"{}\"", String::from_iter(text.encode_utf16().map(|unit| format!("\\u{unit:04x}"))))
        };
        match value {
            Value::String(text) => quoted(text),
            Value::Array(items) => format!("[{}]", Vec::from_iter(items.iter().map(write)).join(",")),
            Value::Object(fields) => {
                let pairs = fields.iter().map(|(key, field)| format!("{}:{}", quoted(key), write(field)));
                format!("{{{}}}", Vec::from_iter(pairs).join(","))
            }
            other => other.to_string(),
        }
    }
    client.history.push(json!({"role": "user", "content": write(&steps)}));
    client
}

/// A conversation in which the user has written `words`.
pub(super) fn after_user_wrote(server: &Server, words: &str) -> Agent<'static> {
    let mut client = Client::new(server, Api::Chat, false);
    client.history.push(json!({"role": "user", "content": words}));
    Agent::Model(client)
}
