//! Connections to the operator's model upstreams. Their addresses are the operator's, so none is checked.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Under the five seconds after which some servers close an idle connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
const TCP_KEEP_ALIVE: Duration = Duration::from_secs(30);

/// It follows no redirect, since a key would go with it.
pub type UpstreamClient = Client<HttpsConnector<HttpConnector>, Full<Bytes>>;

pub(crate) fn new(tls: rustls::ClientConfig) -> UpstreamClient {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(TCP_KEEP_ALIVE));
    let mut builder = Client::builder(TokioExecutor::new());
    builder.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE_TIMEOUT).build((tcp, tls).into())
}
