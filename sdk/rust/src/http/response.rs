//! A response, whose body is read on demand.

use std::fmt;
use std::io::{self, Read};

use serde::de::DeserializeOwned;
use url::Url;

use super::failure::{failed, from_code, from_status};
use super::headers::Headers;
use super::transport::Body;
use crate::Result;

/// A response. Take its body whole, or stream it through [`Read`]; dropping it ends the transfer.
///
/// A body that is cut short is an error, on that read and on every later one.
pub struct Response {
    url: Url,
    status: u16,
    headers: Headers,
    body: Result<Body>,
}

impl Response {
    pub(super) fn new(url: Url, status: u16, headers: Headers, body: Body) -> Self {
        Self { url, status, headers, body: Ok(body) }
    }

    /// The status code, such as 200.
    pub fn status(&self) -> u16 {
        self.status
    }

    /// The first value of a header, whatever the case of its name.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)
    }

    /// Every header as a lower-case name and a value. A name may repeat.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.headers.iter()
    }

    /// The URL that answered, after any redirects.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Turns a status of 400 or more into an error that tells the model what to do next.
    pub fn error_for_status(self) -> Result<Self> {
        if self.status < 400 {
            return Ok(self);
        }
        Err(from_status(&self.url, self.status, self.header("retry-after")))
    }

    /// The rest of the body.
    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// The rest of the body as UTF-8, with `U+FFFD` in place of anything else.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    /// The rest of the body, read as JSON.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let url = self.url.clone();
        super::parse_json(&self.bytes()?).map_err(|error| {
            failed(&url, &format!("the response is not the expected JSON ({error}). Use another source."))
        })
    }
}

impl Read for Response {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let body = self.body.as_mut().map_err(|error| io::Error::other(error.message()))?;
        if buffer.is_empty() {
            return Ok(0);
        }
        body.read(buffer).map_err(|code| {
            let error = from_code(&self.url, &code);
            let reported = io::Error::other(error.message());
            // A stream reports its error once, and after that looks like one that ended well.
            self.body = Err(error);
            reported
        })
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Response").field("status", &self.status).finish_non_exhaustive()
    }
}
