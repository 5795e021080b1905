//! Where a request goes. An origin is a scheme, a host and a port, and a pattern of origins may have wildcards.

mod address;
mod overlap;
mod target;

use std::fmt;
use std::net::IpAddr;

use url::Host;

pub use self::address::{Reach, is_public};
pub use self::target::{Target, TargetError};
pub(crate) use self::target::{hides_separator, normalise_path, parse_method};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
enum Scheme {
    Http,
    Https,
}

impl Scheme {
    fn default_port(self) -> u16 {
        match self {
            Self::Http => 80,
            Self::Https => 443,
        }
    }
}

/// One origin, in the single form that all of its spellings share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Origin {
    scheme: Scheme,
    host: Host,
    port: u16,
}

impl Origin {
    /// `authority` is `host` or `host:port`. User names and bad ports are refused, not dropped.
    pub(crate) fn new(scheme: &str, authority: &str) -> Option<Self> {
        let scheme: Scheme = scheme.parse().ok()?;
        let (host, port) = split_port(authority);
        let port = port.map_or(Some(scheme.default_port()), parse_port)?;
        Some(Self { scheme, host: parse_host(host)?, port })
    }

    pub(crate) fn address(&self) -> Option<IpAddr> {
        match self.host {
            Host::Domain(_) => None,
            Host::Ipv4(address) => Some(address.into()),
            Host::Ipv6(address) => Some(address.into()),
        }
    }

    pub(crate) fn is_localhost(&self) -> bool {
        matches!(&self.host, Host::Domain(name) if name == "localhost")
    }

    pub(crate) fn may_carry_secrets(&self) -> bool {
        self.scheme == Scheme::Https
            || self.is_localhost()
            || self.address().is_some_and(|address| address.is_loopback())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        OriginPattern::from(self.clone()).fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum HostPattern {
    Any,
    /// The names that end in this suffix, which starts with a dot.
    Below(String),
    Exact(Host),
}

/// A set of origins. `None` in a field allows any value there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct OriginPattern {
    scheme: Option<Scheme>,
    host: HostPattern,
    port: Option<u16>,
}

impl From<Origin> for OriginPattern {
    fn from(origin: Origin) -> Self {
        Self { scheme: Some(origin.scheme), host: HostPattern::Exact(origin.host), port: Some(origin.port) }
    }
}

impl OriginPattern {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if text == "*" {
            return Ok(Self { scheme: None, host: HostPattern::Any, port: None });
        }
        let (scheme, authority): (Scheme, _) = text
            .split_once("://")
            .and_then(|(scheme, rest)| Some((scheme.parse().ok()?, rest.strip_suffix('/').unwrap_or(rest))))
            .ok_or("an origin starts with https:// or http://, such as \"https://api.example.com\"")?;
        if authority.contains(['/', '?', '#']) {
            return Err("an origin has no path; use { origin = \"https://…\", paths = [\"/v1/*\"] }".into());
        }
        let (host, port) = split_port(authority);
        let port = match port {
            None => Some(scheme.default_port()),
            Some("*") => None,
            Some(port) => Some(parse_port(port).ok_or("a port is a number from 1 to 65535, or `*`")?),
        };
        let host = match (host, host.strip_prefix("*.").map(parse_host)) {
            ("*", _) => Some(HostPattern::Any),
            (_, Some(Some(Host::Domain(name)))) => Some(HostPattern::Below(format!(".{name}"))),
            (_, Some(_)) => None,
            (host, None) => parse_host(host).map(HostPattern::Exact),
        };
        let host =
            host.ok_or("a host is a name, an IP address, `*.example.com` or `*`, with no user name")?;
        Ok(Self { scheme: Some(scheme), host, port })
    }

    pub(crate) fn matches(&self, origin: &Origin) -> bool {
        self.scheme.is_none_or(|scheme| scheme == origin.scheme)
            && self.port.is_none_or(|port| port == origin.port)
            && self.matches_host(&origin.host)
    }

    fn matches_host(&self, host: &Host) -> bool {
        match (&self.host, host) {
            (HostPattern::Any, _) => true,
            (HostPattern::Below(suffix), Host::Domain(name)) => name.ends_with(suffix),
            (HostPattern::Below(_), _) => false,
            (HostPattern::Exact(exact), host) => exact == host,
        }
    }

    /// Whether every origin in `other` is in this set.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        let covers_host = match (&self.host, &other.host) {
            (HostPattern::Any, _) => true,
            (_, HostPattern::Exact(host)) => self.matches_host(host),
            (HostPattern::Below(wide), HostPattern::Below(narrow)) => narrow.ends_with(wide),
            _ => false,
        };
        covers_host
            && (self.scheme.is_none() || self.scheme == other.scheme)
            && (self.port.is_none() || self.port == other.port)
    }

    /// Whether some origin is in both sets.
    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let hosts = |pattern: &Self| Self { scheme: None, host: pattern.host.clone(), port: None };
        (hosts(self).covers(&hosts(other)) || hosts(other).covers(&hosts(self)))
            && self.scheme.zip(other.scheme).is_none_or(|(a, b)| a == b)
            && self.port.zip(other.port).is_none_or(|(a, b)| a == b)
    }

    /// The origin, if there is no wildcard.
    pub(crate) fn exact(&self) -> Option<Origin> {
        let HostPattern::Exact(host) = &self.host else { return None };
        Some(Origin { scheme: self.scheme?, host: host.clone(), port: self.port? })
    }

    /// Whether its one host is `localhost` or an address that is not public.
    pub(crate) fn names_private_host(&self) -> bool {
        match &self.host {
            HostPattern::Exact(Host::Domain(name)) => name == "localhost",
            HostPattern::Exact(Host::Ipv4(address)) => !is_public((*address).into()),
            HostPattern::Exact(Host::Ipv6(address)) => !is_public((*address).into()),
            HostPattern::Any | HostPattern::Below(_) => false,
        }
    }

    pub(crate) fn names_one_host(&self) -> bool {
        matches!(self.host, HostPattern::Exact(_))
    }
}

impl fmt::Display for OriginPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(scheme) = self.scheme else { return f.write_str("*") };
        write!(f, "{scheme}://")?;
        match &self.host {
            HostPattern::Any => f.write_str("*")?,
            HostPattern::Below(suffix) => write!(f, "*{suffix}")?,
            HostPattern::Exact(host) => write!(f, "{host}")?,
        }
        match self.port {
            Some(port) if port == scheme.default_port() => Ok(()),
            Some(port) => write!(f, ":{port}"),
            None => f.write_str(":*"),
        }
    }
}

fn split_port(authority: &str) -> (&str, Option<&str>) {
    match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, Some(port)),
        _ => (authority, None),
    }
}

fn parse_port(text: &str) -> Option<u16> {
    text.parse().ok().filter(|port| *port > 0 && text.bytes().all(|b| b.is_ascii_digit()))
}

/// Lowers case, drops a final dot, and reads `0x7f.1` as the address that a resolver would.
fn parse_host(text: &str) -> Option<Host> {
    match Host::parse(text).ok()? {
        Host::Domain(name) => {
            let name = name.strip_suffix('.').unwrap_or(&name);
            let is_label = |label: &str| {
                !label.is_empty()
                    && label.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
            };
            (name.len() <= 253 && name.split('.').all(is_label)).then(|| Host::Domain(name.to_owned()))
        }
        address => Some(address),
    }
}
