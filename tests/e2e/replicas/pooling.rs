//! Replicas behind PgBouncer in transaction mode.

use serde_json::json;

use super::NET;
use super::cluster::Cluster;
use super::pooler::{CONNECTIONS, Pooler};
use crate::harness::Site;
use crate::operating::records;

#[test]
fn two_replicas_work_through_pgbouncer_and_leave_nothing_in_its_connections() {
    let cluster = Cluster::new();
    let (direct, pooler) = (cluster.database(), Pooler::before(&cluster));
    let url = pooler.url(&direct);
    let site = Site::new(&format!("database = '{url}'\n{NET}"));
    let one = site.serve();
    assert_eq!(cluster.sql(&direct, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"), "0");
    let two = site.serve();
    std::thread::scope(|threads| {
        for replica in [&one, &two].repeat(3) {
            threads.spawn(move || {
                (0..10).for_each(|_| drop(replica.call("net_count", json!({"key": "n"})).expect("ok")))
            });
        }
    });
    assert_eq!(two.call("net_count", json!({"key": "n"})).text(), "61");
    assert_eq!(records(&site, &[]).len(), 61);

    drop((one, two));
    // PgBouncer itself sets the name, for each client.
    let left = "SELECT name FROM pg_settings WHERE source = 'session' AND name != 'application_name'
                UNION ALL SELECT statement FROM pg_prepared_statements";
    for _ in 0..2 * CONNECTIONS {
        assert_eq!(cluster.sql(&url, left), "");
    }
}
