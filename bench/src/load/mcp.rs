//! MCP's `tools/call`, stateless and in a session.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::job::Requests;
use super::{Client, post};
use crate::Result;

const ACCEPT: &str = "accept: application/json, text/event-stream\r\n";
const STATELESS_VERSION: &str = "2026-07-28";
const SESSION_VERSION: &str = "2025-11-25";
/// Every id from this one on has as many digits, so a request keeps its length.
const FIRST_ID: u64 = 1_000_000_000;

/// A request in the stateless protocol.
pub(crate) fn mcp_call(tool: &str, arguments: Value) -> String {
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": STATELESS_VERSION,
        "io.modelcontextprotocol/clientCapabilities": {},
        "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"},
    });
    let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
    let headers = format!(
        "{ACCEPT}mcp-protocol-version: {STATELESS_VERSION}\r\nmcp-method: tools/call\r\nmcp-name: {tool}\r\n"
    );
    post("/mcp", &headers, json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}))
}

/// One call, repeated in a session. Each request has a new id, as the protocol requires.
pub(crate) struct Session {
    request: String,
    id: u64,
    id_offset: usize,
}

impl Session {
    pub(crate) async fn open(address: SocketAddr, tool: &str, arguments: &Value) -> Result<Self> {
        let mut client = Client::connect(address).await?;
        let client_info = json!({"name": "bench", "version": "1"});
        let params =
            json!({"protocolVersion": SESSION_VERSION, "capabilities": {}, "clientInfo": client_info});
        let initialize = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
        client.ask(&post("/mcp", ACCEPT, initialize), SESSION_VERSION).await?;
        let session = client.mcp_session.take().ok_or("`initialize` opened no session")?;
        let headers =
            format!("{ACCEPT}mcp-protocol-version: {SESSION_VERSION}\r\nmcp-session-id: {session}\r\n");
        let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        client.ask(&post("/mcp", &headers, initialized), "").await?;

        let params = json!({"name": tool, "arguments": arguments});
        let call = json!({"jsonrpc": "2.0", "method": "tools/call", "params": params, "id": FIRST_ID});
        let request = post("/mcp", &headers, call);
        let id_offset = request.rfind(&FIRST_ID.to_string()).ok_or("the request has no id")?;
        Ok(Self { request, id: FIRST_ID, id_offset })
    }
}

impl Requests for Session {
    fn next_request(&mut self) -> &str {
        self.id += 1;
        let digits = self.id.to_string();
        self.request.replace_range(self.id_offset..self.id_offset + digits.len(), &digits);
        &self.request
    }
}
