//! One request as it goes to the host, and how a redirect changes it.

use std::time::Instant;

use url::Url;

use super::failure::failed;
use super::headers::Headers;
use super::{Response, transport};
use crate::Result;

const CREDENTIAL_HEADERS: [&str; 2] = ["authorization", "cookie"];
const BODY_HEADERS: [&str; 4] = ["content-encoding", "content-language", "content-location", "content-type"];

pub(super) struct Hop {
    pub(super) method: String,
    pub(super) url: Url,
    pub(super) headers: Headers,
    pub(super) body: Vec<u8>,
}

impl Hop {
    /// Each redirect is a new request, so that the host decides on each.
    pub(super) fn send(mut self, max_redirects: u32, deadline: Option<Instant>) -> Result<Response> {
        let mut followed = 0;
        loop {
            self.state_length();
            let response = transport::send(&self, deadline)?;
            let is_redirect = matches!(response.status(), 301 | 302 | 303 | 307 | 308);
            let Some(location) = response.header("location").filter(|_| is_redirect && max_redirects > 0)
            else {
                return Ok(response);
            };
            if followed == max_redirects {
                return Err(failed(&self.url, "it was redirected too many times. Try another URL."));
            }
            self.redirect(response.status(), location)?;
            followed += 1;
        }
    }

    fn state_length(&mut self) {
        self.headers.remove(&["content-length"]);
        // Some servers refuse these methods without a length, even if it is zero.
        if !self.body.is_empty() || matches!(self.method.as_str(), "POST" | "PUT" | "PATCH") {
            self.headers.append("content-length", &self.body.len().to_string());
        }
    }

    fn redirect(&mut self, status: u16, location: &str) -> Result<()> {
        let url = self.url.join(location).ok().filter(is_requestable);
        let url =
            url.ok_or_else(|| failed(&self.url, "it was redirected to an unusable URL. Try another URL."))?;
        if url.origin() != self.url.origin() {
            self.headers.remove(&CREDENTIAL_HEADERS);
        }
        let becomes_get = match status {
            301 | 302 => self.method == "POST",
            303 => self.method != "HEAD",
            _ => false,
        };
        if becomes_get {
            self.method = "GET".into();
            self.body = Vec::new();
            self.headers.remove(&BODY_HEADERS);
        }
        self.url = url;
        Ok(())
    }
}

/// A user name or password has no place in `wasi:http`, and would be lost without a word.
pub(super) fn is_requestable(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
}
