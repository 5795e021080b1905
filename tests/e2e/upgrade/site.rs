//! A site with the first release's config, lock file and database.

use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use serde_json::{Value, json};
use ureq::http::HeaderMap;

use crate::harness::{Outcome, PATIENCE, Server, Site};
use crate::network::origin::Origin;
use crate::replicas::cluster::Cluster;

const DAY_MILLIS: u64 = 24 * 60 * 60 * 1000;

pub(super) enum Database {
    Sqlite,
    Postgres,
}

pub(super) struct Upgraded {
    pub(super) site: Site,
    /// What the first release was sent, and what it answered and printed.
    pub(super) facts: Value,
    sent: Arc<Mutex<String>>,
    _upstream: Origin,
    _cluster: Option<Cluster>,
}

impl From<Database> for Upgraded {
    fn from(database: Database) -> Self {
        let sent = Arc::default();
        let upstream = upstream(Arc::clone(&sent));
        let site = Site::new(include_str!("released/toolcell.toml")).env("UPSTREAM", &upstream.url);
        site.write("toolcell.lock", include_str!("released/toolcell.lock"));
        site.write("scale.wasm", wat::parse_str(include_str!("released/scale.wat")).unwrap());
        let (facts, cluster) = match database {
            Database::Sqlite => (load_sqlite(&site), None),
            Database::Postgres => {
                let cluster = Cluster::new();
                (load_postgres(&site, &cluster), Some(cluster))
            }
        };
        Self { site, facts, sent, _upstream: upstream, _cluster: cluster }
    }
}

impl Upgraded {
    pub(super) fn serve(&self) -> Host<'_> {
        Host(self.site.serve())
    }

    /// All that the upstream was sent since this was last asked.
    pub(super) fn take_sent(&self) -> String {
        std::mem::take(&mut self.sent.lock().unwrap())
    }
}

/// Its one answer is valid in all three APIs.
fn upstream(sent: Arc<Mutex<String>>) -> Origin {
    let message = json!({"role": "assistant", "content": "Done."});
    let reply =
        json!({"id": "new", "content": [], "output": [], "choices": [{"message": message}]}).to_string();
    Origin::plain(move |_, peer| {
        *sent.lock().unwrap() += &String::from_utf8(peer.body()?).unwrap();
        peer.answer(200, "content-type: application/json\r\n", &reply)
    })
}

fn load_sqlite(site: &Site) -> Value {
    let facts = serde_json::from_str(include_str!("released/sqlite.json")).unwrap();
    let database = rusqlite::Connection::open(site.path(".toolcell/toolcell.db")).unwrap();
    database.execute_batch(include_str!("released/sqlite.sql")).unwrap();
    database.execute_batch(&make_recent(&facts, "journal_use")).unwrap();
    facts
}

fn load_postgres(site: &Site, cluster: &Cluster) -> Value {
    let (facts, url) =
        (serde_json::from_str(include_str!("released/postgresql.json")).unwrap(), cluster.database());
    cluster.write("dump.sql", concat!("\\set ON_ERROR_STOP on\n", include_str!("released/postgresql.sql")));
    cluster.sql(&url, "\\include dump.sql");
    cluster.sql(&url, &make_recent(&facts, "journal"));
    site.write("toolcell.toml", format!("database = '{url}'\n{}", site.read("toolcell.toml")));
    facts
}

/// SQL that moves every time by whole days, to the day before yesterday, so that nothing ever expires.
fn make_recent(facts: &Value, journal: &str) -> String {
    let days = |millis: u64| (millis / DAY_MILLIS).cast_signed();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let by = (days(now) - days(facts["made_at"].as_u64().unwrap()) - 2) * DAY_MILLIS.cast_signed();
    format!(
        "UPDATE {journal} SET used_at = used_at + {by}; UPDATE audit SET time = time + {by};
         UPDATE approvals SET asked_at = asked_at + {by}, expires_at = expires_at + {by}"
    )
}

/// Makes requests as the config's caller.
pub(super) struct Host<'a>(Server<'a>);

/// A reply as it came, since a stored one must be the same to the byte.
pub(super) struct Posted {
    pub(super) status: u16,
    pub(super) body: String,
    headers: HeaderMap,
}

impl Host<'_> {
    pub(super) fn post(&self, path: &str, idempotency_key: Option<&str>, body: &str) -> Posted {
        self.post_with(path, idempotency_key.map(|key| ("idempotency-key", key)).as_slice(), body)
    }

    pub(super) fn post_with(&self, path: &str, headers: &[(&str, &str)], body: &str) -> Posted {
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent: ureq::Agent = agent.timeout_global(Some(PATIENCE)).build().into();
        let request = agent.post(format!("http://{}{path}", self.0.address)).header("x-api-key", "agent-key");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (head, mut body) = request.send(body).unwrap().into_parts();
        Posted { status: head.status.as_u16(), body: body.read_to_string().unwrap(), headers: head.headers }
    }

    pub(super) fn call(&self, tool: &str, input: Value) -> Outcome {
        let reply = self.post(&format!("/v1/tools/{tool}"), None, &input.to_string());
        Outcome(serde_json::from_str(&reply.body).unwrap())
    }
}

impl Posted {
    pub(super) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}
