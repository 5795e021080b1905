//! Accepting connections, and draining them at the end.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio_io_timeout::TimeoutWriter;
use tokio_util::sync::CancellationToken;
use toolcell_policy::Config;
use toolcell_runtime::Runtime;

use crate::http::App;
use crate::http::drain_body::DrainOnDrop;
use crate::routes;
use crate::service::HostService;

const MAX_CONNECTIONS: usize = 8192;
/// The connections that may wait to be accepted. Past these, a client tries again only after a second.
const BACKLOG: u32 = 4096;
/// How long the host waits for a request's head, for the next request, or for a client to take more of a reply.
/// It outlasts the 60 seconds for which load balancers keep an idle connection.
const MAX_SILENCE: Duration = Duration::from_secs(65);
const MAX_HEAD_BYTES: usize = 64 << 10;
/// When the host stops, it waits this much longer than the longest request can take, so that the reply can be read.
const DRAIN_MARGIN: Duration = Duration::from_secs(30);

/// Why the host cannot listen.
#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    /// Anyone who could reach the address could run every tool.
    #[error(
        "{0} is not a loopback address, and there are no callers, so anyone could run the tools; listen on \
         127.0.0.1, or add a [callers.NAME] table with a `key` and `tools`"
    )]
    Unprotected(SocketAddr),
    /// The system refused the address.
    #[error("cannot listen on {0}: {1}; choose another address with --listen")]
    Bind(SocketAddr, std::io::Error),
}

/// Refuses to serve beyond this machine without callers.
pub fn check_address(config: &Config) -> Result<(), ListenError> {
    if config.callers.is_empty() && !config.listen.ip().is_loopback() {
        return Err(ListenError::Unprotected(config.listen));
    }
    Ok(())
}

/// A bound address that does not serve yet.
pub struct Listener {
    socket: TcpListener,
    /// The bound address, with the port that the system chose if the config said 0.
    pub address: SocketAddr,
}

impl Listener {
    /// Binds `config.listen`.
    pub async fn bind(config: &Config) -> Result<Self, ListenError> {
        check_address(config)?;
        let failed = |error| ListenError::Bind(config.listen, error);
        let socket = listen(config.listen).map_err(failed)?;
        Ok(Self { address: socket.local_addr().map_err(failed)?, socket })
    }

    /// Serves until `stop`, then stops listening and lets running requests finish.
    pub async fn serve(self, runtime: Runtime, stop: impl Future<Output = ()>) {
        let (app, stopping) = (App::new(runtime.clone()), CancellationToken::new());
        let service = Arc::new(routes::service(&app, stopping.clone()));
        let (connections, permits) = (GracefulShutdown::new(), Arc::new(Semaphore::new(MAX_CONNECTIONS)));
        // Dropping the set ends the calls that are left, so that they are recorded before the host exits.
        let (mut tasks, mut stop) = (JoinSet::new(), pin!(stop));
        loop {
            let next = async { (Arc::clone(&permits).acquire_owned().await, accept(&self.socket).await) };
            let (permit, stream) = tokio::select! {
                next = next => next,
                () = &mut stop => break,
            };
            while tasks.try_join_next().is_some() {}
            spawn_connection(&mut tasks, stream, Arc::clone(&service), connections.watcher(), permit.ok());
        }
        drop(self.socket);
        stopping.cancel();
        runtime.stop_waiting_for_approvals();
        tracing::info!("stopping: running calls will finish first");
        let drain = async {
            connections.shutdown().await;
            app.detached.close();
            app.detached.wait().await;
            app.gateway.finish_recording().await;
        };
        let max_drain = max_drain(&runtime.config());
        if tokio::time::timeout(max_drain, drain).await.is_err() {
            tracing::warn!("some requests did not finish in time, and were ended");
        }
    }
}

/// This is not generic, so that a request's whole path is compiled in this crate.
fn spawn_connection(
    tasks: &mut JoinSet<()>,
    stream: TcpStream,
    service: Arc<HostService>,
    watcher: Watcher,
    permit: Option<OwnedSemaphorePermit>,
) {
    let (mut stream, mut http) = (TimeoutWriter::new(stream), http1::Builder::new());
    stream.set_timeout(Some(MAX_SILENCE));
    http.timer(TokioTimer::new()).header_read_timeout(MAX_SILENCE).max_buf_size(MAX_HEAD_BYTES);
    tasks.spawn(async move {
        let answer = service_fn(|request: hyper::Request<_>| {
            service.answer(request.map(|body| DrainOnDrop(Some(body))))
        });
        // When the client goes, this drops the request's future, which ends its calls.
        _ = watcher.watch(http.serve_connection(TokioIo::new(Box::pin(stream)), answer)).await;
        drop(permit);
    });
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    // So that a restarted host need not wait for the connections of the last one to time out.
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn max_drain(config: &Config) -> Duration {
    let longest_call = config
        .plugins
        .iter()
        .map(|plugin| plugin.limits.max_wait() + plugin.limits.timeout)
        .max()
        .unwrap_or_default();
    let last_round = config.upstreams.iter().map(|upstream| upstream.timeout).max();
    let longest_loop = last_round.map(|round| config.gateway.timeout + round).unwrap_or_default();
    longest_call + longest_loop + DRAIN_MARGIN
}

async fn accept(socket: &TcpListener) -> TcpStream {
    loop {
        match socket.accept().await {
            Ok((stream, _)) => {
                // Nagle's algorithm and delayed acknowledgements together add 40 ms to a reply.
                _ = stream.set_nodelay(true);
                return stream;
            }
            // Usually the process is out of file descriptors, and gets some back as connections close.
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}
