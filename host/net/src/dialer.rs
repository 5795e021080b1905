//! Opens a connection, directly or through the proxy, to an address that is allowed.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use http::Uri;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use toolcell_policy::{Config, Reach};
use tower_service::Service;

use crate::proxy::{Proxy, ProxyError, address_in};
use crate::resolver::{ResolveError, Resolver};
use crate::trust::{CaFileError, Trust};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const TCP_KEEP_ALIVE: Duration = Duration::from_secs(30);
/// How many of a name's addresses the proxy is asked for, one after another.
const MAX_TUNNELS: usize = 3;

type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
type BoxError = Box<dyn Error + Send + Sync>;

/// Connects an HTTP client, with TLS where its URL says so.
pub type Connector = HttpsConnector<Transport>;

/// How all of the host's HTTP leaves: whose certificates it accepts, and through which proxy.
pub struct Dialer {
    /// The trusted certificates.
    pub trust: Trust,
    /// The proxy, if there is one.
    pub proxy: Arc<Proxy>,
}

impl Dialer {
    /// Follows the config's `ca_file` and `proxy`.
    pub fn new(config: &Config) -> Result<Self, CaFileError> {
        Ok(Self { trust: Trust::new(config.ca_file.as_deref())?, proxy: Arc::new(Proxy::new(&config.proxy)) })
    }

    /// A connector that reaches only the addresses that `resolver` allows.
    pub async fn connector(&self, resolver: Resolver) -> Result<Connector, rustls::Error> {
        let tls = Arc::new(self.trust.https().await?.clone());
        let transport = Transport {
            direct: tuned(HttpConnector::new_with_resolver(resolver.clone())),
            to_proxy: (tuned(HttpConnector::new()), Arc::clone(&tls)).into(),
            proxy: Arc::clone(&self.proxy),
            resolver,
        };
        Ok((transport, tls).into())
    }
}

fn tuned<R>(mut tcp: HttpConnector<R>) -> HttpConnector<R> {
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp.set_keepalive(Some(TCP_KEEP_ALIVE));
    tcp
}

/// Makes the stream that TLS to the origin runs over: a socket, or a tunnel through the proxy.
#[derive(Clone)]
pub struct Transport {
    direct: HttpConnector<Resolver>,
    /// The operator chose the proxy, so the rule on addresses does not apply to it.
    to_proxy: HttpsConnector<HttpConnector>,
    proxy: Arc<Proxy>,
    resolver: Resolver,
}

impl Transport {
    async fn connect(mut self, uri: Uri) -> Result<Stream, BoxError> {
        if address_in(&uri).is_some_and(|address| !self.resolver.reach.allows(address)) {
            return Err(ResolveError::Prohibited.into());
        }
        let Some(proxy) = self.proxy.intercept(&uri)? else {
            return Ok(MaybeHttpsStream::Http(self.direct.call(uri).await?));
        };
        let mut outcome = Err(ResolveError::NotFound.into());
        for destination in destinations(&self.resolver, self.proxy.resolves_names, uri).await? {
            outcome = self.tunnel(&proxy, destination).await.map_err(BoxError::from);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    async fn tunnel(&self, proxy: &Intercept, destination: Uri) -> Result<Stream, ProxyError> {
        let tunnel = Tunnel::new(proxy.uri().clone(), self.to_proxy.clone());
        let mut tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
        let opened = tokio::time::timeout(CONNECT_TIMEOUT, tunnel.call(destination)).await;
        opened.map_err(|_| ProxyError("the proxy did not open a tunnel in time".into()))?.map_err(|error| {
            let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
            ProxyError(format!("the proxy did not open a tunnel: {}; to go round it, list the host in NO_PROXY or set `proxy = false`", causes.last().unwrap_or(&error)))
        })
    }
}

/// What to ask the proxy for. Given a name, it would look that up again, and could get an address that was never checked.
async fn destinations(resolver: &Resolver, proxy_resolves: bool, uri: Uri) -> Result<Vec<Uri>, BoxError> {
    if resolver.reach == Reach::Any || address_in(&uri).is_some() {
        return Ok(vec![uri]);
    }
    let may_name = proxy_resolves && resolver.reach == Reach::Public;
    let mut addresses = match resolver.clone().resolve(uri.host().unwrap_or_default().parse()?).await {
        Err(ResolveError::Prohibited) => return Err(ResolveError::Prohibited.into()),
        _ if may_name => return Ok(vec![uri]),
        Ok(addresses) => addresses,
        Err(ResolveError::NotFound) => {
            let advice = "this machine finds no address for the name, so it cannot tell that it is public; \
                          if only the proxy can, and refuses private addresses itself, set `proxy.resolves_names`";
            return Err(ProxyError(advice.into()).into());
        }
    };
    // Many proxies have no route for IPv6.
    addresses.sort_by_key(SocketAddr::is_ipv6);
    let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
    let pinned = |address: &SocketAddr| Ok(SocketAddr::new(address.ip(), port).to_string().parse()?);
    addresses.iter().take(MAX_TUNNELS).map(pinned).collect()
}

impl Service<Uri> for Transport {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().connect(uri))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resolver::tests::fake;

    async fn asked_for(reach: Reach, proxy_resolves: bool, answer: &[&str]) -> String {
        let uri = Uri::from_static("https://example.test/a");
        match destinations(&fake(reach, &[answer]), proxy_resolves, uri).await {
            Ok(found) => Vec::from_iter(found.iter().map(|it| it.authority().unwrap().as_str())).join(" "),
            Err(error) => error.to_string(),
        }
    }

    #[tokio::test]
    async fn the_proxy_is_asked_for_the_addresses_that_were_checked() {
        let both = ["2606:2800::1", "93.184.215.14"];
        assert_eq!(asked_for(Reach::Public, false, &both).await, "93.184.215.14:443 [2606:2800::1]:443");
        assert!(asked_for(Reach::Public, false, &[]).await.contains("proxy.resolves_names"));
        assert_eq!(asked_for(Reach::Loopback, true, &["127.0.0.1"]).await, "127.0.0.1:443");
    }

    #[tokio::test]
    async fn a_name_goes_to_the_proxy_only_if_any_address_will_do_or_the_operator_trusts_it() {
        assert_eq!(asked_for(Reach::Any, false, &[]).await, "example.test");
        assert_eq!(asked_for(Reach::Public, true, &[]).await, "example.test");
        assert_eq!(asked_for(Reach::Public, true, &["93.184.215.14"]).await, "example.test");
    }

    #[tokio::test]
    async fn a_private_address_is_refused_whoever_resolves_names() {
        for proxy_resolves in [false, true] {
            let refusal = asked_for(Reach::Public, proxy_resolves, &["93.184.215.14", "10.0.0.1"]).await;
            assert_eq!(refusal, ResolveError::Prohibited.to_string());
        }
    }
}
