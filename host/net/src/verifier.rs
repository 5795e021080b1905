//! Checks a server's certificate as rustls does, and also accepts one that the operator listed itself.
//!
//! `openssl req -x509` marks a self-signed certificate as an authority, and rustls refuses those for servers.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::{rfc4519::COMMON_NAME, rfc5280::ID_CE_SUBJECT_ALT_NAME};
use x509_cert::{Certificate, TbsCertificate};

/// How a certificate from the operator's own roots must name the server.
///
/// Anyone can get a certificate from the system's roots, so those always need an alternative name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NameCheck {
    /// The name must be among the certificate's subject alternative names.
    AlternativeNames,
    /// A certificate with no alternative names may use its common name, as PostgreSQL's own client allows.
    OrCommonName,
    /// The certificate need not name the server.
    Skipped,
}

#[derive(Debug)]
pub(crate) struct Verifier {
    pub(crate) own_certificates: Vec<CertificateDer<'static>>,
    pub(crate) own_roots: RootCertStore,
    pub(crate) all_roots: RootCertStore,
    pub(crate) name_check: NameCheck,
    pub(crate) algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        let check_chain = |roots| {
            verify_server_cert_signed_by_trust_anchor(&parsed, roots, intermediates, now, self.algorithms.all)
        };
        let is_listed = self.own_certificates.iter().any(|own| own == certificate);
        if is_listed {
            check_dates(&fields(certificate)?, now)?;
        } else {
            check_chain(&self.all_roots)?;
        }
        verify_server_name(&parsed, name).or_else(|mismatch| {
            let is_excused = match self.name_check {
                NameCheck::AlternativeNames => false,
                NameCheck::OrCommonName => is_named_only_in_its_subject(&fields(certificate)?, name),
                NameCheck::Skipped => true,
            };
            if is_excused && (is_listed || check_chain(&self.own_roots).is_ok()) {
                Ok(())
            } else {
                Err(mismatch)
            }
        })?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn fields(certificate: &CertificateDer<'_>) -> Result<TbsCertificate, CertificateError> {
    Certificate::from_der(certificate).map(|it| it.tbs_certificate).map_err(|_| CertificateError::BadEncoding)
}

fn check_dates(fields: &TbsCertificate, now: UnixTime) -> Result<(), CertificateError> {
    if now.as_secs() < fields.validity.not_before.to_unix_duration().as_secs() {
        Err(CertificateError::NotValidYet)
    } else if now.as_secs() > fields.validity.not_after.to_unix_duration().as_secs() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}

fn is_named_only_in_its_subject(fields: &TbsCertificate, name: &ServerName<'_>) -> bool {
    let has_alternatives = fields.extensions.iter().flatten().any(|it| it.extn_id == ID_CE_SUBJECT_ALT_NAME);
    let common_name = fields.subject.0.iter().flat_map(|part| part.0.iter()).find(|it| it.oid == COMMON_NAME);
    !has_alternatives
        && common_name.is_some_and(|it| it.value.value().eq_ignore_ascii_case(name.to_str().as_bytes()))
}
