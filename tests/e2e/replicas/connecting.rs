//! The `database` setting.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use super::cluster::{Cluster, PASSWORD};
use super::share;
use crate::doors::support::{ECHO, assert_has};
use crate::harness::{Site, wait_until};
use crate::operating::{amend, records};

#[test]
fn tls_to_the_database_checks_its_certificate_and_name() {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "the database's authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["db.test".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    let server =
        Cluster::with_files(&[("server.crt", &certificate.pem()), ("server.key", &key.serialize_pem())]);
    let (url, ip) = (server.database(), server.address.ip().to_string());
    // With `hostaddr`, the name is checked and never looked up.
    let named = |name| format!("database = '{}?hostaddr={ip}'\n", url.replace(&ip, name));
    let site = Site::new("");
    site.write("ca.pem", authority.pem());
    for (config, words) in [
        (named("db.test"), "UnknownIssuer"),
        (named("other.test") + "ca_file = 'ca.pem'", "not valid for name"),
    ] {
        site.write("toolcell.toml", config);
        assert_has(&site.run(&["audit"]).expect(2).stderr, words);
    }
    site.write("toolcell.toml", named("db.test") + "ca_file = 'ca.pem'");
    let _host = site.serve();
    let encrypted = "SELECT bool_and(ssl) FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'toolcell'";
    wait_until("the host's connections are encrypted", || server.sql(&url, encrypted) == "t");
}

/// As `openssl req -x509` makes it: marked as an authority, and named only in its subject. Gives its key too.
fn self_signed(name: &str, last_year: i32) -> (String, String) {
    let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
    (params.self_signed(&key).unwrap().pem(), key.serialize_pem())
}

/// Runs a command with each config, which connects or else fails with the given words.
#[track_caller]
fn assert_connections(site: &Site, cases: &[(String, Option<&str>)]) {
    for (config, refusal) in cases {
        site.write("toolcell.toml", config);
        let finished = site.run(&["audit"]);
        assert_eq!(finished.code == Some(0), refusal.is_none(), "{config}\n{}", finished.stderr);
        assert_has(&finished.stderr, refusal.unwrap_or_default());
    }
}

#[test]
fn a_self_signed_certificate_is_trusted_once_it_is_named() {
    let (certificate, key) = self_signed("db.test", 4000);
    let server = Cluster::with_files(&[("server.crt", &certificate), ("server.key", &key)]);
    let (url, ip, site) = (server.database(), server.address.ip().to_string(), Site::cold(""));
    site.write("own.pem", certificate);
    site.write("twin.pem", self_signed("db.test", 4000).0);
    let named = |query| format!("database = '{}?hostaddr={ip}&{query}'\n", url.replace(&ip, "db.test"));
    let by_address = |query| format!("database = '{url}?{query}'\n");
    assert_connections(
        &site,
        &[
            (named("sslmode=require") + "ca_file = 'own.pem'", None),
            (named("sslmode=verify-full&sslrootcert=own.pem&channel_binding=require"), None),
            (by_address("sslmode=verify-ca") + "ca_file = 'own.pem'", None),
            (named("sslmode=require"), Some("its authority in `sslrootcert` or `ca_file`")),
            (
                named("sslmode=verify-ca&sslrootcert=twin.pem") + "ca_file = 'own.pem'",
                Some("invalid peer certificate"),
            ),
            (by_address("sslmode=require&sslrootcert=own.pem"), Some("set `sslmode=verify-ca`")),
            (named("sslrootcert=absent.pem"), Some("its `sslrootcert` cannot be used")),
        ],
    );

    let (expired, key) = self_signed("db.test", 2001);
    server.write("data/server.crt", &expired);
    server.write("data/server.key", &key);
    server.stop();
    server.start();
    site.write("own.pem", expired);
    assert_connections(&site, &[(named("sslmode=verify-ca&sslrootcert=own.pem"), Some("Expired"))]);
}

#[test]
fn verify_ca_skips_the_name_only_for_the_operators_own_authority_and_a_client_can_show_a_certificate() {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "the database's authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let issue = |name: &str| {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority);
        (certificate.unwrap().pem(), key.serialize_pem())
    };
    let ((certificate, key), client) = (issue("db.test"), issue("client.test"));
    let server = Cluster::with_files(&[
        ("server.crt", &certificate),
        ("server.key", &key),
        ("ca.crt", &authority.pem()),
    ]);
    let (url, site) = (server.database(), Site::cold("").env("SSL_CERT_FILE", "ca.pem"));
    site.write("ca.pem", authority.pem());
    site.write("client.pem", client.0);
    site.write("client.key", client.1);
    let with = |query: &str| format!("database = '{url}?sslmode=verify-ca&{query}'\n");
    assert_connections(
        &site,
        &[
            (with("sslrootcert=ca.pem"), None),
            (with("") + "ca_file = 'ca.pem'", None),
            (with(""), Some("not valid for name")),
            (with("sslrootcert=system"), Some("not valid for name")),
        ],
    );

    server.sql(&url, "ALTER SYSTEM SET ssl_ca_file = 'ca.crt'");
    server.write("data/pg_hba.conf", "hostssl all all all scram-sha-256 clientcert=verify-ca\n");
    server.stop();
    server.start();
    assert_connections(
        &site,
        &[
            (with("sslrootcert=ca.pem"), Some("requires a valid client certificate")),
            (with("sslrootcert=ca.pem&sslcert=client.pem&sslkey=client.key"), None),
        ],
    );
}

#[test]
fn libpqs_parameters_and_variables_work_or_are_named() {
    let server = Cluster::new();
    let (url, site) =
        (server.database().replace(&format!(":{PASSWORD}"), ""), Site::cold("").env("PGPASSWORD", PASSWORD));
    let with = |query| format!("database = '{url}?{query}'");
    assert_connections(
        &site,
        &[
            (with(""), None),
            (with("gssencmode=disable&target_session_attrs=primary&keepalives_count=3"), None),
            (with("gssencmode=require"), Some("its `gssencmode` must be")),
            (with("target_session_attrs=standby"), Some("its `target_session_attrs` must be")),
            (with("sslcrl=revoked.pem"), Some("its `sslcrl` is not supported")),
            (
                with("target_session_attrs=primary&options=-c%20default_transaction_read_only%3Don"),
                Some("does not allow writes"),
            ),
        ],
    );
}

#[test]
fn the_databases_url_is_never_shown_and_changes_only_with_a_restart() {
    let site = Site::new(ECHO).env("TOOLCELL_LOG", "debug");
    let database = share(&site);
    let (config, server) = (site.read("toolcell.toml"), site.serve());
    amend(&site, &server, PASSWORD, &format!("{PASSWORD}-mistyped"));
    assert_has(&server.log(), "`database`");
    server.call("echo", json!({"text": "a"})).expect("ok");
    let mistyped = site.run(&["call", "echo"]).expect(2).stderr;
    assert_has(&mistyped, "password authentication failed");

    site.write("toolcell.toml", config.replace("postgres://", "mysql://"));
    let foreign = site.run(&["check"]).expect(2).stderr;
    assert_has(&foreign, "toolcell.toml:1: database: expected a URL");
    site.write("toolcell.toml", &config);
    wait_until("the call is recorded", || records(&site, &[]).len() == 1);
    database.stop();
    let down = site.run(&["serve", "--listen", "127.0.0.1:0"]).expect(2).stderr;
    assert_has(&down, "cannot open the PostgreSQL `database`: error connecting");

    let parsed = toolcell_policy::Config::parse(&config, &site.path("toolcell.toml"), &|_| Some("/".into()));
    for text in [mistyped, foreign, down, server.log(), format!("{:?}", parsed.unwrap())] {
        assert!(!text.contains(PASSWORD), "{text}");
    }
    assert!(!site.path(".toolcell/toolcell.db").exists());
}

#[test]
fn the_config_for_kubernetes_serves_and_passes_its_probes() {
    let database = Cluster::new();
    let config = include_str!("../../../deploy/kubernetes/toolcell.toml");
    let site = Site::new(&config.replace("/var/lib/toolcell/state", ".toolcell"))
        .env("DATABASE_URL", &database.database())
        .env("OPERATOR_TOKEN", "the-operators-token")
        .env("AGENT_KEY", "key");
    assert!(site.read("toolcell.toml").contains("state = \".toolcell\""));
    let server = site.serve();
    // A probe names the pod's address, and has no key.
    for probe in ["/healthz", "/readyz"] {
        server.request("GET", probe, &[("host", "pod.test:8722")], &[]).ok();
    }
    assert_eq!(
        server.request("POST", "/v1/tools/datetime", &[("x-api-key", "key")], b"{}").ok()["is_error"],
        false
    );
}
