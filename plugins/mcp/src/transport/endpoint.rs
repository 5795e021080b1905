//! The server's address, and the redirects that may change it.

use std::time::Duration;

use sha2::{Digest, Sha256};
use toolcell_sdk::http::{self, Request, Response};
use toolcell_sdk::{Error, ErrorKind, Result, config};
use url::Url;

use crate::failure::Failure;

const MAX_REDIRECTS: usize = 3;

pub(crate) struct Endpoint {
    configured: Url,
    /// Where redirects have led, in order. Requests go straight to the last.
    redirects: Vec<Url>,
}

impl Endpoint {
    /// Reads the setting `url`. No error quotes it, since a URL or a command line may hold a token.
    pub(crate) fn from_config() -> Result<Self> {
        let url = config::get("url").and_then(|url| Url::parse(url.trim()).ok());
        let Some(configured) = url.filter(is_http) else {
            return Err(Error::new(
                "The setting `url` must be the http:// or https:// address of an MCP server. toolcell starts no \
                 stdio servers, since they would run outside the sandbox. Run such a server yourself, in a \
                 container, behind an adapter from stdio to Streamable HTTP, and add the adapter's URL: \
                 `toolcell add mcp:URL`.",
            ));
        };
        if has_credentials(&configured) {
            return Err(Error::new(
                "The setting `url` has a user name or a password. Take it out, and give the credential as a \
                 secret: `--secret VARIABLE`, or `secrets` in the config.",
            ));
        }
        Ok(Self { configured, redirects: Vec::new() })
    }

    pub(crate) fn origin(&self) -> String {
        self.configured.origin().ascii_serialization()
    }

    /// The configured path, and those that it was redirected to.
    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        [&self.configured].into_iter().chain(&self.redirects).map(Url::path)
    }

    /// The path that redirects have led to, if they changed nothing else.
    pub(crate) fn moved_path(&self) -> Option<String> {
        self.redirects
            .last()
            .filter(|url| url.query() == self.configured.query())
            .map(|url| url.path().into())
    }

    /// Starts at an earlier call's [`Endpoint::moved_path`], or else at the configured URL.
    pub(crate) fn start_at(&mut self, path: Option<&str>) {
        let mut moved = self.configured.clone();
        self.redirects = Vec::from_iter(path.map(|path| {
            moved.set_path(path);
            moved
        }));
    }

    /// Tells this endpoint from others without revealing its URL.
    pub(crate) fn hash(&self) -> String {
        format!("{:x}", Sha256::digest(self.configured.as_str()))
    }

    /// Takes the URL's query and path out of an error page that repeats them.
    pub(super) fn hide_in(&self, text: &str) -> String {
        let parts = self.configured.query().into_iter().chain([self.configured.path()]);
        parts.filter(|part| part.len() > 1).fold(text.to_owned(), |text, part| text.replace(part, "…"))
    }

    pub(super) fn request(&self, method: &str, timeout: Option<Duration>) -> Request {
        let request = http::request(method, self.url())
            .header("user-agent", concat!("toolcell/", env!("CARGO_PKG_VERSION")))
            .redirects(0);
        match timeout {
            Some(timeout) => request.timeout(timeout),
            None => request,
        }
    }

    /// Sends what `build` makes. It follows a redirect only if that keeps the origin, the method and the body.
    pub(super) fn send(&mut self, build: impl Fn(&Self) -> Request) -> Result<Response, Failure> {
        let mut is_redirected = false;
        loop {
            let response = match build(self).send() {
                Ok(response) => response,
                Err(error) if is_redirected && error.kind() == ErrorKind::Denied => {
                    return Err(Failure::Redirected(self.redirects.pop()));
                }
                Err(error) => return Err(Failure::Http(error)),
            };
            if !(300..400).contains(&response.status()) {
                return Ok(response);
            }
            let to = response.header("location").and_then(|location| self.url().join(location).ok());
            let may_follow = matches!(response.status(), 307 | 308) && self.redirects.len() < MAX_REDIRECTS;
            match to.filter(|to| is_http(to) && !has_credentials(to)) {
                Some(to) if may_follow && to.origin() == self.configured.origin() => self.redirects.push(to),
                to => return Err(Failure::Redirected(to)),
            }
            is_redirected = true;
        }
    }

    fn url(&self) -> &Url {
        self.redirects.last().unwrap_or(&self.configured)
    }
}

fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

fn has_credentials(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}
