//! The same call with and without side effects. Only the first waits for its audit record to reach the disk.

// The tests' server. The benchmark needs only part of it.
#[allow(dead_code)]
#[path = "../../../host/store/tests/all/cluster.rs"]
pub(super) mod cluster;

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Instant;

use serde_json::json;

use self::cluster::Cluster;
use super::{print_table_head, verdict};
use crate::host::Host;
use crate::load::{Job, Samples, take_turns, tool_call};
use crate::{Result, TEXT, guest};

const ROUNDS: usize = 3;
const TARGET: f64 = 0.6;

pub(super) fn run(toolcell: &Path) -> Result<()> {
    println!("An echo over `/v1/tools`, declared read-only or not, {ROUNDS} s each\n");
    print_table_head(&[
        "Database",
        "Connections",
        "Calls/s without effects",
        "With effects",
        "Median with effects",
        "p99",
        "Refused",
        "Ratio",
        "Target",
    ]);
    compare(toolcell, "SQLite", "")?;
    let cluster = durable_cluster()?;
    compare(toolcell, "PostgreSQL", &format!("database = '{}'\n", cluster.database()))?;
    drop(cluster);
    println!("\nThe disk's median `fdatasync` after a small append: {:.2} ms\n", sync_milliseconds()?);
    Ok(())
}

fn compare(toolcell: &Path, database: &str, config: &str) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let config = format!("{config}[plugins.work]\nsource = {:?}", guest("work"));
    let host = Host::toolcell(toolcell, directory.path(), &config)?;
    for connections in [16, 64] {
        let job = |tool| Job::new(&host, vec![tool_call(tool, json!({"text": TEXT})); connections], TEXT);
        let [without, mut with] = take_turns([&mut job("work_look"), &mut job("work_change")], ROUNDS)?;
        let (base, rate) = (without.calls_per_second(), with.calls_per_second());
        let [median, p99] = with.samples.milliseconds([50, 99]);
        let (ratio, refused) = (rate / base, without.samples.refused + with.samples.refused);
        println!(
            "| {database} | {connections} | {base:.0} | {rate:.0} | {median:.2} ms | {p99:.2} ms | {refused} | {ratio:.2}× | {} |",
            verdict("≥ 0.6×", ratio >= TARGET && refused == 0)
        );
    }
    Ok(())
}

/// The tests' server starts with `fsync` off.
fn durable_cluster() -> Result<Cluster> {
    let cluster = Cluster::new();
    let url = cluster.database();
    cluster.sql(&url, "ALTER SYSTEM SET fsync = on");
    cluster.stop();
    cluster.start();
    if cluster.sql(&url, "SHOW fsync") == "on" { Ok(cluster) } else { Err("PostgreSQL has fsync off".into()) }
}

/// In the temporary directory, where both databases are.
fn sync_milliseconds() -> Result<f64> {
    let directory = tempfile::tempdir()?;
    let (mut file, mut samples) = (File::create(directory.path().join("appended"))?, Samples::default());
    for _ in 0..200 {
        file.write_all(&[b'x'; 512])?;
        let started = Instant::now();
        file.sync_data()?;
        samples.add(started.elapsed());
    }
    Ok(samples.percentile(50) / 1000.0)
}
