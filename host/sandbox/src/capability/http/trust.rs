//! Whose certificates outbound TLS accepts: the system's roots, and the operator's `ca_file`.

use std::path::Path;

use rustls::ClientConfig;
use tokio::sync::OnceCell;

use crate::sandbox::SandboxError;
use crate::upstream_client::{self, UpstreamClient};

pub(crate) struct Trust {
    roots: toolcell_net::Trust,
    // Reading the system's roots takes milliseconds that most starts never need.
    config: OnceCell<ClientConfig>,
    upstream_client: OnceCell<UpstreamClient>,
}

impl Trust {
    pub(crate) fn new(ca_file: Option<&Path>) -> Result<Self, SandboxError> {
        let roots = toolcell_net::Trust::new(ca_file).map_err(|error| SandboxError::CaFile {
            path: ca_file.map(Path::to_owned).unwrap_or_default(),
            reason: error.to_string(),
        })?;
        Ok(Self { roots, config: OnceCell::new(), upstream_client: OnceCell::new() })
    }

    pub(crate) async fn upstream_client(&self) -> Result<&UpstreamClient, rustls::Error> {
        self.upstream_client
            .get_or_try_init(|| async { Ok(upstream_client::new(self.config().await?.clone())) })
            .await
    }

    pub(super) async fn config(&self) -> Result<&ClientConfig, rustls::Error> {
        let build = || async {
            let roots = self.roots.clone();
            let built = tokio::task::spawn_blocking(move || roots.client()).await;
            built.map_err(|error| rustls::Error::General(error.to_string()))?
        };
        self.config.get_or_try_init(build).await
    }
}
