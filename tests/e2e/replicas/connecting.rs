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
