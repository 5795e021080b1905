//! Ordinary work, with every kind of outside input. The Python and TypeScript plugins beside this one do the same.

use std::hash::{BuildHasher, RandomState};
use std::time::{Instant, UNIX_EPOCH};

use toolcell_sdk::{Need, Result, http, kv, plugin, tool};

plugin! {
    name: "everyday",
    tools: [report, total],
    needs: [
        Need::http("http://127.0.0.1:*", "Fetches pages"),
        Need::write_dir("/data", "Reads notes"),
        Need::key_value("Counts reports"),
    ],
}

/// Reports the time, a random number, two pages, a folder, a file and a count.
#[tool]
fn report(
    /// The page to fetch.
    url: String,
) -> Result<String> {
    let (began, random) = (Instant::now(), RandomState::new().hash_one(0));
    let pages = http::get(&url).send()?.text()? + &http::get(url + "?again").send()?.text()?;
    let names = Vec::from_iter(std::fs::read_dir("/data")?.flatten().map(|entry| entry.file_name()));
    let note = std::fs::read_to_string("/data/note.txt")?;
    std::fs::write("/data/note.txt", note.clone() + "!")?;
    let (now, count) = (UNIX_EPOCH.elapsed()?, kv::increment("reports", 1)?);
    Ok(format!("{now:?} {:?} {random} {names:?} {note} count={count} {pages}", began.elapsed()))
}

/// Adds up the third column of `/data/rows.csv`.
#[tool(read_only)]
fn total() -> Result<u64> {
    let rows = std::fs::read_to_string("/data/rows.csv")?;
    rows.lines().skip(1).map(|row| Ok(row.split(',').nth(2).unwrap_or_default().parse::<u64>()?)).sum()
}
