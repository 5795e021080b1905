//! A runtime that serves each plugin as soon as it has loaded, so that a slow one holds up no other.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use toolcell_policy::Config;
use toolcell_sandbox::Compiler;

use crate::catalog::Catalog;
use crate::runtime::{Host, Runtime, StartError};

/// For how long after the start a request waits for plugins that are still loading.
const PATIENCE: Duration = Duration::from_secs(20);

/// The latest [`Runtime`], while plugins load in the background.
#[derive(Clone)]
pub struct Live {
    latest: watch::Receiver<Arc<Runtime>>,
    patience_ends: Instant,
    _loading: Arc<AbortOnDropHandle<()>>,
}

impl Live {
    /// Returns before any plugin has loaded.
    pub fn start(config: &Config, compiler: Compiler) -> Result<Self, StartError> {
        let (host, config) = (Arc::new(Host::new(config, compiler)?), config.clone());
        let (publisher, latest) = watch::channel(Arc::new(Runtime::new(&host, Catalog::default())));
        let loading = tokio::spawn(async move {
            let publish = |catalog| _ = publisher.send(Arc::new(Runtime::new(&host, catalog)));
            publish(Catalog::load(&host.sandbox, &config, publish).await);
        });
        let _loading = Arc::new(AbortOnDropHandle::new(loading));
        Ok(Self { latest, patience_ends: Instant::now() + PATIENCE, _loading })
    }

    /// What has loaded by now.
    pub fn now(&self) -> Arc<Runtime> {
        Arc::clone(&self.latest.borrow())
    }

    /// Waits until every plugin has loaded or failed.
    pub async fn complete(&self) -> Arc<Runtime> {
        self.until(|runtime| runtime.is_complete()).await
    }

    /// Like [`Live::complete`], but no longer than until `is_enough`, or 20 seconds after the start.
    pub async fn when(&self, is_enough: impl Fn(&Runtime) -> bool) -> Arc<Runtime> {
        let now = self.now();
        if now.is_complete() {
            return now;
        }
        let enough = self.until(|runtime| runtime.is_complete() || is_enough(runtime));
        tokio::time::timeout_at(self.patience_ends, enough).await.unwrap_or_else(|_| self.now())
    }

    /// For what needs the whole list of tools.
    pub async fn settled(&self) -> Arc<Runtime> {
        self.when(|_| false).await
    }

    /// The first runtime from now on of which `is_so` holds, which may never come.
    pub async fn until(&self, is_so: impl Fn(&Arc<Runtime>) -> bool) -> Arc<Runtime> {
        let found = self.latest.clone().wait_for(is_so).await.map(|runtime| Arc::clone(&runtime));
        match found {
            Ok(runtime) => runtime,
            Err(_) => std::future::pending().await,
        }
    }
}
