//! The replies to calls, which reuse the memory of their requests.

use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;

/// A reply of JSON text. See [`ok`].
pub(crate) fn json(request_headers: HeaderMap, text: impl Into<Body>) -> Response {
    ok(request_headers, const { HeaderValue::from_static("application/json") }, text.into())
}

/// Empties the request's headers and uses their memory, which hyper then uses for the next request.
pub(crate) fn ok(mut request_headers: HeaderMap, content_type: HeaderValue, body: Body) -> Response {
    request_headers.clear();
    request_headers.insert(CONTENT_TYPE, content_type);
    let mut response = Response::new(body);
    *response.headers_mut() = request_headers;
    response
}
