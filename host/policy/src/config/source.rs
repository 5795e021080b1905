//! Where a plugin's component is, and which addresses it may be fetched from.

use std::path::{Path, PathBuf};

use url::{Host, Url};

use crate::reader::{Document, Node, Result, quote_verbatim};

/// Where a plugin's component is.
#[derive(Clone, PartialEq, Eq)]
pub enum Source {
    /// Embedded in the host, under this name.
    Builtin(String),
    /// A `.wasm` file.
    File(PathBuf),
    /// A reference to an artifact in a registry, without `oci://`.
    Oci(String),
    /// A URL on the web. Its path or query may hold a token.
    Web(Url),
}

impl Source {
    pub(crate) fn read(node: &Node<'_>) -> Result<Self> {
        let text = node.string()?;
        if let Some(name) = text.to_lowercase().strip_prefix("builtin:") {
            return Ok(Self::Builtin(name.to_owned()));
        }
        let Some((scheme, rest)) = text.trim().split_once("://") else { return Ok(Self::File(node.path()?)) };
        let remote = match scheme.to_lowercase().as_str() {
            "oci" => Self::oci(rest),
            "https" | "http" => Self::web(text.trim()),
            _ => Err("a source is a file, `builtin:NAME`, `oci://…` or `https://…`"),
        };
        remote.map_err(|reason| node.error(reason))
    }

    /// Whether it is the built-in that runs programs.
    pub fn is_code(&self) -> bool {
        matches!(self, Self::Builtin(name) if name == "code")
    }

    /// Whether it is a built-in whose tools are those of someone's server.
    pub fn is_bridge(&self) -> bool {
        matches!(self, Self::Builtin(name) if name == "mcp" || name == "openapi")
    }

    /// The name of the built-in, if the host can vouch for its tools' hints and results. It cannot for a bridge's.
    pub fn vouched_for(&self) -> Option<&str> {
        match self {
            Self::Builtin(name) if !self.is_bridge() => Some(name),
            _ => None,
        }
    }

    /// Reads `written` as the `source` of a plugin in `config_file`.
    pub fn parse(written: &str, config_file: &Path) -> Result<Self, String> {
        let text = format!("source = {}", quote_verbatim(written));
        let document = Document::new(config_file, &text, &super::from_process);
        let source = document.read(|root| Self::read(root.table(&["source"])?.required("source", "")?));
        source.map_err(|error| error.message)
    }

    fn oci(reference: &str) -> Result<Self, &'static str> {
        let (registry, repository) = reference.split_once('/').unwrap_or((reference, ""));
        if registry.contains('@') {
            return Err("a reference holds no user name or password; sign in with `docker login`");
        }
        // Docker would take a bare name to mean its own registry.
        if repository.is_empty() || !(registry.contains(['.', ':']) || registry == "localhost") {
            return Err("expected a registry and a repository, such as oci://registry.example.com/notes:1");
        }
        Ok(Self::Oci(reference.to_owned()))
    }

    fn web(text: &str) -> Result<Self, &'static str> {
        let url = Url::parse(text).map_err(|_| "expected a URL, such as https://example.com/notes.wasm")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(
                "a URL here holds no user name or password; use a registry, or `${NAME}` in the query",
            );
        }
        if !may_follow(&url, &url) {
            return Err("plain http is for loopback only; use https");
        }
        Ok(Self::Web(url))
    }
}

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Builtin(name) => write!(f, "builtin:{name}"),
            Self::File(path) => path.fmt(f),
            Self::Oci(reference) => write!(f, "oci://{reference}"),
            Self::Web(url) => f.write_str(&url.origin().ascii_serialization()),
        }
    }
}

/// Whether `url` names this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether a source at `from` may send the host on to `to`: never out of TLS, nor from elsewhere to this machine.
pub fn may_follow(from: &Url, to: &Url) -> bool {
    match to.scheme() {
        "https" => is_loopback(from) || !is_loopback(to),
        "http" => from.scheme() == "http" && is_loopback(from) && is_loopback(to),
        _ => false,
    }
}
