//! A plugin's pooled connections.

use std::collections::{HashMap, HashSet, VecDeque};
use std::error::Error as StdError;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::future::BoxFuture;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use toolcell_net::{Dialer, Resolver};
use toolcell_policy::{Reach, Secret, Target};
use tower_service::Service;
use wasmtime_wasi_http::{Error, WasiBody};

use super::connection::Connection;
use super::mask::Mask;

/// The time allowed for the DNS lookup, the connection and the TLS handshake together.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE_PER_ORIGIN: usize = 8;
/// The pools are dropped past this, since a wildcard grant lets a guest leave idle connections to any origin.
const MAX_POOLED_ORIGINS: usize = 16;
const MAX_LOOKUPS: usize = 8;
/// This many of the latest tokens or secrets are masked. An earlier one may not have expired yet.
const MASKED_TOKENS: usize = 4;
const MAX_BUFFER_BYTES: usize = 64 << 10;

pub(super) type GuestClient = hyper_util::client::legacy::Client<Connector, WasiBody>;
/// By whose they are: the latest secrets, newest first, each with its mask.
type Recent<T> = Mutex<HashMap<String, VecDeque<(T, Mask)>>>;
type Https = toolcell_net::Connector;

/// What one plugin's requests share.
pub(crate) struct Network {
    pools: Mutex<Pools>,
    lookups: Arc<Semaphore>,
    /// For the secrets in the config.
    mask: Mask,
    /// The OAuth tokens that were sent last, by client, each with its mask.
    tokens: Recent<Arc<str>>,
}

#[derive(Default)]
struct Pools {
    // A pool finds a connection by its origin alone, so each `Reach` needs a pool of its own.
    clients: HashMap<Reach, GuestClient>,
    origins: HashSet<String>,
}

/// Each plugin's latest sets of secrets. One that was rotated out may still be valid, and an origin may echo it.
#[derive(Default)]
pub(crate) struct RecentSecrets(Recent<Vec<String>>);

impl RecentSecrets {
    fn mask_with(&self, plugin: &str, secrets: &[Secret]) -> Mask {
        let (mut all, parts) =
            (self.0.lock(), Vec::from_iter(secrets.iter().flat_map(Secret::sensitive_parts)));
        if !parts.is_empty() {
            let recent = all.entry(plugin.to_owned()).or_default();
            recent.retain(|(known, _)| *known != parts);
            recent.truncate(MASKED_TOKENS - 1);
            recent.push_front((
                parts.iter().map(|&part| part.to_owned()).collect(),
                Mask::new(parts.into_iter()),
            ));
        }
        all.get(plugin).into_iter().flatten().fold(Mask::default(), |all, (_, mask)| all.and(mask))
    }
}

impl Network {
    pub(crate) fn new(plugin: &str, secrets: &[Secret], recent: &RecentSecrets) -> Self {
        Self {
            pools: Mutex::default(),
            lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)),
            mask: recent.mask_with(plugin, secrets),
            tokens: Mutex::default(),
        }
    }

    /// Has every response masked for `token` from now on.
    pub(super) fn note_token(&self, client: &str, token: &Arc<str>) {
        let mut tokens = self.tokens.lock();
        let recent = tokens.entry(client.to_owned()).or_default();
        if !recent.iter().any(|(known, _)| known == token) {
            recent.truncate(MASKED_TOKENS - 1);
            recent
                .push_front((Arc::clone(token), Mask::new([&*format!("Bearer {token}"), token].into_iter())));
        }
    }

    /// Masks all that the plugin's calls have in common.
    pub(super) fn mask(&self) -> Mask {
        self.tokens.lock().values().flatten().fold(self.mask.clone(), |all, (_, mask)| all.and(mask))
    }

    pub(super) async fn client(
        &self,
        dialer: &Dialer,
        target: &Target,
        reach: Reach,
    ) -> Result<GuestClient, Error> {
        let pooled = |pools: &Pools| {
            pools.clients.get(&reach).filter(|_| pools.origins.contains(&target.origin())).cloned()
        };
        if let Some(client) = pooled(&self.pools.lock()) {
            return Ok(client);
        }
        let connector = dialer.connector(Resolver::system(reach, Arc::clone(&self.lookups))).await;
        let connector = connector.map_err(|_| Error::ConfigurationError)?;
        let mut pools = self.pools.lock();
        if pools.origins.insert(target.origin()) && pools.origins.len() > MAX_POOLED_ORIGINS {
            *pools = Pools { clients: HashMap::new(), origins: [target.origin()].into() };
        }
        let client = pools.clients.entry(reach).or_insert_with(|| {
            hyper_util::client::legacy::Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(IDLE_TIMEOUT)
                .pool_max_idle_per_host(MAX_IDLE_PER_ORIGIN)
                .http1_max_buf_size(MAX_BUFFER_BYTES)
                .build(Connector(connector))
        });
        Ok(client.clone())
    }
}

/// Puts a time limit on connecting, because the pool may go on connecting after the request has ended.
#[derive(Clone)]
pub(super) struct Connector(Https);

impl Service<http::Uri> for Connector {
    type Response = Connection<<Https as Service<http::Uri>>::Response>;
    type Error = Box<dyn StdError + Send + Sync>;
    type Future = BoxFuture<'static, Result<Self::Response, Self::Error>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Self::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, uri: http::Uri) -> Self::Future {
        let connecting = tokio::time::timeout(CONNECT_TIMEOUT, self.0.call(uri));
        Box::pin(async { connecting.await.map_err(io::Error::from)?.map(Connection::new) })
    }
}
