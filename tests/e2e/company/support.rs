//! An API for the `net` guest, and ways to look for a secret in all that a host has kept.

use std::fs;
use std::io;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Outcome, Server, Site};
use crate::network::authority::Authority;
use crate::network::origin::{Origin, Peer, Request};
use crate::replicas::cluster::Cluster;

/// What the guest reads where [`Api::echoing`] repeats its secret.
pub(super) const MASKED: &str = "authorization: ********";
pub(super) const ECHO: &str = "[plugins.echo]\nsource = '${GUESTS}/echo.wasm'\n";

/// An HTTPS origin, and the authority that a host must trust for it.
pub(super) struct Api {
    pub(super) origin: Origin,
    pub(super) ca: String,
}

impl Api {
    pub(super) fn new(
        script: impl Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::named("127.0.0.1", script)
    }

    pub(super) fn named(
        host: &str,
        script: impl Fn(&Request, &mut Peer) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let authority = Authority::new("the company");
        Self { origin: Origin::tls(host, authority.issue(host), script), ca: authority.pem() }
    }

    /// It answers with the request's own head.
    pub(super) fn echoing() -> Self {
        Self::new(|request, peer| peer.reply(200, "", &request.head))
    }

    /// A host whose plugin `net` has a secret with `fields` for it. `top` goes before all tables.
    pub(super) fn site(&self, top: &str, fields: &str) -> Site {
        let url = &self.origin.url;
        let site = Site::new(&format!(
            "flow.mode = 'off'\nca_file = 'ca.pem'\n{top}\n[plugins.net]\nsource = '${{GUESTS}}/net.wasm'\n\
             http = ['{url}']\nsecrets = [{{ origin = '{url}', {fields} }}]\n"
        ));
        site.write("ca.pem", &self.ca);
        site
    }

    pub(super) fn input(&self) -> Value {
        json!({"url": self.origin.at("/")})
    }

    #[track_caller]
    pub(super) fn fetch(&self, server: &Server, headers: &[(&str, &str)]) -> Outcome {
        crate::bridges::servers::call_with(server, headers, "net_fetch", self.input())
    }

    /// The whole result of a call that must get a 200.
    #[track_caller]
    pub(super) fn get(&self, server: &Server, headers: &[(&str, &str)]) -> String {
        let outcome = self.fetch(server, headers).expect("ok");
        assert_eq!(outcome.receipt()["requests"][0]["status"], 200);
        outcome.0.to_string()
    }

    /// The bearer token of each request that it got.
    pub(super) fn tokens(&self) -> Vec<String> {
        self.origin.requests().iter().map(bearer).collect()
    }
}

pub(super) fn bearer(request: &Request) -> String {
    request.header("authorization").concat().trim_start_matches("Bearer ").to_owned()
}

pub(super) fn edit(site: &Site, from: &str, to: &str) {
    let config = site.read("toolcell.toml");
    assert!(config.contains(from), "{from} in {config}");
    site.replace("toolcell.toml", config.replace(from, to));
}

fn bytes_under(folder: &Path) -> Vec<u8> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read =
        |path: std::path::PathBuf| if path.is_dir() { bytes_under(&path) } else { fs::read(path).unwrap() };
    paths.filter(|path| !path.ends_with("compiled")).flat_map(read).collect()
}

/// Every byte of `state`, and every row of the site's PostgreSQL database, with `bytea` as hex.
pub(super) fn all_that_is_stored(site: &Site, cluster: Option<&Cluster>) -> String {
    let mut stored = String::from_utf8_lossy(&bytes_under(&site.path(".toolcell"))).into_owned();
    if let Some(cluster) = cluster {
        let config: toml::Table = site.read("toolcell.toml").parse().unwrap();
        let url = config["database"].as_str().unwrap();
        for table in cluster.sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'").lines() {
            stored += &cluster.sql(url, &format!("SELECT whole::text FROM {table} whole"));
        }
    }
    stored
}

pub(super) fn hex(text: &str) -> String {
    text.bytes().map(|byte| format!("{byte:02x}")).collect()
}

/// The guest reports what it read as hex, and so does PostgreSQL.
fn holds(text: &str, secret: &str) -> bool {
    [secret, &hex(secret), &hex(&hex(secret))].iter().any(|form| text.contains(form))
}

/// Fails if `text` has any of `secrets`, or lacks `proof`, which shows that it is the right place to look.
#[track_caller]
pub(super) fn assert_holds_none(text: &str, proof: &str, secrets: &[impl AsRef<str>]) {
    assert!(holds(text, proof) && !secrets.is_empty(), "{proof} is not in {text:.2000}");
    for secret in secrets {
        assert!(!holds(text, secret.as_ref()), "{} is in {text:.2000}", secret.as_ref());
    }
}
