//! Messages from standard input. The library's reader has no limit on values, and answers no line that it cannot parse.

use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, RequestId};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::mpsc;
use toolcell_wire::prepare_mcp;

use super::MAX_VALUES;
use crate::body::MAX_BYTES;

pub(super) enum Received {
    Message(Box<ClientJsonRpcMessage>),
    Unreadable(Option<RequestId>, ErrorData),
}

/// Parsing this skips every other field, however deep or odd.
#[derive(serde::Deserialize)]
struct Envelope {
    id: Option<RequestId>,
}

pub(super) async fn read_messages(to: mpsc::Sender<Received>) {
    let (mut input, mut is_in_long_line) = (BufReader::new(tokio::io::stdin()), false);
    loop {
        let mut line = Vec::new();
        let Ok(1..) = (&mut input).take(MAX_BYTES as u64).read_until(b'\n', &mut line).await else { return };
        let is_cut = line.len() == MAX_BYTES && !line.ends_with(b"\n");
        let received = match std::mem::replace(&mut is_in_long_line, is_cut) {
            true => None,
            false if is_cut => Some(Received::Unreadable(None, unreadable("it is over 32 MiB"))),
            false => read(line.trim_ascii()),
        };
        if let Some(received) = received
            && to.send(received).await.is_err()
        {
            return;
        }
    }
}

/// None for what gets no answer: a blank line, or a notification that is not understood.
fn read(line: &[u8]) -> Option<Received> {
    let error = match prepare_mcp(line, MAX_VALUES).and_then(|text| Ok(serde_json::from_slice(&text)?)) {
        Ok(message) => return Some(Received::Message(message)),
        Err(_) if line.is_empty() => return None,
        Err(error) => unreadable(error),
    };
    match serde_json::from_slice(line) {
        Ok(Envelope { id: None }) => None,
        envelope => Some(Received::Unreadable(envelope.ok().and_then(|envelope| envelope.id), error)),
    }
}

fn unreadable(cause: impl std::fmt::Display) -> ErrorData {
    ErrorData::parse_error(format!("The line is not one JSON-RPC message that can be read: {cause}."), None)
}
