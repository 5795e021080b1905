//! A stand-in for an OpenTelemetry collector, which counts the spans of tool calls.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Router;
use axum::body::Bytes;
use axum::routing::post;

use super::serve;
use crate::Result;

/// Searching an export for this name takes less from the host's cores than decoding would.
const SPAN_NAME: &str = "execute_tool echo";

pub(crate) struct Collector {
    address: SocketAddr,
    echo_spans: Arc<AtomicUsize>,
    _runtime: tokio::runtime::Runtime,
}

impl Collector {
    pub(crate) fn start() -> Result<Self> {
        let echo_spans = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&echo_spans);
        let count = move |export: Bytes| async move {
            counter.fetch_add(memchr::memmem::find_iter(&export, SPAN_NAME).count(), Relaxed);
        };
        let (address, runtime) = serve(Router::new().route("/v1/traces", post(count)))?;
        Ok(Self { address, echo_spans, _runtime: runtime })
    }

    pub(crate) fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    /// How many spans of calls to `echo` have arrived.
    pub(crate) fn echo_spans(&self) -> usize {
        self.echo_spans.load(Relaxed)
    }
}
