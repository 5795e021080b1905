//! The bare floor behind axum, for a process of its own.

use std::sync::Arc;

use axum::serve::ListenerExt;

use super::Floor;
use crate::{Result, guest};

/// With this argument and an address, this program serves the floor.
pub(crate) const SERVE_COMMAND: &str = "serve-floor";

/// With no protocol: the body is the tool's input, and the reply its text.
pub(crate) fn serve(address: &str) -> Result<()> {
    let floor = Arc::new(Floor::new(&std::fs::read(guest("echo"))?)?);
    let echo = move |input: String| async move { floor.echo(&input).map_err(|error| error.to_string()) };
    tokio::runtime::Runtime::new()?.block_on(async {
        let listener =
            tokio::net::TcpListener::bind(address).await?.tap_io(|stream| _ = stream.set_nodelay(true));
        Ok(axum::serve(listener, axum::Router::new().route("/", axum::routing::post(echo))).await?)
    })
}
