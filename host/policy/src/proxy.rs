//! The `proxy` key: which proxy the host's connections go through.

use url::Url;

use crate::reader::{Node, Result};

/// What the config says of a proxy. Whatever it leaves open comes from the environment.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ProxySettings {
    /// Whether connections are direct, whatever the environment says.
    pub is_off: bool,
    /// In place of `HTTPS_PROXY` and `HTTP_PROXY`. It may hold a password.
    pub url: Option<Url>,
    /// In place of `NO_PROXY`.
    pub bypass: Option<Vec<String>>,
    /// Whether the proxy is given a plugin's host by name, and so is trusted to refuse private addresses.
    pub resolves_names: bool,
}

impl ProxySettings {
    pub(crate) fn read(node: &Node<'_>) -> Result<Self> {
        let url = |node: &Node<'_>| node.parsed_secret(Self::parse_url);
        if node.value().as_bool() == Some(false) {
            return Ok(Self { is_off: true, ..Self::default() });
        }
        if node.value().is_str() {
            return Ok(Self { url: Some(url(node)?), ..Self::default() });
        }
        if !node.is_table() {
            return Err(node.expected("a URL, a table or false"));
        }
        let table = node.table(&["url", "bypass", "resolves_names"])?;
        Ok(Self {
            is_off: false,
            url: table.optional("url", url)?,
            bypass: table.optional("bypass", |node| node.list(|node| node.parsed(parse_bypass)))?,
            resolves_names: table.optional("resolves_names", Node::bool)?.unwrap_or(false),
        })
    }

    /// Reads a proxy's address. As in other programs, a bare `HOST:PORT` is HTTP. The error does not quote `text`.
    pub fn parse_url(text: &str) -> Result<Url, String> {
        let scheme = if text.contains("://") { "" } else { "http://" };
        let is_valid = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.path() == "/"
                && url.query().or(url.fragment()).is_none()
        };
        Url::parse(&[scheme, text.trim()].concat()).ok().filter(is_valid).ok_or_else(|| {
            "expected an http or https proxy, such as \"http://proxy.example.com:3128\", \
             with any password percent-encoded"
                .to_owned()
        })
    }
}

fn parse_bypass(text: &str) -> Result<String, String> {
    let name = text.trim_start_matches('*').trim_start_matches('.');
    let is_name = !name.contains(['*', ',']) && url::Host::parse(name).is_ok();
    let is_address = text.parse::<ipnet::IpNet>().is_ok() || text.parse::<std::net::IpAddr>().is_ok();
    (text == "*" || is_name || is_address).then(|| text.to_owned()).ok_or_else(|| {
        "expected a domain, an address or a network, with no scheme or port, such as \"example.com\" or \"10.0.0.0/8\""
            .to_owned()
    })
}

impl std::fmt::Debug for ProxySettings {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ProxySettings").finish_non_exhaustive()
    }
}
