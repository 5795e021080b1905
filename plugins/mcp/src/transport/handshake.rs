//! The first request of each generation.

use std::time::Duration;

use serde_json::json;
use serde_json::value::RawValue;
use toolcell_bridging::shorten;

use super::client::{Client, Message, STATELESS_VERSION, Session, client_info};
use crate::failure::{Failure, Refusal, UNSUPPORTED_VERSION};
use crate::json;

/// The first is offered. The last has no Streamable HTTP of its own, yet some servers name it there.
const SESSION_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
const MAX_SESSION_ID_BYTES: usize = 8192;
const MAX_LISTED_VERSIONS: usize = 100;
/// An older server may never answer a method that it does not know.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// What a server says of itself. Each part may be empty.
pub(crate) struct Server {
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) description: String,
}

impl Server {
    fn read(result: &RawValue) -> Self {
        let [info, meta, instructions] = json::fields(Some(result), ["serverInfo", "_meta", "instructions"]);
        let [info_in_meta] = json::fields(meta, ["io.modelcontextprotocol/serverInfo"]);
        let [name, version, description] =
            json::fields(info_in_meta.or(info), ["name", "version", "description"]).map(json::text);
        let paragraphs: Vec<_> = description.into_iter().chain(json::text(instructions)).collect();
        let description = paragraphs.join("\n\n");
        Self { name: name.unwrap_or_default(), version: version.unwrap_or_default(), description }
    }
}

/// Asks whether the server speaks the stateless generation, and leaves the client in it.
/// None means that the server answered and does not. An outage is an error, since it shows nothing.
pub(crate) fn probe_stateless(client: &mut Client) -> Result<Option<Server>, Failure> {
    client.session = Session::stateless();
    let mut probe = Message::new("server/discover");
    probe.timeout = Some(PROBE_TIMEOUT);
    let mut answer = client.request(probe.clone());
    // During an upgrade, one of a server's replicas may refuse a version that the others have.
    if answer.as_ref().is_err_and(|failure| failure.code() == Some(UNSUPPORTED_VERSION)) {
        answer = client.request(probe);
    }
    match answer {
        Ok(result) => {
            let [versions] = json::fields(Some(&result), ["supportedVersions"]);
            let (versions, _) = json::items(versions, MAX_LISTED_VERSIONS).unwrap_or_default();
            let mut versions = versions.into_iter().filter_map(|version| json::text(Some(version)));
            Ok(versions.any(|version| version == STATELESS_VERSION).then(|| Server::read(&result)))
        }
        Err(failure @ Failure::Refused(Refusal { status: 408 | 429 | 500.., .. })) => Err(failure),
        Err(Failure::Refused(_)) => Ok(None),
        Err(failure) => Err(failure),
    }
}

/// Opens a session, and leaves the client in it.
pub(crate) fn open_session(client: &mut Client) -> Result<Server, Failure> {
    client.session = Session { version: String::new(), id: None };
    initialize(client).inspect_err(|_| client.end_session())
}

fn initialize(client: &mut Client) -> Result<Server, Failure> {
    let message = Message::new("initialize")
        .with("protocolVersion", SESSION_VERSIONS[0])
        .with("capabilities", &json!({}))
        .with("clientInfo", &client_info());
    let result = client.request(message)?;
    if client.session.id.take_if(|id| id.len() > MAX_SESSION_ID_BYTES).is_some() {
        return Err(Failure::broken(format!("gave a session id of more than {MAX_SESSION_ID_BYTES} bytes")));
    }
    let [version] = json::fields(Some(&result), ["protocolVersion"]).map(json::text);
    let version = version.unwrap_or_default();
    if !SESSION_VERSIONS.contains(&version.as_str()) {
        let version = shorten(&version, 40);
        return Err(Failure::broken(format!(
            "chose the version {version:?}, which this toolcell does not speak"
        )));
    }
    client.session.version = version;
    client.tell(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
    Ok(Server::read(&result))
}
