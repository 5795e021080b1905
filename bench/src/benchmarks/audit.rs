//! The console's filters and look-ups over a million records, beside its first page.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use toolcell_policy::Config;
use toolcell_runtime::{open_store, time_text};
use toolcell_store::Record;

use super::effects::cluster::Cluster;
use super::{print_table_head, verdict};
use crate::Result;
use crate::host::Host;
use crate::load::{Client, Samples, block_on};

const RECORDS: i64 = 1_000_000;
const ROUNDS: usize = 10;
const TARGET_MS: f64 = 100.0;
const TOKEN: &str = "the-token-of-the-operator";
/// The record that the look-ups are for. It is near the start, so a search from the end must pass all the others.
const OLD: i64 = 1000;

pub(super) fn run(toolcell: &Path) -> Result<()> {
    let start = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64 - 100 * RECORDS;
    let old = record(start, OLD);
    let minute = format!("since={}&until={}", time_text(old.time), time_text(old.time + 60_000));
    let queries = [
        ("The first page", "calls".to_owned(), "call_id"),
        ("A call by its id", format!("calls/{}", old.call_id), "receipt"),
        ("An id that no call has", "calls?call_id=call_0".to_owned(), "[]"),
        ("One caller's calls in an early minute", format!("calls?caller=caller-1&{minute}"), "caller-1"),
        ("A caller with one call", "calls?caller=removed".to_owned(), "removed"),
        ("The one call with a refusal", "calls?refusals=true".to_owned(), "removed"),
        ("One user's errors", "calls?user=user-0&errors=true".to_owned(), "timeout"),
        ("Five filters, each common, that no call has together", NO_MATCH.to_owned(), "[]"),
        ("The newest conversations", "conversations".to_owned(), "last_tool"),
        ("One user's conversations", "conversations?user=user-7".to_owned(), "user-7"),
        ("An early conversation, whole", format!("conversations/{}", OLD + 20), "rises"),
    ];
    let cluster = Cluster::new();
    let on_sqlite = measure(toolcell, "", start, &queries)?;
    let on_postgres = measure(toolcell, &format!("database = '{}'\n", cluster.database()), start, &queries)?;
    println!(
        "The operator's routes over {RECORDS} records: the median and the slowest of {ROUNDS} requests\n"
    );
    print_table_head(&["Request", "SQLite", "PostgreSQL", "Target"]);
    for (((name, ..), sqlite), postgres) in queries.iter().zip(on_sqlite).zip(on_postgres) {
        let [one, other] =
            [sqlite, postgres].map(|[median, slowest]| format!("{median:.1} ms, {slowest:.1} ms"));
        println!(
            "| {name} | {one} | {other} | {} |",
            verdict("< 100 ms", sqlite[1].max(postgres[1]) < TARGET_MS)
        );
    }
    println!();
    Ok(())
}

const NO_MATCH: &str = "calls?caller=caller-1&user=user-2&plugin=files&tool=files_1&outcome=ok";

/// Ten calls a second, in conversations of ten, from four callers and a thousand users. One call in fifty fails.
fn record(start: i64, n: i64) -> Record {
    let (conversation, hash) = (n / 10, format!("sha256:{:064x}", 7));
    let call_id = format!("call_{:024x}", (n as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let refusal = if n == OLD { r#"{"access":"kv","target":"a","reason":"b","fix":null}"# } else { "" };
    let receipt = format!(
        r#"{{"call_id":"{call_id}","plugin":"files","digest":"{hash}","fuel_used":123456,"peak_memory":1179648,"duration_ms":1.5,"requests":[],"reads":[{{"access":"dirs","target":"/data/notes.txt"}}],"writes":[],"marks":["untrusted"],"holds":[],"refusals":[{refusal}],"usage":{{}}}}"#
    );
    Record {
        time: start + 100 * n,
        call_id,
        caller: if n == OLD { "removed".into() } else { format!("caller-{}", conversation % 4) },
        user: Some(format!("user-{}", conversation % 1000)),
        conversation: Some(format!("conversation-{conversation}")),
        plugin: "files".into(),
        tool: format!("files_{}", n % 7),
        outcome: if n % 50 == 0 { "timeout" } else { "ok" }.into(),
        input_digest: hash.clone(),
        digest: hash,
        receipt: Some(receipt),
        ..Record::default()
    }
}

fn measure(
    toolcell: &Path,
    database: &str,
    start: i64,
    queries: &[(&str, String, &str)],
) -> Result<Vec<[f64; 2]>> {
    let directory = tempfile::tempdir()?;
    let text = format!("{database}audit.size = '4GiB'\nadmin.token = '{TOKEN}'");
    let config = Config::parse(&text, &directory.path().join("toolcell.toml"), &|_| None)?;
    let indexing = block_on(async {
        let store = open_store(&config).await?;
        for first in (1..=RECORDS).step_by(2000) {
            store.append((first..first + 2000).map(|n| record(start, n)).collect(), false).await?;
        }
        let began = Instant::now();
        store.index_records().await?;
        Ok::<Duration, _>(began.elapsed())
    })?;
    println!(
        "Indexing them all on {} took {indexing:.1?}.\n",
        if database.is_empty() { "SQLite" } else { "PostgreSQL" }
    );
    let host = Host::toolcell(toolcell, directory.path(), &text)?;
    block_on(async {
        let (mut client, mut figures) = (Client::connect(host.address).await?, Vec::new());
        for (_, path, expected) in queries {
            let request = format!(
                "GET /admin/{path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {TOKEN}\r\n\r\n"
            );
            let mut samples = Samples::default();
            for _ in 0..ROUNDS {
                let began = Instant::now();
                client.ask(&request, expected).await?;
                samples.add(began.elapsed());
            }
            figures.push(samples.milliseconds([50, 100]));
        }
        Ok(figures)
    })
}
