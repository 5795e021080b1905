//! The host's memory: under calls that take all they may, after many streams, and idle.

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::{print_table_head, verdict};
use crate::host::Host;
use crate::load::{Burst, Call, Client, Streams, block_on, get, tool_call};
use crate::stand_ins::Upstream;
use crate::{Result, guest};

const CALLS: usize = 64;
const STREAMS: usize = 2000;
const PATIENCE: Duration = Duration::from_secs(70);
const IDLE_TARGET_MB: f64 = 50.0;

/// This long after its streams have closed, a host must have returned this share of what they took.
pub(super) const TIME_TO_RETURN: Duration = Duration::from_secs(15);
pub(super) const SHARE_TO_RETURN: f64 = 0.75;

pub(super) fn run(toolcell: &Path) -> Result<()> {
    greedy_calls(toolcell)?;
    streams(toolcell)?;
    idle(toolcell)
}

fn greedy_calls(toolcell: &Path) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let plugins =
        format!("[plugins.work]\nsource = {:?}\n[plugins.echo]\nsource = {:?}", guest("work"), guest("echo"));
    let take = Call {
        request: tool_call("work_hold", json!({"mebibytes": 120, "ms": 500})),
        expected: "held 120 MiB".to_owned(),
    };
    let give = Call {
        request: tool_call("echo", json!({"text": "x".repeat(1024), "times": 100 << 10})),
        expected: "The output was cut at its limit".to_owned(),
    };
    println!("{CALLS} calls at once, each with a limit of 128 MiB. Each row has a new host\n");
    print_table_head(&[
        "Each call",
        "`memory`",
        "Succeeded",
        "Others",
        "Last answer",
        "Peak memory",
        "Budget",
        "Ratio",
        "Target",
    ]);
    for (setting, line) in [("The default", ""), ("1 GiB", "memory = '1GiB'\n")] {
        let mut has_budget = true;
        for (name, call) in [("Holds 120 MiB for 0.5 s", &take), ("Returns 100 MiB", &give)] {
            let host = Host::restarted(toolcell, directory.path(), &format!("{line}{plugins}"))?;
            let tally =
                block_on(async { Burst::connect(host.address, CALLS).await?.send(call, PATIENCE).await })?;
            let (peak, budget) = (host.megabytes("VmHWM")?, block_on(budget_megabytes(&host))?);
            has_budget = budget.is_some();
            println!(
                "| {name} | {setting} | {} | {} | {:.1} s | {peak:.0} MB | {} | {} |",
                tally.succeeded,
                tally.others(),
                tally.time.as_secs_f64(),
                budget
                    .map_or("None | ".to_owned(), |budget| format!("{budget:.0} MB | {:.2}×", peak / budget)),
                verdict("Within the budget", budget.is_some_and(|budget| peak <= budget)),
            );
        }
        // A build without a budget refuses the setting.
        if !has_budget {
            break;
        }
    }
    println!();
    Ok(())
}

async fn budget_megabytes(host: &Host) -> Result<Option<f64>> {
    let mut client = Client::connect(host.address).await?;
    let metrics = client.ask(&get("/metrics"), "toolcell_ready").await?;
    let bytes = metrics.lines().find_map(|line| line.strip_prefix("toolcell_memory_budget_bytes "));
    Ok(bytes.map(str::parse::<f64>).transpose()?.map(|bytes| bytes / 1e6))
}

fn streams(toolcell: &Path) -> Result<()> {
    let (directory, upstream) = (tempfile::tempdir()?, Upstream::start()?);
    let config = format!("{}[plugins.echo]\nsource = {:?}", upstream.config(), guest("echo"));
    let host = Host::restarted(toolcell, directory.path(), &config)?;
    let (before, open) = block_on(async {
        // The first stream brings the gateway's code into memory, which is no growth to return.
        Streams::open(host.address, &upstream, 0..1).await?.finish().await?;
        let before = host.megabytes("VmRSS")?;
        let opening = Streams::open(host.address, &upstream, 1..1 + STREAMS);
        let streams = tokio::time::timeout(PATIENCE, opening).await??;
        let open = host.megabytes("VmRSS")?;
        tokio::time::timeout(PATIENCE, streams.finish()).await??;
        Ok((before, open))
    })?;
    std::thread::sleep(TIME_TO_RETURN);
    let after = host.megabytes("VmRSS")?;
    let returned = (open - after) / (open - before);
    println!("Resident memory around {STREAMS} open gateway streams\n");
    print_table_head(&["Before", "Open", "Each stream", "15 s after closing", "Growth returned", "Target"]);
    println!(
        "| {before:.0} MB | {open:.0} MB | {:.0} KB | {after:.0} MB | {:.0}% | {} |\n",
        (open - before) * 1000.0 / STREAMS as f64,
        returned * 100.0,
        verdict("≥ 75%", returned >= SHARE_TO_RETURN),
    );
    Ok(())
}

fn idle(toolcell: &Path) -> Result<()> {
    println!("Idle, 2 s after a restart\n");
    print_table_head(&["Built-ins", "Resident", "Mapped files in that", "Target"]);
    for (title, has_code) in [("All but `code`", false), ("All", true)] {
        let directory = tempfile::tempdir()?;
        let names =
            toolcell_builtins::ALL.iter().map(|it| it.name).filter(|name| has_code || *name != "code");
        let config: String =
            names.map(|name| format!("[plugins.{name}]\nsource = 'builtin:{name}'\n")).collect();
        let host = Host::restarted(toolcell, directory.path(), &config)?;
        std::thread::sleep(Duration::from_secs(2));
        let (resident, files) = (host.megabytes("VmRSS")?, host.megabytes("RssFile")?);
        let verdict = (!has_code).then(|| verdict("≤ 50 MB", resident <= IDLE_TARGET_MB));
        println!("| {title} | {resident:.1} MB | {files:.1} MB | {} |", verdict.unwrap_or_default());
    }
    println!();
    Ok(())
}
