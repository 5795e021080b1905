//! A million mixed calls with reloads and disconnects, and then a thousand open streams. Every reply is checked.
//!
//! It fails if the host's memory, threads or descriptors exceed their bounds.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use serde_json::json;

use super::memory::{SHARE_TO_RETURN, TIME_TO_RETURN};
use super::{print_table_head, verdict};
use crate::host::Host;
use crate::load::{Client, Streams, block_on, mcp_call, post, tool_call};
use crate::stand_ins::Upstream;
use crate::{Result, guest};

const CALLS: usize = 1_000_000;
const PHASES: usize = 10;
const CONNECTIONS: usize = 16;
const CALLS_PER_RELOAD: usize = 10_000;
const STREAMS: usize = 1000;
const WAVES: usize = 30;
/// For one phase or wave. An answer that never comes must fail the run.
const PATIENCE: Duration = Duration::from_mins(10);
/// After a phase, for the threads of computing guests to end.
const REST: Duration = Duration::from_secs(3);

// Room above what the host holds after the first phase. A thread or a descriptor that each reload leaks exceeds it.
const MEMORY_GROWTH: f64 = 1.25;
const SPARE_THREADS: f64 = 8.0;
const SPARE_DESCRIPTORS: f64 = 8.0;
/// Against the first wave. Later waves find the heap fragmented.
const STREAM_MEMORY_GROWTH: f64 = 1.5;

/// What the host holds at one moment.
#[derive(Clone, Copy)]
struct Usage {
    megabytes: f64,
    threads: f64,
    descriptors: f64,
}

/// The usage after each phase of calls, with each wave of streams open, and at the end.
struct History {
    phases: Vec<Usage>,
    waves: Vec<Usage>,
    end: Usage,
}

fn config(upstream: &Upstream, edition: usize) -> String {
    let (echo, probe, net) = (guest("echo"), guest("probe"), guest("net"));
    format!(
        "{}[plugins.echo]\nsource = {echo:?}\nenv = {{ EDITION = '{edition}' }}\n\
         [plugins.net]\nsource = {net:?}\nkv = true\nenv = {{ EDITION = '{edition}' }}\n\
         [plugins.probe]\nsource = {probe:?}\nlimits = {{ fuel = 2_000_000 }}\n\
         [plugins.small]\nsource = {probe:?}\nlimits = {{ memory = '2MiB' }}\n\
         [plugins.slow]\nsource = {probe:?}\nlimits = {{ timeout = '5ms' }}\n",
        upstream.config()
    )
}

/// The request for call number `n`, and what its reply must hold. None for a client that goes away.
fn call(n: usize) -> (String, Option<String>) {
    let fails = |tool, input, code: &str| (tool_call(tool, input), Some(format!("\"code\":\"{code}\"")));
    let text = format!("call {n};");
    let input = json!({"text": text});
    match (n % 10, n / 10 % 10) {
        (0, 0 | 1) => fails("probe_panic", json!({}), "crashed"),
        (0, 2 | 3) => fails("probe_spin", json!({}), "out_of_fuel"),
        (0, 4) => fails("probe_demand", json!({"what": "timers"}), "crashed"),
        (0, 5) => fails("small_hog", json!({}), "out_of_memory"),
        (0, 6) => fails("slow_sleep", json!({"ms": 60_000}), "timeout"),
        (0, 7) => fails("probe_demand", json!({"what": "udp"}), "denied"),
        (0, 8) => fails("echo", json!({"text": [n]}), "invalid_input"),
        (0, _) => (tool_call("probe_sleep", json!({"ms": 60_000})), None),
        (1, 0) => (tool_call("net_count", json!({"key": "count"})), Some("\"is_error\":false".to_owned())),
        (1..=3, _) => (tool_call("echo", input), Some(text)),
        (4..=6, _) => (mcp_call("echo", input), Some(text)),
        _ => {
            let call = json!({"type": "tool_use", "id": "toolu_1", "name": "echo", "input": input});
            (post("/v1/execute", "", json!({"role": "assistant", "content": [call]})), Some(text))
        }
    }
}

pub(super) fn run(toolcell: &Path) -> Result<()> {
    let (directory, upstream) = (tempfile::tempdir()?, Upstream::start()?);
    let (directory, started) = (directory.path(), Instant::now());
    let host = Host::toolcell(toolcell, directory, &config(&upstream, 0))?;
    print_table_head(&["After", "Seconds", "Resident", "Threads", "Descriptors"]);
    let usage = || -> Result<Usage> {
        let (megabytes, threads) = (host.megabytes("VmRSS")?, host.status("Threads")?);
        Ok(Usage { megabytes, threads, descriptors: host.descriptors()? as f64 })
    };
    let report = |what: String, Usage { megabytes, threads, descriptors }| {
        println!(
            "| {what} | {} | {megabytes:.0} MB | {threads} | {descriptors} |",
            started.elapsed().as_secs()
        );
    };
    let reload = |edition| {
        std::fs::write(directory.join("draft"), config(&upstream, edition))?;
        std::fs::rename(directory.join("draft"), directory.join("toolcell.toml"))
    };
    let history = block_on(async {
        let (next, mut phases, mut waves) = (&Cell::new(0), Vec::new(), Vec::new());
        for end in (1..=PHASES).map(|phase| phase * CALLS / PHASES) {
            let clients = (0..CONNECTIONS).map(|_| make_calls(&host, next, end, &reload));
            tokio::time::timeout(PATIENCE, try_join_all(clients)).await??;
            tokio::time::sleep(REST).await;
            let now = usage()?;
            report(format!("{end} calls"), now);
            phases.push(now);
        }
        let counted = format!("\"text\":\"{}\"", CALLS / 100 + 1);
        Client::connect(host.address).await?.ask(&call(1).0, &counted).await?;
        for wave in 1..=WAVES {
            let opening = Streams::open(host.address, &upstream, wave * STREAMS..(wave + 1) * STREAMS);
            let streams = tokio::time::timeout(PATIENCE, opening).await??;
            let now = usage()?;
            if wave == 1 || wave % 5 == 0 {
                report(format!("{STREAMS} streams open, wave {wave}"), now);
            }
            waves.push(now);
            tokio::time::timeout(PATIENCE, streams.finish()).await??;
        }
        tokio::time::sleep(TIME_TO_RETURN).await;
        let end = usage()?;
        report(format!("All streams closed for {} s", TIME_TO_RETURN.as_secs()), end);
        Ok(History { phases, waves, end })
    })?;
    let log = host.log()?;
    if log.contains("ERROR") {
        return Err("the host logged an error".into());
    }
    println!("\n{} reloads, and no wrong or missing answer\n", log.matches(" reloaded ").count());
    check_bounds(&history)
}

fn check_bounds(History { phases, waves, end }: &History) -> Result<()> {
    let most = |all: &[Usage], part: fn(&Usage) -> f64| all.iter().map(part).fold(0.0, f64::max);
    let (first, before_streams) = (phases[0], phases[PHASES - 1].megabytes);
    let (threads, descriptors) = (first.threads + SPARE_THREADS, first.descriptors + SPARE_DESCRIPTORS);
    let with_streams = most(waves, |it| it.megabytes);
    let may_keep = (with_streams - before_streams) * (1.0 - SHARE_TO_RETURN);
    let bounds = [
        ("MB between calls", most(phases, |it| it.megabytes), first.megabytes * MEMORY_GROWTH),
        ("Threads between calls", most(phases, |it| it.threads), threads),
        ("Descriptors between calls", most(phases, |it| it.descriptors), descriptors),
        ("MB with streams open", with_streams, waves[0].megabytes * STREAM_MEMORY_GROWTH),
        ("Threads with streams open", most(waves, |it| it.threads), threads),
        // A stream has a connection to its client and one to the upstream, whose pool may open a few spare ones.
        (
            "Descriptors with streams open",
            most(waves, |it| it.descriptors),
            descriptors + 2.1 * STREAMS as f64,
        ),
        ("MB at the end", end.megabytes, before_streams + may_keep),
        ("Threads at the end", end.threads, threads),
        ("Descriptors at the end", end.descriptors, descriptors),
    ];
    print_table_head(&["Measure", "At most", "Bound"]);
    for (name, value, bound) in bounds {
        println!("| {name} | {value:.0} | {} |", verdict(&format!("≤ {bound:.0}"), value <= bound));
    }
    println!();
    let missed: Vec<_> =
        bounds.iter().filter(|(_, value, bound)| value > bound).map(|(name, ..)| *name).collect();
    if missed.is_empty() {
        Ok(())
    } else {
        Err(format!("the host exceeded these bounds: {}", missed.join("; ")).into())
    }
}

async fn make_calls(
    host: &Host,
    next: &Cell<usize>,
    end: usize,
    reload: &impl Fn(usize) -> std::io::Result<()>,
) -> Result<()> {
    let mut client = Client::connect(host.address).await?;
    while next.get() < end {
        let n = next.replace(next.get() + 1);
        if n % CALLS_PER_RELOAD == CALLS_PER_RELOAD / 2 {
            reload(n)?;
        }
        match call(n) {
            (request, Some(expected)) => _ = client.ask(&request, &expected).await?,
            (request, None) => {
                client.send(&request).await?;
                tokio::time::sleep(Duration::from_millis(2)).await;
                client = Client::connect(host.address).await?;
            }
        }
    }
    Ok(())
}
