//! Reads the URL, and decides whether the connection needs TLS.

use std::net::IpAddr;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use crate::StoreError;

/// For each address, so that a URL with several gets past one that is down.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// Shorter than the time after which a NAT forgets a connection.
const KEEPALIVE: Duration = Duration::from_secs(60);

const MALFORMED: &str = "its URL is not valid: write postgres://USER:PASSWORD@HOST:PORT/NAME, with any of `@/?#%` in the \
                         password percent-encoded, and name certificates in `ca_file`";
const DOWNGRADE: &str = "its `sslmode` must be `verify-full`, or `disable` on a network that you trust";

pub(super) fn parse(url: &str) -> Result<Config, StoreError> {
    let refuse = |reason: &str| StoreError::Connect(reason.to_owned());
    let (place, query) = url.split_once('?').unwrap_or((url, ""));
    // Or the rest of a password would be taken for a host, and sent to a name server.
    if url.matches('@').count() > 1 {
        return Err(refuse(MALFORMED));
    }
    let (modes, others): (Vec<_>, Vec<_>) = query.split('&').partition(|pair| pair.starts_with("sslmode="));
    // The parser's own error can quote a part of the URL.
    let mut config: Config =
        format!("{place}?{}", others.join("&")).parse().map_err(|_| refuse(MALFORMED))?;
    config.ssl_mode(match modes.last().and_then(|pair| pair.strip_prefix("sslmode=")) {
        None if is_local(&config) => SslMode::Disable,
        Some("disable") => SslMode::Disable,
        // The TLS client always checks the certificate and the name.
        None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(_) => return Err(refuse(DOWNGRADE)),
    });
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if config.get_application_name().is_none() {
        config.application_name("toolcell");
    }
    config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE));
    Ok(config)
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_or_the_operator_turns_tls_off() {
        for (rest, mode) in [
            ("db.example/a", SslMode::Require),
            ("localhost,db.example/a", SslMode::Require),
            ("localhost/a?hostaddr=192.0.2.1", SslMode::Require),
            ("localhost/a?sslmode=verify-ca&connect_timeout=1", SslMode::Require),
            ("db.example/a?connect_timeout=1&sslmode=disable", SslMode::Disable),
            ("[::1]:5432/a", SslMode::Disable),
            ("%2Frun%2Fpostgresql/a", SslMode::Disable),
        ] {
            assert_eq!(parse(&format!("postgres://u:p@{rest}")).unwrap().get_ssl_mode(), mode, "{rest}");
        }
    }
}
