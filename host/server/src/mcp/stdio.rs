//! MCP over this process's standard input and output.

use std::io;
use std::sync::Arc;

use futures::FutureExt;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{Empty, Stdout};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use toolcell_engine::Requester;
use toolcell_runtime::Runtime;

use super::handler::Handler;
use super::lines::{Received, read_messages};
use super::tools::CallerTools;

const MAX_UNSENT: usize = 256;

/// Serves MCP on standard input and output, until the input ends. Every call is made by `requester`.
pub async fn serve_mcp_on_stdio(runtime: Runtime, requester: Requester) -> io::Result<()> {
    let (tools, (sender, input)) =
        (CallerTools::new(runtime, requester.caller.clone(), false), mpsc::channel(1));
    let _reading = AbortOnDropHandle::new(tokio::spawn(read_messages(Arc::clone(&tools), requester, sender)));
    let output = AsyncRwTransport::new(tokio::io::empty(), tokio::io::stdout());
    let transport = StdioTransport { input, output, unsent: Arc::default() };
    match rmcp::serve_server(Handler::new(tools, CancellationToken::new()), transport).await {
        Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(io::Error::other(format!(
            "the MCP client did not start a session: {:.300}",
            error.to_string()
        ))),
    }
}

/// Stops reading while too many replies are unsent, so that a client that reads none cannot fill the memory.
struct StdioTransport {
    input: mpsc::Receiver<Received>,
    output: AsyncRwTransport<RoleServer, Empty, Stdout>,
    unsent: Arc<watch::Sender<usize>>,
}

impl Transport<RoleServer> for StdioTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let unsent = Arc::clone(&self.unsent);
        unsent.send_modify(|count| *count += 1);
        self.output.send(message).inspect(move |_| unsent.send_modify(|count| *count -= 1))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            self.unsent.subscribe().wait_for(|count| *count < MAX_UNSENT).await.map(drop).ok()?;
            match self.input.recv().await? {
                Ok(message) => return Some(*message),
                // The error is sent from a task, since `rmcp` drops this future whenever it has something to send.
                Err(error) => _ = tokio::spawn(self.send(*error)),
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_client_that_reads_no_reply_is_read_no_further() {
        let (lines, input) = mpsc::channel(1);
        let output = AsyncRwTransport::new(tokio::io::empty(), tokio::io::stdout());
        let mut transport = StdioTransport { input, output, unsent: Arc::default() };
        for replies in 1..=MAX_UNSENT {
            let ping = serde_json::from_str(r#"{"jsonrpc": "2.0", "id": 1, "method": "ping"}"#).unwrap();
            assert!(lines.try_send(Ok(ping)).is_ok());
            // The future is never polled, so the reply stays unsent.
            drop(transport.send(ServerJsonRpcMessage::error(rmcp::ErrorData::parse_error("", None), None)));
            assert_eq!(transport.receive().now_or_never().is_some(), replies < MAX_UNSENT);
        }
    }
}
