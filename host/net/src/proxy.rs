//! Chooses the proxy for a connection, by the config and the usual variables.

use std::collections::BTreeMap;
use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use toolcell_policy::{ProxySettings, is_loopback};
use url::Url;

/// Why a connection through the proxy failed. It quotes neither the proxy's address nor its password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ProxyError(pub(crate) String);

/// The proxies for HTTPS and for HTTP, and the hosts that need none.
pub struct Proxy {
    /// A variable that names no usable proxy is an error for each connection that it applies to.
    https: Option<Result<Url, ProxyError>>,
    http: Option<Result<Url, ProxyError>>,
    /// Each matches the hosts that are not bypassed: on the port that it has, or else on any.
    proxied: Vec<(Option<u16>, Matcher)>,
    pub(crate) resolves_names: bool,
}

impl Proxy {
    /// Takes from this process's environment whatever `settings` leave open.
    pub fn new(settings: &ProxySettings) -> Self {
        Self::with_environment(settings, &|name| std::env::var(name).ok())
    }

    pub(crate) fn with_environment(settings: &ProxySettings, env: &dyn Fn(&str) -> Option<String>) -> Self {
        let variable = |name: &str| {
            [name, &name.to_lowercase()].into_iter().filter_map(env).find(|value| !value.trim().is_empty())
        };
        let bypass = settings.bypass.as_ref().map(|hosts| hosts.join(",")).or_else(|| variable("NO_PROXY"));
        let bypass = Vec::from_iter(bypass.as_deref().unwrap_or_default().split([',', ' ']));
        let for_scheme = |name: &str| {
            let unusable =
                |reason| ProxyError(format!("{name} cannot be used: {reason}; or set `proxy = false`"));
            let own = || variable(name).map(|text| ProxySettings::parse_url(&text).map_err(unusable));
            // `ALL_PROXY` often names a SOCKS proxy, which is meant for other programs.
            let shared = || ProxySettings::parse_url(&variable("ALL_PROXY")?).ok().map(Ok);
            let found = settings.url.clone().map(Ok).or_else(own).or_else(shared);
            found.filter(|_| !settings.is_off && !bypass.contains(&"*"))
        };
        let mut by_port = BTreeMap::<_, Vec<_>>::new();
        for entry in bypass.iter().map(|entry| entry.trim_start_matches('*')) {
            let has_port = |(host, _): &(&str, &str)| !host.contains(':') || host.ends_with(']');
            let split = entry
                .rsplit_once(':')
                .filter(has_port)
                .and_then(|(host, port)| Some((host, port.parse().ok()?)));
            let (host, port) = split.unzip();
            by_port.entry(port).or_default().push(host.unwrap_or(entry).trim_matches(['[', ']']));
        }
        let matcher =
            |hosts: Vec<&str>| Matcher::builder().all("http://proxy.invalid").no(hosts.join(",")).build();
        Self {
            https: for_scheme("HTTPS_PROXY"),
            http: for_scheme("HTTP_PROXY"),
            proxied: by_port.into_iter().map(|(port, hosts)| (port, matcher(hosts))).collect(),
            resolves_names: settings.resolves_names,
        }
    }

    /// What the operator is told at the start: where the proxy is, or why it cannot be used.
    pub fn describe(&self) -> Option<Result<String, &ProxyError>> {
        let proxy = self.https.as_ref().or(self.http.as_ref())?;
        Some(proxy.as_ref().map(|url| url.origin().ascii_serialization()))
    }

    /// The proxy to reach `destination` through, with any password. None if the connection is direct.
    pub fn for_uri(&self, destination: &Uri) -> Result<Option<&Url>, ProxyError> {
        let is_https = destination.scheme_str() == Some("https");
        let proxy = if is_https { &self.https } else { &self.http };
        let port = destination.port_u16().unwrap_or(if is_https { 443 } else { 80 });
        let mut lists = self.proxied.iter().filter(|(only, _)| only.is_none_or(|only| only == port));
        let Some(proxy) =
            proxy.as_ref().filter(|_| lists.all(|(_, hosts)| hosts.intercept(destination).is_some()))
        else {
            return Ok(None);
        };
        let host = destination.host().unwrap_or_default();
        let is_this_machine = host.eq_ignore_ascii_case("localhost")
            || address_in(destination).is_some_and(|it| it.is_loopback());
        // A proxy elsewhere would reach its own machine. Plain HTTP to loopback may carry a secret, which no proxy may read.
        if is_this_machine && !(is_https && proxy.as_ref().is_ok_and(is_loopback)) {
            return Ok(None);
        }
        proxy.as_ref().map(Some).map_err(ProxyError::clone)
    }

    /// Like [`Proxy::for_uri`], with the password moved from the address to a header.
    pub(crate) fn intercept(&self, destination: &Uri) -> Result<Option<Intercept>, ProxyError> {
        let split = |url: &Url| {
            let intercept = Matcher::builder().all(url.as_str()).build().intercept(destination);
            intercept.ok_or_else(|| ProxyError("the proxy's address cannot be used".into()))
        };
        self.for_uri(destination)?.map(split).transpose()
    }
}

/// The host of `uri`, if that is an address and not a name.
pub(crate) fn address_in(uri: &Uri) -> Option<IpAddr> {
    uri.host()?.trim_matches(['[', ']']).parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(settings: &ProxySettings, variables: &str, destination: &str) -> String {
        let env = |name: &str| {
            variables
                .split(';')
                .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
                .map(str::to_owned)
        };
        match Proxy::with_environment(settings, &env).for_uri(&destination.parse().unwrap()) {
            Ok(proxy) => proxy.map_or("direct", |url| url.host_str().unwrap()).to_owned(),
            Err(error) => error.0.split(':').next().unwrap().to_owned(),
        }
    }

    #[test]
    fn the_variables_choose_a_proxy_as_they_do_for_other_programs() {
        for (variables, destination, expected) in [
            ("", "https://a.test", "direct"),
            ("HTTPS_PROXY=http://p:1", "https://a.test", "p"),
            ("HTTPS_PROXY=;https_proxy=p:1", "https://a.test", "p"),
            ("HTTPS_PROXY=p:1", "http://a.test", "direct"),
            ("HTTPS_PROXY=p:1;http_proxy=q:1", "http://a.test", "q"),
            ("ALL_PROXY=p:1", "https://a.test", "p"),
            ("ALL_PROXY=socks5://p:1", "https://a.test", "direct"),
            ("HTTPS_PROXY=socks5://p:1", "https://a.test", "HTTPS_PROXY cannot be used"),
            ("HTTPS_PROXY=p:1;NO_PROXY=b.test, A.test", "https://x.a.test", "direct"),
            ("HTTPS_PROXY=p:1;NO_PROXY=*.a.test", "https://x.a.test", "direct"),
            ("HTTPS_PROXY=p:1;NO_PROXY=a.test", "https://xa.test", "p"),
            ("HTTPS_PROXY=p:1;no_proxy=10.0.0.0/8", "https://10.1.2.3", "direct"),
            ("HTTPS_PROXY=p:1;NO_PROXY=b.test,a.test:8443", "https://a.test:8443", "direct"),
            ("HTTPS_PROXY=p:1;NO_PROXY=b.test,a.test:8443", "https://a.test", "p"),
            ("HTTPS_PROXY=p:1;NO_PROXY=a.test:443", "https://a.test", "direct"),
            ("HTTPS_PROXY=p:1;NO_PROXY=[fd00::1]:443", "https://[fd00::1]", "direct"),
            ("HTTPS_PROXY=p:1;NO_PROXY=fd00::1", "https://[fd00::1]:8443", "direct"),
            ("HTTPS_PROXY=p:1;NO_PROXY=*", "https://10.1.2.3", "direct"),
        ] {
            let found = chosen(&ProxySettings::default(), variables, destination);
            assert_eq!(found, expected, "{variables} to {destination}");
        }
    }

    #[test]
    fn the_config_comes_before_the_variables() {
        let variables = "HTTPS_PROXY=p:1;NO_PROXY=a.test";
        let mut settings = ProxySettings { url: "http://own:1".parse().ok(), ..ProxySettings::default() };
        assert_eq!(
            ["https://a.test", "http://b.test"].map(|it| chosen(&settings, variables, it)),
            ["direct", "own"]
        );
        settings.bypass = Some(vec!["b.test".into()]);
        assert_eq!(
            ["https://a.test", "http://b.test"].map(|it| chosen(&settings, variables, it)),
            ["own", "direct"]
        );
        let off = ProxySettings { is_off: true, ..ProxySettings::default() };
        assert_eq!(chosen(&off, variables, "https://b.test"), "direct");
    }

    #[test]
    fn loopback_is_never_asked_of_another_machine_nor_in_plain_text() {
        let chosen = |variables, destination| chosen(&ProxySettings::default(), variables, destination);
        for destination in ["https://localhost", "https://127.0.0.2:1", "http://[::1]"] {
            assert_eq!(chosen("ALL_PROXY=p:1", destination), "direct");
        }
        assert_eq!(chosen("ALL_PROXY=localhost:1", "http://127.0.0.1"), "direct");
        assert_eq!(chosen("ALL_PROXY=localhost:1", "https://127.0.0.1"), "localhost");
    }
}
