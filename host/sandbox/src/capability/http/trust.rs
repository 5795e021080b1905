//! Whose certificates outbound TLS accepts: the system's roots, and the operator's `ca_file`.

use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::OnceCell;

use crate::sandbox::SandboxError;
use crate::upstream_client::{self, UpstreamClient};

pub(crate) struct Trust {
    extra: RootCertStore,
    // Reading the system's roots takes milliseconds that most starts never need.
    config: OnceCell<ClientConfig>,
    upstream_client: OnceCell<UpstreamClient>,
}

impl Trust {
    pub(crate) fn new(ca_file: Option<&Path>) -> Result<Self, SandboxError> {
        let read = |path: &Path| {
            read_roots(path)
                .map_err(|error| SandboxError::CaFile { path: path.to_owned(), reason: error.to_string() })
        };
        let extra = ca_file.map(read).transpose()?.unwrap_or_else(RootCertStore::empty);
        Ok(Self { extra, config: OnceCell::new(), upstream_client: OnceCell::new() })
    }

    pub(crate) async fn upstream_client(&self) -> Result<&UpstreamClient, rustls::Error> {
        self.upstream_client
            .get_or_try_init(|| async { Ok(upstream_client::new(self.config().await?.clone())) })
            .await
    }

    pub(super) async fn config(&self) -> Result<&ClientConfig, rustls::Error> {
        let build = || async {
            let mut roots = self.extra.clone();
            if let Ok(system) = tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await {
                roots.add_parsable_certificates(system.certs);
            }
            if roots.is_empty() {
                tracing::warn!(
                    "this system has no root certificates, so https fails; install some, or set `ca_file`"
                );
            }
            let builder =
                ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
            Ok(builder
                .with_safe_default_protocol_versions()?
                .with_root_certificates(roots)
                .with_no_client_auth())
        };
        self.config.get_or_try_init(build).await
    }
}

/// TLS as plugins' connections have it, for a connection of the host's own.
pub async fn tls_config(ca_file: Option<&Path>) -> Result<ClientConfig, Box<dyn std::error::Error>> {
    let trust = Trust::new(ca_file)?;
    Ok(trust.config().await?.clone())
}

fn read_roots(path: &Path) -> Result<RootCertStore, Box<dyn std::error::Error>> {
    let bytes = std::fs::read(path)?;
    // The parser skips, in silence, a certificate whose first line is indented or has a byte-order mark.
    let text = String::from_utf8_lossy(&bytes).replace('\u{feff}', "");
    let text = text.lines().map(str::trim).collect::<Vec<_>>().join("\n");
    let mut roots = RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(text.as_bytes()) {
        roots.add(certificate?)?;
    }
    if roots.is_empty() { Err("it holds no certificate".into()) } else { Ok(roots) }
}
