//! Builds a request.

use std::time::{Duration, Instant};

use serde::Serialize;
use url::Url;

use super::Response;
use super::headers::Headers;
use super::hop::{Hop, is_requestable};
use crate::{Error, Result};

const DEFAULT_REDIRECTS: u32 = 10;

/// A request that is yet to be sent. [`send`](Self::send) reports the first mistake in it.
#[must_use = "a request does nothing until it is sent"]
pub struct Request {
    hop: Result<Hop>,
    timeout: Option<Duration>,
    max_redirects: u32,
}

impl Request {
    pub(super) fn new(method: &str, url: &str) -> Self {
        Self { hop: first_hop(method, url), timeout: None, max_redirects: DEFAULT_REDIRECTS }
    }

    /// Sets a header, in place of any earlier value. `content-length` always comes from the body.
    pub fn header(self, name: impl AsRef<str>, value: impl AsRef<str>) -> Self {
        let (name, value) = (name.as_ref(), value.as_ref());
        self.edit(|hop| {
            if !is_token(name) || value.bytes().any(|byte| byte.is_ascii_control() && byte != b'\t') {
                let message = format!("The header {name:?} has a character that HTTP forbids. Remove it.");
                return Err(Error::invalid_input(message));
            }
            hop.headers.set(name, value);
            Ok(())
        })
    }

    /// Appends a parameter to the URL's query, and encodes it.
    pub fn query(mut self, name: impl AsRef<str>, value: impl ToString) -> Self {
        if let Ok(hop) = &mut self.hop {
            hop.url.query_pairs_mut().append_pair(name.as_ref(), &value.to_string());
        }
        self
    }

    /// Sets the body.
    pub fn body(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        if let Ok(hop) = &mut self.hop {
            hop.body = bytes.into();
        }
        self
    }

    /// Sets the body to a value as JSON, and `content-type` to `application/json` unless it is set.
    pub fn json(self, value: &(impl Serialize + ?Sized)) -> Self {
        self.edit(|hop| {
            hop.body = serde_json::to_vec(value)
                .map_err(|error| Error::new(format!("The request cannot be written as JSON: {error}")))?;
            if hop.headers.get("content-type").is_none() {
                hop.headers.set("content-type", "application/json");
            }
            Ok(())
        })
    }

    /// Limits the time from [`send`](Self::send) to the end of the response's body, redirects
    /// included. Without it, only the call's own timeout applies. It has no effect natively.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit);
        self
    }

    /// Follows at most this many redirects, 10 by default, and fails on one more. With 0, a
    /// redirect is returned like any other response.
    ///
    /// A 303, or a 301 or 302 after `POST`, turns the request into a `GET` with no body; `HEAD`
    /// stays `HEAD`. `authorization` and `cookie` are dropped when the origin changes.
    pub fn redirects(mut self, max: u32) -> Self {
        self.max_redirects = max;
        self
    }

    /// Sends the request and waits for the response's headers. Any status is `Ok`: see
    /// [`Response::error_for_status`].
    pub fn send(self) -> Result<Response> {
        let deadline = self.timeout.and_then(|limit| Instant::now().checked_add(limit));
        self.hop?.send(self.max_redirects, deadline)
    }

    /// Leaves the request with the host, which sends it only if this call is stopped before it returns, as by a
    /// timeout or a client that goes away. Use it to cancel work at a server. A call can leave four, of 64 KiB each.
    pub fn send_if_stopped(self) -> Result<()> {
        self.header("toolcell-if-stopped", "true").redirects(0).send().map(drop)
    }

    fn edit(mut self, change: impl FnOnce(&mut Hop) -> Result<()>) -> Self {
        self.hop = self.hop.and_then(|mut hop| change(&mut hop).map(|()| hop));
        self
    }
}

fn first_hop(method: &str, url: &str) -> Result<Hop> {
    if !is_token(method) {
        return Err(Error::invalid_input(format!("{method:?} is not an HTTP method. Use one such as GET.")));
    }
    let wrong = |problem: &str| {
        Error::invalid_input(format!("The URL is wrong: {problem}. Give one like https://example.com/page."))
    };
    let url = Url::parse(url).map_err(|error| wrong(&error.to_string()))?;
    if !is_requestable(&url) {
        return Err(wrong("it must be http or https, with no user name or password"));
    }
    Ok(Hop { method: method.to_ascii_uppercase(), url, headers: Headers::default(), body: Vec::new() })
}

fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}
