//! Which URLs a call may read. The host's grants apply on top of this.

use toolcell_sdk::{Error, Result};
use url::{Host, Url};

use crate::engine::Engines;
use crate::parameters::Parameters;

const MAX_URL_BYTES: usize = 8192;
const MAX_DOMAINS_SHOWN: usize = 20;

pub(crate) struct Scope {
    allowed: Vec<String>,
    blocked: Vec<String>,
    /// The engines' addresses, which may not be fetched: the host adds a key to any request there, whatever
    /// its path.
    engine_servers: Vec<(String, Option<u16>)>,
}

impl Scope {
    pub(crate) fn new(parameters: &Parameters, engines: &Engines) -> Result<Self> {
        Ok(Self {
            allowed: domains("allowed_domains", parameters.allowed_domains.as_deref())?,
            blocked: domains("blocked_domains", parameters.blocked_domains.as_deref())?,
            engine_servers: engines.addresses().map(server).collect(),
        })
    }

    /// Reads and checks the model's URL.
    pub(crate) fn admit(&self, text: &str) -> Result<Url> {
        let wrong = |problem: &str| {
            Error::invalid_input(format!(
                "The URL is wrong: {problem}. Give one like https://example.com/page."
            ))
        };
        let url = match Url::parse(text) {
            Err(url::ParseError::RelativeUrlWithoutBase) if !text.trim().starts_with(['/', '.']) => {
                with_scheme(text)
            }
            // In `localhost:8080/a`, the parser takes the host for a scheme.
            Ok(url) if url.cannot_be_a_base() && starts_with_port(url.path()) => with_scheme(text),
            parsed => parsed,
        };
        let url = url.map_err(|error| wrong(&error.to_string()))?;
        if let Some(flaw) = flaw(&url) {
            return Err(wrong(flaw));
        }
        self.check(url, "The URL is on")
    }

    /// Reads and checks where a redirect leads, or where an engine says that it ended.
    pub(crate) fn follow(&self, from: &Url, location: &str) -> Result<Url> {
        let unusable = |problem: &str| {
            Error::new(format!("The URL leads to one that cannot be read: {problem}. Use another source."))
        };
        let url = from.join(location).map_err(|error| unusable(&error.to_string()))?;
        if let Some(flaw) = flaw(&url) {
            return Err(unusable(flaw));
        }
        self.check(url, "The URL leads to")
    }

    fn check(&self, mut url: Url, lead: &str) -> Result<Url> {
        url.set_fragment(None);
        let server = server(&url);
        let host = &server.0;
        let covers = |domain: &String| {
            host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
        };
        let reason = if self.blocked.iter().any(covers) {
            "which this application blocks. Use another source.".into()
        } else if !self.allowed.is_empty() && !self.allowed.iter().any(covers) {
            let shown = self.allowed[..self.allowed.len().min(MAX_DOMAINS_SHOWN)].join(", ");
            format!("which this application does not allow. Use a page on one of these: {shown}.")
        } else if self.engine_servers.contains(&server) {
            "at the address of a fetch engine's API. Give the URL of the page itself.".into()
        } else {
            return Ok(url);
        };
        Err(Error::denied(format!("{lead} {host}, {reason}")))
    }
}

fn starts_with_port(text: &str) -> bool {
    text.split('/').next().is_some_and(|port| port.parse::<u16>().is_ok())
}

/// Adds a scheme: HTTPS, or HTTP for this machine, whose servers seldom have a certificate.
fn with_scheme(text: &str) -> Result<Url, url::ParseError> {
    let plain = Url::parse(&format!("http://{}", text.trim()))?;
    let is_loopback = match plain.host() {
        Some(Host::Domain(name)) => name.rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    if is_loopback && plain.port() != Some(443) {
        Ok(plain)
    } else {
        Url::parse(&format!("https://{}", text.trim()))
    }
}

fn flaw(url: &Url) -> Option<&'static str> {
    if !matches!(url.scheme(), "http" | "https") {
        Some("it is not http or https")
    } else if !url.username().is_empty() || url.password().is_some() {
        Some("it has a user name or password")
    } else {
        (url.as_str().len() > MAX_URL_BYTES).then_some("it is too long")
    }
}

fn server(url: &Url) -> (String, Option<u16>) {
    (url.host_str().unwrap_or_default().trim_end_matches('.').into(), url.port_or_known_default())
}

/// The caller's domains in the form that a parsed URL's host has: lower case, and Punycode.
fn domains(list: &str, entries: Option<&[String]>) -> Result<Vec<String>> {
    let read = |entry: &String| match Host::parse(entry.trim_start_matches("*.").trim_start_matches('.')) {
        Ok(host) if is_plain(&host) => Ok(host.to_string().trim_end_matches('.').into()),
        // A bad entry is an error, since skipping it would let through what the caller meant to block.
        _ => Err(Error::new(format!(
            "The application's `{list}` holds {entry:?}, which is not a domain. Each entry is one name, such as example.com."
        ))),
    };
    entries.unwrap_or_default().iter().map(read).collect()
}

/// A URL's host may also hold commas and quotes, which in a list are a slip.
fn is_plain(host: &Host) -> bool {
    let Host::Domain(name) = host else { return true };
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}
