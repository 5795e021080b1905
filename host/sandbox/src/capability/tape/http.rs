//! Copies each reply into the recording as the guest gets it: after secrets are masked, and without cookies.

use std::mem::discriminant;
use std::sync::Arc;

use bstr::ByteSlice;
use futures::{StreamExt, stream};
use http::header::{CONTENT_LENGTH, SET_COOKIE};
use http::{HeaderMap, HeaderValue, Response};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use serde_json::{Map, Value, json};
use toolcell_policy::{HttpRule, Target};
use wasmtime_wasi_http::{Error, WasiBody};

use super::Tape;
use super::recording::{Blob, HttpMock};

/// The `error` of a mock that never answers, or whose body never ends.
pub const NO_REPLY: &str = "no_reply";

type MakeError = fn() -> Error;

/// The other values of a mock's `error`, and what a guest gets for each.
pub const HTTP_ERRORS: [(&str, MakeError); 15] = [
    ("connection_closed", || Error::ConnectionTerminated),
    ("connection_refused", || Error::ConnectionRefused),
    ("connection_timeout", || Error::ConnectionTimeout),
    ("response_timeout", || Error::HttpResponseTimeout),
    ("read_timeout", || Error::ConnectionReadTimeout),
    ("unknown_host", || Error::DnsError { rcode: None, info_code: None }),
    ("unavailable", || Error::DestinationUnavailable),
    ("bad_certificate", || Error::TlsCertificateError),
    ("bad_tls", || Error::TlsProtocolError),
    ("bad_response", || Error::HttpProtocolError),
    ("compressed", || Error::HttpResponseContentCoding(None)),
    ("incomplete", || Error::HttpResponseIncomplete),
    ("too_large", || Error::HttpResponseBodySize(None)),
    ("denied", || Error::HttpRequestDenied),
    ("private_address", || Error::DestinationIpProhibited),
];

fn name_of(error: &Error) -> &'static str {
    let found = HTTP_ERRORS.iter().find(|(_, make)| discriminant(&make()) == discriminant(error));
    found.unwrap_or(&HTTP_ERRORS[0]).0
}

impl Tape {
    /// Gives the request's place among the recording's mocks.
    pub(in crate::capability) fn note_request(&self, target: &Target) -> Option<usize> {
        let url = target.url() + &target.query().map(|query| format!("?{query}")).unwrap_or_default();
        self.write(url.len(), |draft| {
            // A case grants what the plugin declares, and a wildcard reaches no private address.
            if HttpRule::for_target(target, true).names_private_host() {
                draft.case.named.insert(target.origin());
            }
            let method = target.method().to_owned();
            draft.case.http.push(HttpMock { method, url, error: Some(NO_REPLY), ..HttpMock::default() });
            draft.case.http.len() - 1
        })
    }

    pub(in crate::capability) fn note_failure(&self, at: usize, error: &Error) {
        self.write(0, |draft| draft.case.http[at].error = Some(name_of(error)));
    }

    pub(in crate::capability) fn note_response(
        self: Arc<Self>,
        at: usize,
        response: Response<WasiBody>,
    ) -> Response<WasiBody> {
        let (status, headers) = (Some(response.status().as_u16()), as_keys(response.headers()));
        self.write(Value::from(headers.clone()).to_string().len(), |draft| {
            (draft.case.http[at].status, draft.case.http[at].headers) = (status, headers);
        });
        response.map(|body| {
            let tape = Arc::clone(&self);
            let frames = BodyStream::new(body).inspect(move |frame| match frame {
                Ok(frame) => {
                    let data = frame.data_ref().map_or(&[][..], |data| data);
                    tape.write(data.len(), |draft| draft.case.http[at].body.extend(data));
                }
                Err(error) => tape.note_failure(at, error),
            });
            let end = stream::poll_fn(move |_| {
                self.write(0, |draft| draft.case.http[at].error.take_if(|error| *error == NO_REPLY));
                std::task::Poll::Ready(None)
            });
            StreamBody::new(frames.chain(end)).boxed_unsync()
        })
    }
}

fn as_keys(headers: &HeaderMap) -> Map<String, Value> {
    let mut keys = Map::new();
    for name in headers.keys() {
        let shown = |value: &HeaderValue| {
            let bytes =
                if name == SET_COOKIE { without_cookie(value.as_bytes()) } else { value.as_bytes().to_vec() };
            json!(Blob::from(bytes))
        };
        let values = Vec::from_iter(headers.get_all(name).iter().map(shown));
        keys.insert(name.to_string(), if let [one] = &values[..] { one.clone() } else { values.into() });
    }
    // A mock has a length unless it says otherwise.
    keys.entry(CONTENT_LENGTH.as_str()).or_insert(Value::Array(Vec::new()));
    keys
}

/// A cookie's value may be a session's key. Its stand-in is as long, so that a guest does the same work on it.
fn without_cookie(header: &[u8]) -> Vec<u8> {
    let (end, mut header) = (header.find_byte(b';').unwrap_or(header.len()), header.to_vec());
    let start = header[..end].find_byte(b'=').map_or(0, |at| at + 1);
    header[start..end].fill(b'x');
    header
}
