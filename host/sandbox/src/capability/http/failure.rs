//! Why a request got no response, as a code for the guest.

use std::error::Error as StdError;
use std::io;

use hyper_util::client::legacy::Error as ClientError;
use toolcell_net::{ProxyError, ResolveError};
use wasmtime_wasi_http::Error;

/// The error code for the guest. It carries none of the error's text, which could quote a secret.
pub(super) fn for_guest(error: &ClientError) -> Error {
    let otherwise =
        if error.is_connect() { Error::DestinationUnavailable } else { Error::ConnectionTerminated };
    causes(error).find_map(code).unwrap_or(otherwise)
}

/// What is wrong with the origin's certificate, if the request failed because of it.
pub(super) fn certificate_fault(error: &ClientError) -> Option<&rustls::CertificateError> {
    causes(error).find_map(|cause| match cause.downcast_ref()? {
        rustls::Error::InvalidCertificate(fault) => Some(fault),
        _ => None,
    })
}

pub(super) fn proxy_fault(error: &ClientError) -> Option<&ProxyError> {
    causes(error).find_map(|cause| cause.downcast_ref())
}

fn causes(error: &ClientError) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    // An I/O error's `source` skips the error that it wraps.
    std::iter::successors(error.source(), |&cause| match cause.downcast_ref::<io::Error>() {
        Some(error) => error.get_ref().map(|inner| inner as &(dyn StdError + 'static)),
        None => cause.source(),
    })
}

fn code(cause: &(dyn StdError + 'static)) -> Option<Error> {
    if let Some(error) = cause.downcast_ref::<ResolveError>() {
        return Some(match error {
            ResolveError::Prohibited => Error::DestinationIpProhibited,
            ResolveError::NotFound => Error::DnsError { rcode: None, info_code: None },
        });
    }
    if let Some(error) = cause.downcast_ref::<rustls::Error>() {
        let is_certificate = matches!(error, rustls::Error::InvalidCertificate(_));
        return Some(if is_certificate { Error::TlsCertificateError } else { Error::TlsProtocolError });
    }
    if let Some(Error::HttpRequestBodySize(size)) = cause.downcast_ref::<Error>() {
        return Some(Error::HttpRequestBodySize(*size));
    }
    if let Some(error) = cause.downcast_ref::<hyper::Error>().filter(|error| error.is_parse()) {
        let is_large = error.is_parse_too_large();
        return Some(if is_large {
            Error::HttpResponseHeaderSectionSize(None)
        } else {
            Error::HttpProtocolError
        });
    }
    match cause.downcast_ref::<io::Error>()?.kind() {
        io::ErrorKind::ConnectionRefused => Some(Error::ConnectionRefused),
        io::ErrorKind::TimedOut => Some(Error::ConnectionTimeout),
        _ => None,
    }
}
