//! Lists a server's tools, and says what access they need.

use std::collections::{BTreeSet, HashSet};

use serde_json::value::RawValue;
use toolcell_bridging::shorten;
use toolcell_sdk::discovery::Found;
use toolcell_sdk::{Error, Need, Result};

use crate::definition::{MAX_DESCRIPTION_BYTES, define};
use crate::failure::{Failure, INVALID_PARAMS, METHOD_NOT_FOUND, Refusal};
use crate::json;
use crate::transport::{self, Client, Endpoint, Message, Server};

/// With the handshake, this stays under the default limit of 100 requests.
const MAX_PAGES: usize = 90;
/// The host's limit.
const MAX_TOOLS: usize = 4000;
const MAX_LIST_BYTES: usize = 16 << 20;
const MAX_TOOL_NAME_BYTES: usize = 512;
const MAX_SLUG_BYTES: usize = 24;
const MAX_VERSION_BYTES: usize = 64;
/// The host's limit.
const MAX_PATTERN_BYTES: usize = 256;

pub(crate) fn discover() -> Result<Found> {
    let mut client = Client::new(Endpoint::from_config()?, "discovery");
    let server = connect(&mut client)?;
    let tools = list_tools(&mut client);
    client.end_session();
    let mut found = Found {
        name: slug(&server.name),
        version: shorten(&server.version, MAX_VERSION_BYTES),
        description: shorten(&server.description, MAX_DESCRIPTION_BYTES),
        needs: needs(&client.endpoint),
        ..Found::default()
    };
    let mut names = HashSet::new();
    for (index, tool) in tools?.into_iter().enumerate() {
        let [name] = json::fields(Some(&tool), ["name"]).map(json::text);
        let Some(name) = name.filter(|name| (1..=MAX_TOOL_NAME_BYTES).contains(&name.len())) else {
            let reason = format!("it has no name of 1 to {MAX_TOOL_NAME_BYTES} bytes");
            found.skipped.push((format!("tool {}", index + 1), reason));
            continue;
        };
        let defined = match names.insert(name.clone()) {
            true => define(&name, &tool, client.session.is_stateless()),
            false => Err("an earlier tool has the same name".to_owned()),
        };
        match defined {
            Ok(tool) => found.tools.push(tool),
            Err(reason) => found.skipped.push((name, reason)),
        }
    }
    Ok(found)
}

/// Prefers the stateless generation, in which a call is one request.
fn connect(client: &mut Client) -> Result<Server> {
    match transport::probe_stateless(client) {
        Ok(Some(server)) => return Ok(server),
        Err(failure) if failure.is_denied() || matches!(failure, Failure::Redirected(_)) => {
            return Err(failure.for_operator());
        }
        // An older server may also crash or stall on the probe.
        Ok(None) | Err(_) => {}
    }
    transport::open_session(client).map_err(|failure| match failure {
        Failure::Refused(Refusal { status: 400 | 404 | 405, .. })
            if transport::has_only_old_transport(&client.endpoint) =>
        {
            Error::new(
                "This address has only MCP's old HTTP+SSE transport, and toolcell speaks Streamable HTTP. Many \
                 servers have that at `/mcp` beside `/sse`. Otherwise upgrade the server, or put an adapter to \
                 Streamable HTTP in front of it.",
            )
        }
        failure => failure.for_operator(),
    })
}

/// A list that cannot be read to its end is an error, since pinning a part would look like tools that were removed.
fn list_tools(client: &mut Client) -> Result<Vec<Box<RawValue>>> {
    let mut tools = Vec::<Box<RawValue>>::new();
    let (mut cursor, mut cursors, mut bytes) = (None::<String>, HashSet::new(), 0);
    let too_long = |bound: String| {
        Error::new(format!(
            "The MCP server's list of tools has more than {bound}. Have it offer fewer tools."
        ))
    };
    for _ in 0..MAX_PAGES {
        let message = cursor.iter().fold(Message::new("tools/list"), |it, cursor| it.with("cursor", cursor));
        // An empty cursor is valid. Some servers mean the end by it, and refuse it or start again when they are sent it.
        let (answer, may_have_ended) = (client.request(message), cursor.as_deref() == Some(""));
        if may_have_ended && answer.as_ref().is_err_and(|failure| failure.code() == Some(INVALID_PARAMS)) {
            return Ok(tools);
        }
        let result = answer.map_err(|failure| match failure.code() {
            Some(METHOD_NOT_FOUND) => Error::new(
                "The MCP server has no tools. toolcell does not offer a server's resources or prompts.",
            ),
            _ => failure.for_operator(),
        })?;
        let [page, next] = json::fields(Some(&result), ["tools", "nextCursor"]);
        let (page, others) = json::items(page, MAX_TOOLS)
            .ok_or_else(|| Failure::broken("answered `tools/list` with no list").for_operator())?;
        let is_known = |first: &&RawValue| tools.iter().any(|tool| tool.get() == first.get());
        if may_have_ended && page.first().map_or(tools.is_empty(), is_known) {
            return Ok(tools);
        }
        tools.extend(page.into_iter().map(RawValue::to_owned));
        bytes += result.get().len();
        if tools.len() + others > MAX_TOOLS {
            return Err(too_long(format!("{MAX_TOOLS} tools")));
        }
        if bytes > MAX_LIST_BYTES {
            return Err(too_long(format!("{} MiB", MAX_LIST_BYTES >> 20)));
        }
        let Some(next) = next else { return Ok(tools) };
        cursor = json::text(Some(next)).filter(|next| cursors.insert(next.clone()));
        if cursor.is_none() {
            return Err(Error::new(
                "The MCP server's list of tools has no end: its `nextCursor` repeats, or is not a string. Report \
                 this to the server's author.",
            ));
        }
    }
    Err(too_long(format!("{MAX_PAGES} pages")))
}

/// The same in both generations, so that the grant still fits when the server moves to the other.
fn needs(endpoint: &Endpoint) -> Vec<Need> {
    let reason = "Lists and calls the server's tools. GET resumes a reply, and DELETE ends a session";
    let patterns: BTreeSet<_> = endpoint.paths().map(path_pattern).collect();
    vec![
        Need::http(endpoint.origin(), reason).methods(["POST", "GET", "DELETE"]).paths(patterns),
        Need::secret(endpoint.origin(), "A token, if the server takes one")
            .in_header("authorization", "Bearer ")
            .optional(),
    ]
}

/// The narrowest pattern that matches a path.
fn path_pattern(path: &str) -> String {
    // A star cannot be escaped, and would match across segments.
    let pattern = path.replace('*', "{star}");
    if pattern.len() <= MAX_PATTERN_BYTES {
        return pattern;
    }
    let start = &pattern[..pattern.floor_char_boundary(MAX_PATTERN_BYTES - 1)];
    format!("{}*", start.split(['{', '%']).next().unwrap_or_default())
}

/// A name such as `github` for "GitHub MCP Server". It is empty if no word is left.
fn slug(name: &str) -> String {
    let name = name[..name.floor_char_boundary(256)].to_ascii_lowercase();
    let words = name.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !matches!(*word, "" | "mcp" | "server" | "servers")).collect();
    let slug = words.join("_");
    let slug = slug.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    slug[..slug.len().min(MAX_SLUG_BYTES)].trim_end_matches('_').to_owned()
}
