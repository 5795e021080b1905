//! A blocking HTTP client. Ask for each origin with [`Need::http`](crate::Need::http).
//!
//! A request that the host refuses is an error of kind [`Denied`](crate::ErrorKind::Denied). Errors
//! name the origin, and never the path or the query. Bodies are not decompressed, and there is no
//! `user-agent` unless you set one.
//!
//! Natively nothing is sent: [`testing::serve_http`](crate::testing::serve_http) answers instead.
//!
//! ```
//! use std::io::Read;
//! use toolcell_sdk::{Result, http};
//!
//! fn first_kilobyte(url: &str) -> Result<Vec<u8>> {
//!     let mut start = Vec::new();
//!     http::get(url).send()?.error_for_status()?.take(1024).read_to_end(&mut start)?;
//!     Ok(start)
//! }
//! ```

#[cfg(not(target_arch = "wasm32"))]
pub(crate) mod double;
mod failure;
mod headers;
mod hop;
mod json;
mod request;
mod response;
#[cfg(target_arch = "wasm32")]
mod wasi;

#[cfg(not(target_arch = "wasm32"))]
use self::double as transport;
pub use self::json::parse_json;
pub use self::request::Request;
pub use self::response::Response;
#[cfg(target_arch = "wasm32")]
use self::wasi as transport;

/// Starts a `GET` request.
pub fn get(url: impl AsRef<str>) -> Request {
    request("GET", url)
}

/// Starts a `HEAD` request.
pub fn head(url: impl AsRef<str>) -> Request {
    request("HEAD", url)
}

/// Starts a `POST` request.
pub fn post(url: impl AsRef<str>) -> Request {
    request("POST", url)
}

/// Starts a `PUT` request.
pub fn put(url: impl AsRef<str>) -> Request {
    request("PUT", url)
}

/// Starts a `PATCH` request.
pub fn patch(url: impl AsRef<str>) -> Request {
    request("PATCH", url)
}

/// Starts a `DELETE` request.
pub fn delete(url: impl AsRef<str>) -> Request {
    request("DELETE", url)
}

/// Starts a request with any method, which is sent in upper case.
pub fn request(method: impl AsRef<str>, url: impl AsRef<str>) -> Request {
    Request::new(method.as_ref(), url.as_ref())
}
