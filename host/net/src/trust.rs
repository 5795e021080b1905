//! The roots of trust: the system's, and the operator's own.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use rustls::client::WantsClientCert;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, SupportedProtocolVersion};

use crate::verifier::{NameCheck, Verifier};

/// The certificates that a server's must be, or be signed by.
#[derive(Clone, Debug)]
pub struct Trust {
    own_certificates: Vec<CertificateDer<'static>>,
    own_roots: RootCertStore,
    has_system_roots: bool,
}

impl Trust {
    /// The system's roots, and those in `ca_file`. An error does not name the file.
    pub fn new(ca_file: Option<&Path>) -> Result<Self, Box<dyn Error>> {
        let own_certificates = ca_file.map(read_certificates).transpose()?.unwrap_or_default();
        let mut own_roots = RootCertStore::empty();
        own_certificates.iter().try_for_each(|certificate| own_roots.add(certificate.clone()))?;
        Ok(Self { own_certificates, own_roots, has_system_roots: true })
    }

    /// Those in `file`, and no others.
    pub fn only(file: &Path) -> Result<Self, Box<dyn Error>> {
        Ok(Self { has_system_roots: false, ..Self::new(Some(file))? })
    }

    /// TLS as HTTPS has it. It blocks for some milliseconds, to read the system's roots.
    pub fn client(&self) -> Result<ClientConfig, rustls::Error> {
        Ok(self.builder(NameCheck::AlternativeNames, rustls::DEFAULT_VERSIONS)?.with_no_client_auth())
    }

    /// Like [`Trust::client`], for a protocol with its own rules.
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

/// The certificates in a PEM file, of which there must be one at least. An error does not name the file.
pub fn read_certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, Box<dyn Error>> {
    let text = tidy_pem(&std::fs::read(file)?);
    let certificates: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>()?;
    if certificates.is_empty() { Err("it holds no certificate".into()) } else { Ok(certificates) }
}

/// PEM parsers pass over a block that is indented or has a byte-order mark.
pub fn tidy_pem(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes).replace('\u{feff}', "");
    text.lines().map(str::trim).filter(|line| !line.is_empty()).flat_map(|line| [line, "\n"]).collect()
}
