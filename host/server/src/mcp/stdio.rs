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
use toolcell_policy::Caller;
use toolcell_runtime::Live;

use super::carried::Awaited;
use super::door::{Door, View};
use super::lines::{Received, read_messages};

const MAX_UNSENT: usize = 256;

/// Serves the tools of `caller` as an MCP server on standard input and output, until the input ends.
pub async fn serve_mcp_on_stdio(runtime: Live, caller: Caller) -> io::Result<()> {
    let (sender, input) = mpsc::channel(1);
    let _reading = AbortOnDropHandle::new(tokio::spawn(read_messages(sender)));
    let output = AsyncRwTransport::new(tokio::io::empty(), tokio::io::stdout());
    let view = View::new(runtime, caller, CancellationToken::new());
    let door = Door::new(&view);
    let transport = Paced { view, input, output, unsent: Arc::default() };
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
    view: Arc<View>,
    input: mpsc::Receiver<Received>,
    output: AsyncRwTransport<RoleServer, Empty, Stdout>,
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
        self.output.send(message).inspect(move |_| unsent.send_modify(|count| *count -= 1))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            self.unsent.subscribe().wait_for(|count| *count < MAX_UNSENT).await.map(drop).ok()?;
            match self.input.recv().await? {
                Received::Message(mut message) => {
                    Awaited::attach(&mut message, &self.view);
                    return Some(*message);
                }
                // On a task, since the library drops this future whenever it has something to send.
                Received::Unreadable(id, error) => {
                    _ = tokio::spawn(self.send(ServerJsonRpcMessage::error(error, id)))
                }
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.output.close().await
    }
}
