//! The roots of trust: the system's, and the operator's own.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WantsClientCert;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, SupportedProtocolVersion};
use tokio::sync::OnceCell;

use crate::verifier::{NameCheck, Verifier};

/// Why the config's `ca_file` cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the `ca_file` {}: {reason}; it must hold PEM certificates", path.display())]
pub struct CaFileError {
    path: PathBuf,
    reason: String,
}

/// The trusted certificates. A server's certificate must be one of them, or be signed by one.
#[derive(Clone, Debug)]
pub struct Trust {
    own_certificates: Vec<CertificateDer<'static>>,
    own_roots: RootCertStore,
    has_system_roots: bool,
    https: OnceCell<ClientConfig>,
}

impl Trust {
    /// Trusts the system's roots, and the certificates in `ca_file`.
    pub fn new(ca_file: Option<&Path>) -> Result<Self, CaFileError> {
        Self::read(ca_file, true).map_err(|error| CaFileError {
            path: ca_file.map(Path::to_owned).unwrap_or_default(),
            reason: error.to_string(),
        })
    }

    /// Trusts the certificates in `file`, and no others. An error does not name the file.
    pub fn only(file: &Path) -> Result<Self, Box<dyn Error>> {
        Self::read(Some(file), false)
    }

    fn read(file: Option<&Path>, has_system_roots: bool) -> Result<Self, Box<dyn Error>> {
        let own_certificates = file.map(read_certificates).transpose()?.unwrap_or_default();
        let mut own_roots = RootCertStore::empty();
        own_certificates.iter().try_for_each(|certificate| own_roots.add(certificate.clone()))?;
        Ok(Self { own_certificates, own_roots, has_system_roots, https: OnceCell::new() })
    }

    /// The TLS settings for HTTPS. They are made at first use, since most starts never need the system's roots.
    pub async fn https(&self) -> Result<&ClientConfig, rustls::Error> {
        let build = || async {
            let trust = self.clone();
            let build = move || trust.builder(NameCheck::AlternativeNames, rustls::DEFAULT_VERSIONS);
            let built = tokio::task::spawn_blocking(build).await;
            Ok(built.map_err(|error| rustls::Error::General(error.to_string()))??.with_no_client_auth())
        };
        self.https.get_or_try_init(build).await
    }

    /// Starts the TLS settings for any protocol. It blocks for some milliseconds, to read the system's roots.
    pub fn builder(
        &self,
        name_check: NameCheck,
        versions: &[&'static SupportedProtocolVersion],
    ) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, rustls::Error> {
        let mut all_roots = self.own_roots.clone();
        if self.has_system_roots {
            all_roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        if all_roots.is_empty() {
            tracing::warn!(
                "this system has no root certificates, so https fails; install some, or set `ca_file`"
            );
        }
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let verifier = Verifier {
            own_certificates: self.own_certificates.clone(),
            own_roots: self.own_roots.clone(),
            all_roots,
            name_check,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder =
            ClientConfig::builder_with_provider(provider.into()).with_protocol_versions(versions)?;
        Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)))
    }
}

/// Reads the certificates in a PEM file, which must hold at least one. An error does not name the file.
pub fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Box<dyn Error>> {
    let text = tidy_pem(&std::fs::read(file)?);
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>()?;
    if certificates.is_empty() { Err("it holds no certificate".into()) } else { Ok(certificates) }
}

/// Removes indentation and byte-order marks, with which a PEM parser would silently skip a block.
pub fn tidy_pem(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes).replace('\u{feff}', "");
    text.lines().map(str::trim).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}
