//! What the model reads when a request fails.
//!
//! A message names only the origin, because a path or a query may hold a key.

use url::Url;
use wasip2::http::types::ErrorCode;

use crate::Error;

pub(super) fn failed(url: &Url, explanation: &str) -> Error {
    Error::new(format!("The request to {} failed: {explanation}", url.origin().ascii_serialization()))
}

fn denied(url: &Url, explanation: &str) -> Error {
    Error::denied(format!("The request to {} was refused: {explanation}", url.origin().ascii_serialization()))
}

pub(super) fn from_status(url: &Url, status: u16, retry_after: Option<&str>) -> Error {
    let wait = retry_after.and_then(|seconds| seconds.parse::<u32>().ok());
    let advice = match (status, wait) {
        (429 | 503, Some(seconds)) => &format!("Try again in {seconds} s."),
        (401 | 403 | 407, _) => "Use another source, or ask the operator to check the credentials.",
        (404 | 410, _) => "Check the URL.",
        (408 | 429 | 500.., _) => "Try again later.",
        _ => "Change the request before trying again.",
    };
    failed(url, &format!("the server answered with status {status}. {advice}"))
}

pub(super) fn from_code(url: &Url, code: &ErrorCode) -> Error {
    use ErrorCode::*;

    let explanation = match code {
        HttpRequestDenied => {
            return denied(
                url,
                "it is outside this tool's grants or limits. Do without it, or ask the operator to allow it.",
            );
        }
        DestinationIpProhibited => {
            return denied(url, "its address is not public. Use another, or ask the operator to allow it.");
        }
        DnsError(_) | DestinationNotFound => "the host name was not found. Check its spelling.",
        DnsTimeout => "looking up the host name took too long. Try again later.",
        DestinationUnavailable | DestinationIpUnroutable | ConnectionRefused => {
            "the server cannot be reached. Check the host and port, or try again later."
        }
        ConnectionTimeout => "connecting took too long. Try again later.",
        ConnectionReadTimeout | ConnectionWriteTimeout | HttpResponseTimeout => {
            "it timed out, though the server may have acted on it. Try again if repeating it is safe."
        }
        ConnectionTerminated | HttpResponseIncomplete => {
            "the connection ended before the response did. Try again if repeating it is safe."
        }
        ConnectionLimitReached => "too many connections are open. Try again later.",
        TlsCertificateError => "the server's certificate is not trusted. Use another source.",
        TlsProtocolError | TlsAlertReceived(_) => {
            "no secure connection could be made. Check the scheme and port, or use another source."
        }
        HttpRequestLengthRequired => "it needs a content length. Send it with a body.",
        HttpRequestBodySize(_) => "its body is over the limit. Send less.",
        HttpRequestMethodInvalid => "its method is not valid. Use one such as GET.",
        HttpRequestUriInvalid => "its URL is not valid or is too long. Check the URL.",
        HttpRequestUriTooLong => "its URL is too long. Shorten it.",
        HttpRequestHeaderSectionSize(_)
        | HttpRequestHeaderSize(_)
        | HttpRequestTrailerSectionSize(_)
        | HttpRequestTrailerSize(_) => "its headers are too large. Send fewer or shorter ones.",
        HttpResponseBodySize(_) => "the response is over the limit. Ask for something smaller.",
        HttpResponseHeaderSectionSize(_)
        | HttpResponseHeaderSize(_)
        | HttpResponseTrailerSectionSize(_)
        | HttpResponseTrailerSize(_) => "the response's headers are too large. Use another source.",
        HttpResponseTransferCoding(_) | HttpResponseContentCoding(_) => {
            "the response has an encoding that is not accepted. Use another source."
        }
        HttpUpgradeFailed | HttpProtocolError => {
            "the server did not answer in valid HTTP. Check the scheme and port, or use another source."
        }
        LoopDetected => "it was sent round in a loop. Try another URL.",
        ConfigurationError => "the host's network settings are wrong. Tell the operator.",
        // The error's own text could quote the URL.
        InternalError(_) => "the host had an internal error. Try again, and tell the operator if it lasts.",
    };
    failed(url, explanation)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn only_the_hosts_refusals_are_denials_and_none_quotes_the_query() {
        let url = Url::parse("https://a.test:8443/path?key=hidden").unwrap();
        for (code, kind) in [
            (ErrorCode::HttpRequestDenied, ErrorKind::Denied),
            (ErrorCode::DestinationIpProhibited, ErrorKind::Denied),
            (ErrorCode::ConnectionRefused, ErrorKind::Failed),
            (ErrorCode::InternalError(Some(url.to_string())), ErrorKind::Failed),
        ] {
            let error = from_code(&url, &code);
            assert_eq!(error.kind(), kind);
            assert!(error.message().contains("https://a.test:8443 "), "{error}");
            assert!(!error.message().contains("hidden"), "{error}");
        }
    }
}
