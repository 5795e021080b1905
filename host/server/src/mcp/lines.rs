//! Reads messages from standard input. `rmcp`'s own reader has no limit on values, and answers no line that it cannot parse.

use std::sync::Arc;

use rmcp::ErrorData;
use rmcp::model::{ClientJsonRpcMessage, RequestId, ServerJsonRpcMessage};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::mpsc;
use toolcell_engine::Requester;
use toolcell_wire::prepare_mcp;

use super::MAX_VALUES;
use super::attachment::Attachment;
use super::tools::CallerTools;
use crate::http::body::MAX_BYTES;

/// A message, or the error to reply with.
pub(super) type Received = Result<Box<ClientJsonRpcMessage>, Box<ServerJsonRpcMessage>>;

/// Finds the id of a message that cannot be read whole, since serde skips other fields however deep they are.
#[derive(serde::Deserialize)]
struct Envelope {
    id: Option<RequestId>,
}

pub(super) async fn read_messages(tools: Arc<CallerTools>, requester: Requester, to: mpsc::Sender<Received>) {
    let (mut input, mut is_in_long_line) = (BufReader::new(tokio::io::stdin()), false);
    loop {
        let mut line = Vec::new();
        let Ok(1..) = (&mut input).take(MAX_BYTES as u64).read_until(b'\n', &mut line).await else { return };
        let is_cut = line.len() == MAX_BYTES && !line.ends_with(b"\n");
        let received = match std::mem::replace(&mut is_in_long_line, is_cut) {
            true => None,
            false if is_cut => Some(unreadable(None, "it is over 32 MiB")),
            false => read(&tools, &requester, line.trim_ascii()),
        };
        if let Some(received) = received
            && to.send(received).await.is_err()
        {
            return;
        }
    }
}

/// Gives None for a line that gets no answer: a blank one, or a notification that is not understood.
fn read(tools: &Arc<CallerTools>, requester: &Requester, line: &[u8]) -> Option<Received> {
    let parsed = prepare_mcp(line, MAX_VALUES).and_then(|text| {
        let mut message: ClientJsonRpcMessage = serde_json::from_slice(&text)?;
        if matches!(&message, ClientJsonRpcMessage::Request(it) if it.request.method() == "tools/call") {
            let (requester, text) = (tools.up_to_date(requester), text.into_owned().into());
            message.insert_extension(Attachment::new(Arc::clone(tools), requester, text, None));
        }
        Ok(message)
    });
    let error = match parsed {
        Ok(message) => return Some(Ok(Box::new(message))),
        Err(_) if line.is_empty() => return None,
        Err(error) => error,
    };
    match serde_json::from_slice(line) {
        Ok(Envelope { id: None }) => None,
        envelope => Some(unreadable(envelope.ok().and_then(|envelope| envelope.id), error)),
    }
}

fn unreadable(id: Option<RequestId>, cause: impl std::fmt::Display) -> Received {
    let advice = format!("The line is not one JSON-RPC message that can be read: {cause}.");
    Err(ServerJsonRpcMessage::error(ErrorData::parse_error(advice, None), id).into())
}
