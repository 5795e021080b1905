//! MCP over this process's standard input and output.

use std::io;
use std::sync::Arc;

use futures::FutureExt;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::service::ServerInitializeError;
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{Stdin, Stdout};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use toolcell_policy::Caller;
use toolcell_runtime::Live;

use super::MAX_MESSAGE_BYTES;
use super::door::{Door, View};

const MAX_UNSENT: usize = 256;

/// Serves the tools of `caller` as an MCP server on standard input and output, until the input ends.
pub async fn serve_mcp_on_stdio(runtime: Live, caller: Caller) -> io::Result<()> {
    let lines = AsyncRwTransport::new(tokio::io::stdin(), tokio::io::stdout());
    let transport = Paced { lines: lines.with_max_line_length(MAX_MESSAGE_BYTES), unsent: Arc::default() };
    let door = Door::new(&View::new(runtime, caller, CancellationToken::new()));
    match rmcp::serve_server(door, transport).await {
        Ok(service) => service.waiting().await.map(drop).map_err(io::Error::other),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(io::Error::other(format!(
            "the MCP client did not start a session: {:.300}",
            error.to_string()
        ))),
    }
}

/// Reads no further while replies pile up, as they would without end for a client that reads none.
struct Paced {
    lines: AsyncRwTransport<RoleServer, Stdin, Stdout>,
    unsent: Arc<watch::Sender<usize>>,
}

impl Transport<RoleServer> for Paced {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let unsent = Arc::clone(&self.unsent);
        unsent.send_modify(|count| *count += 1);
        self.lines.send(message).inspect(move |_| unsent.send_modify(|count| *count -= 1))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        self.unsent.subscribe().wait_for(|count| *count < MAX_UNSENT).await.map(drop).ok()?;
        self.lines.receive().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.lines.close().await
    }
}
