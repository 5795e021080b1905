//! The origins that two patterns share, so that a review can speak of them and try one.

use url::Host;

use super::{HostPattern, Origin, OriginPattern, Scheme};

impl OriginPattern {
    /// The origins that are in both sets, if any are.
    pub(crate) fn shared_with(&self, other: &Self) -> Option<Self> {
        let hosts = |pattern: &Self| Self { scheme: None, host: pattern.host.clone(), port: None };
        let narrower = if hosts(self).covers(&hosts(other)) { other } else { self };
        self.overlaps(other).then(|| Self {
            scheme: self.scheme.or(other.scheme),
            host: narrower.host.clone(),
            port: self.port.or(other.port),
        })
    }

    /// One origin of the set. In place of a wildcard it has a value that no config is likely to name.
    pub(crate) fn example(&self) -> Origin {
        let host = match &self.host {
            HostPattern::Any => Host::Domain("unnamed.invalid".to_owned()),
            HostPattern::Below(suffix) => Host::Domain(format!("an-unnamed-host{suffix}")),
            HostPattern::Exact(host) => host.clone(),
        };
        Origin { scheme: self.scheme.unwrap_or(Scheme::Https), host, port: self.port.unwrap_or(1) }
    }

    /// The pattern with `HOST` and `PORT` in place of its wildcards, for the operator to fill in.
    pub(crate) fn with_blanks(&self) -> String {
        match self.scheme {
            None => "https://HOST".to_owned(),
            Some(_) => self.to_string().replace(":*", ":PORT").replace('*', "HOST"),
        }
    }
}
