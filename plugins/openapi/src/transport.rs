//! Sends a request, and follows only the redirects that keep its meaning.

use std::io::Read;

use toolcell_sdk::http::{self, Response};
use toolcell_sdk::{Error, Result};
use url::Url;

use crate::server::is_requestable;

const USER_AGENT: &str = concat!("toolcell/", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: usize = 5;

pub(crate) struct Outgoing<'a> {
    pub(crate) method: &'a str,
    pub(crate) url: Url,
    pub(crate) accept: &'a str,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Vec<u8>,
}

impl Outgoing<'_> {
    /// Returns the last response, which may be a redirect that is not safe to follow, and each URL that was asked.
    pub(crate) fn send(mut self) -> Result<(Response, Vec<Url>)> {
        let mut asked = Vec::new();
        loop {
            let request = http::request(self.method, &self.url).redirects(0).body(self.body.as_slice());
            let request = request.header("user-agent", USER_AGENT).header("accept", self.accept);
            let response =
                self.headers.iter().fold(request, |it, (name, value)| it.header(name, value)).send()?;
            asked.push(self.url.clone());
            let Some(next) = self.redirect(&response) else { return Ok((response, asked)) };
            if asked.len() > MAX_REDIRECTS {
                return Err(Error::new(
                    "The service redirected the request too many times. Tell the operator.",
                ));
            }
            if next.origin() != self.url.origin() {
                self.headers.clear();
            }
            self.url = next;
        }
    }

    fn redirect(&self, response: &Response) -> Option<Url> {
        let next = self.url.join(response.header("location")?).ok().filter(is_requestable)?;
        let only_reads = is_read(self.method) && self.body.is_empty();
        let is_safe = match response.status() {
            301..=303 | 307 | 308 if only_reads => next.scheme() == "https" || self.url.scheme() == "http",
            // Only these two ask for the same method and body again.
            307 | 308 => next.origin() == self.url.origin(),
            _ => false,
        };
        is_safe.then_some(next)
    }
}

pub(crate) fn is_read(method: &str) -> bool {
    matches!(method, "GET" | "HEAD")
}

/// Reads at most `limit` bytes of the body, and says whether that was all of it.
pub(crate) fn read_body(response: &mut Response, limit: usize) -> std::io::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    response.take(limit as u64 + 1).read_to_end(&mut body)?;
    let is_whole = body.len() <= limit;
    body.truncate(limit);
    Ok((body, is_whole))
}
