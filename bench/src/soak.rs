//! A million mixed calls with reloads and disconnects, and then a thousand open streams. Every reply is checked.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::client::{Client, block_on, mcp_call, post};
use crate::host::Host;
use crate::upstream::{FIRST_TOKEN, LAST_TOKEN, Upstream};
use crate::{Result, guest};

const CALLS: usize = 1_000_000;
const PHASES: usize = 10;
const CONNECTIONS: usize = 16;
const CALLS_PER_RELOAD: usize = 10_000;
const STREAMS: usize = 1000;
const WAVES: usize = 30;
/// For one phase or wave. An answer that never comes must fail the run.
const PATIENCE: Duration = Duration::from_mins(10);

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
    let direct = |tool: &str, input: Value| post(&format!("/v1/tools/{tool}"), "", input);
    let fails = |tool, input, code: &str| (direct(tool, input), Some(format!("\"code\":\"{code}\"")));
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
        (0, _) => (direct("probe_sleep", json!({"ms": 60_000})), None),
        (1, 0) => (direct("net_count", json!({"key": "count"})), Some("\"is_error\":false".to_owned())),
        (1..=3, _) => (direct("echo", input), Some(text)),
        (4..=6, _) => (mcp_call("echo", input), Some(text)),
        _ => {
            let call = json!({"type": "tool_use", "id": "toolu_1", "name": "echo", "input": input});
            (post("/v1/execute", "", json!({"role": "assistant", "content": [call]})), Some(text))
        }
    }
}

pub(crate) fn run(toolcell: &Path) -> Result<()> {
    let (directory, upstream) = (tempfile::tempdir()?, Upstream::start()?);
    let (directory, started) = (directory.path(), Instant::now());
    let host = Host::toolcell(toolcell, directory, &config(&upstream, 0))?;
    println!("| After | Seconds | Resident | Threads | Descriptors |\n|---|---|---|---|---|");
    let report = |what: String| -> Result<()> {
        let (memory, threads, descriptors) =
            (host.megabytes("VmRSS")?, host.status("Threads")?, host.descriptors()?);
        println!("| {what} | {} | {memory:.0} MB | {threads} | {descriptors} |", started.elapsed().as_secs());
        Ok(())
    };
    let reload = |edition| {
        std::fs::write(directory.join("draft"), config(&upstream, edition))?;
        std::fs::rename(directory.join("draft"), directory.join("toolcell.toml"))
    };
    block_on(async {
        let next = &Cell::new(0);
        for end in (1..=PHASES).map(|phase| phase * CALLS / PHASES) {
            let clients = (0..CONNECTIONS).map(|_| make_calls(&host, next, end, &reload));
            tokio::time::timeout(PATIENCE, try_join_all(clients)).await??;
            tokio::time::sleep(Duration::from_millis(300)).await;
            report(format!("{end} calls"))?;
        }
        let counted = format!("\"text\":\"{}\"", CALLS / 100 + 1);
        Client::connect(host.address).await?.ask(&call(1).0, &counted).await?;
        for wave in 1..=WAVES {
            upstream.is_flowing.send_replace(false);
            let opening = try_join_all((0..STREAMS).map(|n| open_stream(&host, wave * STREAMS + n)));
            let mut streams = tokio::time::timeout(PATIENCE, opening).await??;
            if wave == 1 || wave % 5 == 0 {
                report(format!("{STREAMS} streams open, wave {wave}"))?;
            }
            upstream.is_flowing.send_replace(true);
            let ending = streams.iter_mut().map(|stream| async {
                stream.read_until(LAST_TOKEN).await?;
                stream.read_rest("message_stop").await.map(drop)
            });
            tokio::time::timeout(PATIENCE, try_join_all(ending)).await??;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
        report("All streams closed".to_owned())
    })?;
    let log = host.log()?;
    if log.contains("ERROR") {
        return Err("the host logged an error".into());
    }
    println!("\n{} reloads, and no wrong or missing answer\n", log.matches(" reloaded ").count());
    Ok(())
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

async fn open_stream(host: &Host, n: usize) -> Result<Client> {
    let body = json!({"stream": true, "model": "m", "max_tokens": 999, "messages": [{"role": "user", "content": n.to_string()}]});
    let mut client = Client::connect(host.address).await?;
    client.send(&post("/v1/messages", "", body)).await?;
    client.read_head().await?;
    client.read_until(FIRST_TOKEN).await?;
    Ok(client)
}
