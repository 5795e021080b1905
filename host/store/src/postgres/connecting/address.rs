//! Turns the connection's parameters into the client's settings.

use std::net::IpAddr;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, Host, SslMode, SslNegotiation, TargetSessionAttrs};

use super::parameters::Parameters;
use super::tls::Tls;

/// The time allowed for each address, so that a URL with several gets past one that is down.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// The idle time before a TCP keepalive. It is shorter than the time after which a NAT forgets a connection.
const KEEPALIVE: Duration = Duration::from_secs(60);

/// The parameters that the client library reads as libpq does.
const PASSED_ON: &[&str] = &[
    "host",
    "hostaddr",
    "port",
    "user",
    "password",
    "dbname",
    "options",
    "application_name",
    "connect_timeout",
    "tcp_user_timeout",
    "keepalives",
    "keepalives_idle",
    "keepalives_interval",
    "keepalives_count",
    "keepalives_retries",
    "channel_binding",
    "load_balance_hosts",
    "sslnegotiation",
];

/// Parameters that tune features which are never used, or are hints that hosted providers add for other clients.
const WITHOUT_EFFECT: &[&str] =
    &["sslcompression", "krbsrvname", "gsslib", "gssdelegation", "pgbouncer", "supa"];

/// The settings, and how to make TLS if they ask for it. No error quotes a value.
pub(in crate::postgres) fn parse(
    url: &str,
    env: &dyn Fn(&str) -> Option<String>,
) -> Result<(Config, Tls), String> {
    let mut parameters = Parameters::read(url, env)?;
    let mut config = passed_on(&mut parameters)?;
    if config.get_hosts().is_empty() {
        // TLS needs a name to check.
        for address in config.get_hostaddrs().to_vec() {
            config.host(address.to_string());
        }
    }
    if config.get_hosts().is_empty() {
        return Err("its URL names no `host`; give a name, or the directory of a Unix socket".into());
    }
    // The host writes, so it can use neither a standby nor a read-only primary.
    if parameters
        .choose("target_session_attrs", &["read-write", "primary", "any"])?
        .is_some_and(|it| it != "any")
    {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    parameters.choose("gssencmode", &["disable", "prefer"])?;
    parameters.choose("client_encoding", &["UTF8", "UTF-8", "auto"])?;
    WITHOUT_EFFECT.iter().for_each(|name| drop(parameters.take(name)));
    let fallback_name = parameters.take("fallback_application_name").map(|given| given.value);
    if config.get_application_name().is_none() {
        config.application_name(fallback_name.as_deref().unwrap_or("toolcell"));
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE));

    let tls = Tls::read(&mut parameters)?;
    config.ssl_mode(if needs_tls(&config, &tls) { SslMode::Require } else { SslMode::Disable });
    parameters.finish()?;
    Ok((config, tls))
}

fn passed_on(parameters: &mut Parameters) -> Result<Config, String> {
    let mut pairs = String::new();
    for &name in PASSED_ON {
        let Some(given) = parameters.take(name) else { continue };
        let name = if name == "keepalives_count" { "keepalives_retries" } else { name };
        let pair = format!("{name}='{}' ", given.value.replace('\\', r"\\").replace('\'', r"\'"));
        // The parameters are parsed one at a time, so that an error can name the one at fault.
        pair.parse::<Config>().map_err(|_| given.refuse("is not valid"))?;
        pairs += &pair;
    }
    pairs.parse().map_err(|_| "its parameters are not valid".to_owned())
}

fn needs_tls(config: &Config, tls: &Tls) -> bool {
    let is_socket = |host: &Host| matches!(host, Host::Unix(_));
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()),
        Host::Unix(_) => true,
    };
    let (hosts, addresses) = (config.get_hosts(), config.get_hostaddrs());
    // A server never speaks TLS on a Unix socket.
    if hosts.iter().all(is_socket) && addresses.is_empty() {
        return false;
    }
    tls.is_asked_for.unwrap_or_else(|| {
        !(hosts.iter().all(is_local) && addresses.iter().all(IpAddr::is_loopback))
            || config.get_channel_binding() == ChannelBinding::Require
            || config.get_ssl_negotiation() == SslNegotiation::Direct
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_env(rest: &str, env: &[(&str, &str)]) -> Result<Config, String> {
        let env = |name: &str| env.iter().find(|(set, _)| *set == name).map(|(_, value)| (*value).to_owned());
        parse(&format!("postgres://{rest}"), &env).map(|(config, _)| config)
    }

    #[test]
    fn only_loopback_or_the_url_turns_tls_off() {
        for (rest, mode) in [
            ("db.example/a", SslMode::Require),
            ("localhost,db.example/a", SslMode::Require),
            ("localhost/a?hostaddr=192.0.2.1", SslMode::Require),
            ("localhost/a?host=db.example", SslMode::Require),
            ("localhost/a?sslmode=verify-ca&connect_timeout=1", SslMode::Require),
            ("localhost/a?sslrootcert=ca.pem", SslMode::Require),
            ("localhost/a?ssl=true", SslMode::Require),
            ("db.example/a?connect_timeout=1&sslmode=disable", SslMode::Disable),
            ("[::1]:5432/a", SslMode::Disable),
            ("%2Frun%2Fpostgresql/a", SslMode::Disable),
            ("localhost/a?host=/run/postgresql&sslmode=require", SslMode::Disable),
        ] {
            for env in [&[][..], &[("PGSSLMODE", "disable")], &[("PGSSLMODE", "prefer")]] {
                assert_eq!(with_env(&format!("u:p@{rest}"), env).unwrap().get_ssl_mode(), mode, "{rest}");
            }
        }
        assert_eq!(
            with_env("localhost/a", &[("PGSSLMODE", "require")]).unwrap().get_ssl_mode(),
            SslMode::Require
        );
    }

    #[test]
    fn the_query_wins_over_the_url_and_the_url_over_the_environment() {
        let env = [("PGUSER", "env"), ("PGPASSWORD", r"it's \ env"), ("PGPORT", "1"), ("PGDATABASE", "env")];
        let config = with_env("me%40corp@db.example:2/a?port=3&keepalives_count=4", &env).unwrap();
        assert_eq!((config.get_user(), config.get_dbname()), (Some("me@corp"), Some("a")));
        assert_eq!(config.get_password(), Some(&br"it's \ env"[..]));
        assert_eq!((config.get_ports(), config.get_keepalives_retries()), (&[3][..], Some(4)));
        assert_eq!(with_env("u:p@a.example,[::1]:7/a", &env).unwrap().get_ports(), [5432, 7]);
        assert_eq!(with_env("u:a/b+c=@db.example/a", &env).unwrap().get_password(), Some(&b"a/b+c="[..]));
    }

    #[test]
    fn the_urls_of_hosted_providers_are_read() {
        for query in [
            "sslmode=require&channel_binding=require&options=endpoint%3Dep-1",
            "sslmode=require&supa=base-pooler.x&pgbouncer=true",
            "sslmode=verify-full&sslrootcert=system&sslnegotiation=direct",
            "sslmode=verify-ca&sslrootcert=ca.pem&sslcert=c.pem&sslkey=k.pem",
            "gssencmode=disable&target_session_attrs=primary&client_encoding=utf8&sslcompression=0&sslsni=1&",
        ] {
            assert_eq!(with_env(&format!("u:p@db.example/a?{query}"), &[]).err(), None, "{query}");
        }
    }

    #[test]
    fn an_error_names_the_parameter_and_never_its_value() {
        let names = "gssencmode target_session_attrs sslmode port connect_timeout hostaddr channel_binding sslcrl \
                     passfile service require_auth sslpassword sslcert sslcertmode ssl_min_protocol_version schema";
        for name in names.split(' ') {
            let error = with_env(&format!("u:p@db.example/a?{name}=sesame"), &[]).unwrap_err();
            assert!(error.contains(&format!("`{name}`")) && !error.contains("sesame"), "{error}");
        }
        for rest in [
            "db.example/a?password=open&sesame=1",
            "db.example/a?password=open@sesame",
            "db.example:1?password=open@sesame",
            "u:p@sesame@db/a",
        ] {
            assert!(!with_env(rest, &[]).unwrap_err().contains("sesame"), "{rest}");
        }
        let error = with_env("db.example/a", &[("PGGSSENCMODE", "require")]).unwrap_err();
        assert!(error.contains("`gssencmode`, from PGGSSENCMODE"), "{error}");
    }
}
