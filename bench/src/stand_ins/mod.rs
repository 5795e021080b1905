//! Servers on loopback that stand in for what a host talks to.

mod api;
mod collector;
mod upstream;

use std::net::{Ipv4Addr, SocketAddr};

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::serve::ListenerExt;
use tokio::net::TcpSocket;
use tokio::runtime::{Builder, Runtime};

pub(crate) use self::api::{Api, DELAY};
pub(crate) use self::collector::Collector;
pub(crate) use self::upstream::{
    BYTES_PER_TOKEN, CALLS, CHAT_MODEL, FIRST_TOKEN, LAST_TOKEN, MESSAGES_MODEL, Upstream, reply_text,
};
use crate::Result;

/// A connection that finds the backlog full is tried again only after a second, which would count against the host.
const BACKLOG: u32 = 4096;

/// Serves `router` on one thread, until the runtime is dropped.
pub(crate) fn serve(router: Router) -> Result<(SocketAddr, Runtime)> {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let listener = runtime.block_on(async {
        let socket = TcpSocket::new_v4()?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        socket.listen(BACKLOG)
    })?;
    let address = listener.local_addr()?;
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    runtime.spawn(axum::serve(listener, router.layer(DefaultBodyLimit::disable())).into_future());
    Ok((address, runtime))
}
