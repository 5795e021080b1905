//! Healthy plugins' calls over HTTP while another plugin's guests spin on every core.

use std::cell::Cell;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use futures::future::{try_join, try_join_all};
use serde_json::{Value, json};

use super::{PAUSE, sample, was_abandoned};
use crate::benchmarks::{print_table_head, verdict};
use crate::host::Host;
use crate::load::{Call, Client, Outcome, Samples, block_on, tool_call};
use crate::stand_ins::Api;
use crate::tree::{RARE_NAME, RARE_NAME_LINES};
use crate::{Result, guest, tree};

const SPINNERS: [usize; 3] = [0, 8, 32];
const ECHO_TIME: Duration = Duration::from_secs(3);
const WORK_TIME: Duration = Duration::from_millis(1500);
/// For the spinners to start.
const HEAD_START: Duration = Duration::from_millis(200);
const TARGET: f64 = 2.0;

const KEYS: usize = 5000;
/// The most that the host takes in one batch.
const KEYS_PER_BATCH: usize = 1000;

/// What was measured beside one number of spinners.
struct Phase {
    spinners: usize,
    echo: Samples,
    work: Vec<Samples>,
    refused_spinners: usize,
}

pub(super) fn run(toolcell: &Path) -> Result<()> {
    let (directory, api) = (tempfile::tempdir()?, Api::start()?);
    let (echo, net, probe) = (guest("echo"), guest("net"), guest("probe"));
    // A short timeout, so that new spinners keep arriving, as they would from a hostile plugin.
    let config = format!(
        "{}{}[plugins.echo]\nsource = {echo:?}\n[plugins.net]\nsource = {net:?}\nkv = true\n\
         [plugins.probe]\nsource = {probe:?}\nlimits = {{ timeout = '1s', fuel = 1_000_000_000_000 }}",
        tree::generate(directory.path())?,
        api.plugin_config(),
    );
    let host = Host::toolcell(toolcell, directory.path(), &config)?;
    let work = [
        ("`files_search` over 2,000 files", block_on(search(host.address))?),
        ("A listing of 5,000 stored keys", block_on(listing(host.address))?),
        ("A fetch of 2 MB", api.large_download()),
    ];
    let phases = SPINNERS.into_iter().map(|spinners| block_on(measure(host.address, spinners, &work)));
    let mut phases = phases.collect::<Result<Vec<_>>>()?;
    print_echo(&mut phases);
    print_work(&mut phases, &work)
}

/// Checks one search's result, which every later one must then equal.
async fn search(address: SocketAddr) -> Result<Call> {
    let request = tool_call("files_search", json!({"pattern": RARE_NAME}));
    let reply: Value = serde_json::from_str(Client::connect(address).await?.ask(&request, RARE_NAME).await?)?;
    let expected = reply["content"][0]["text"].to_string();
    if expected.matches(RARE_NAME).count() != RARE_NAME_LINES {
        return Err(format!("a search did not find {RARE_NAME_LINES} lines: {expected}").into());
    }
    Ok(Call { request, expected })
}

/// Stores the keys that the call lists.
async fn listing(address: SocketAddr) -> Result<Call> {
    let mut client = Client::connect(address).await?;
    let keys: Vec<_> = (0..KEYS).map(|n| format!("notes/{n:05}")).collect();
    for batch in keys.chunks(KEYS_PER_BATCH) {
        let input = json!({"name": "default", "set": batch, "delete": [], "get": []});
        client.ask(&tool_call("net_many", input), "\"is_error\":false").await?;
    }
    // The tool's text is JSON, and the reply holds it as a string.
    let expected = Value::String(json!(keys).to_string()).to_string();
    Ok(Call { request: tool_call("net_keys", json!({})), expected })
}

async fn measure(address: SocketAddr, spinners: usize, work: &[(&str, Call)]) -> Result<Phase> {
    let (is_over, refused) = (&Cell::new(false), &Cell::new(0));
    let spin = |_| async move {
        let (mut client, request) = (Client::connect(address).await?, tool_call("probe_spin", json!({})));
        while !is_over.get() {
            if client.call(&request, "\"code\":\"timeout\"").await? == Outcome::Refused {
                refused.set(refused.get() + 1);
                tokio::time::sleep(PAUSE).await;
            }
        }
        Result::Ok(())
    };
    let healthy = async {
        tokio::time::sleep(HEAD_START).await;
        let echo = Call {
            request: tool_call("echo", json!({"text": "healthy"})),
            expected: "\"text\":\"healthy\"".to_owned(),
        };
        let (echo, mut all) = (sample(address, &echo, ECHO_TIME).await?, Vec::new());
        for (_, call) in work {
            all.push(sample(address, call, WORK_TIME).await?);
        }
        is_over.set(true);
        Ok((echo, all))
    };
    let ((echo, work), _) = try_join(healthy, try_join_all((0..spinners).map(spin))).await?;
    Ok(Phase { spinners, echo, work, refused_spinners: refused.get() })
}

fn print_echo(phases: &mut [Phase]) {
    println!("A healthy echo over HTTP, beside spinning guests, {} s each\n", ECHO_TIME.as_secs());
    print_table_head(&[
        "Spinning guests",
        "Spinners refused",
        "Healthy calls",
        "Refused",
        "Median",
        "p99",
        "Slowest",
        "p99 against none",
    ]);
    let [alone] = phases[0].echo.milliseconds([99]);
    for Phase { spinners, echo, refused_spinners, .. } in phases {
        let [median, p99, slowest] = echo.milliseconds([50, 99, 100]);
        let (calls, refused, ratio) = (echo.count(), echo.refused, p99 / alone);
        println!(
            "| {spinners} | {refused_spinners} | {calls} | {refused} | {median:.2} ms | {p99:.2} ms | {slowest:.2} ms | {ratio:.1}× |"
        );
    }
    println!();
}

fn print_work(phases: &mut [Phase], work: &[(&str, Call)]) -> Result<()> {
    let cores = std::thread::available_parallelism()?.get() as f64;
    println!(
        "Real work beside spinning guests. A fair share takes (spinners + 1) / cores times as long as alone\n"
    );
    print_table_head(&[
        "Call",
        "Spinning guests",
        "Calls",
        "Refused",
        "Median alone",
        "Median",
        "Slowest",
        "Against alone",
        "Against a fair share",
        "Target",
    ]);
    for (index, (name, _)) in work.iter().enumerate() {
        let [alone] = phases[0].work[index].milliseconds([50]);
        for Phase { spinners, work, .. } in &mut phases[1..] {
            let samples = &mut work[index];
            let ([median, slowest], calls, refused) =
                (samples.milliseconds([50, 100]), samples.count(), samples.refused);
            let slowdown = median / alone;
            let ratio = slowdown / ((*spinners + 1) as f64 / cores).max(1.0);
            let is_met = ratio <= TARGET && refused == 0 && !was_abandoned(slowest);
            println!(
                "| {name} | {spinners} | {calls} | {refused} | {alone:.1} ms | {median:.1} ms | {slowest:.1} ms | {slowdown:.1}× | {ratio:.2}× | {} |",
                verdict("≤ 2×", is_met)
            );
        }
    }
    println!();
    Ok(())
}
