//! Calls over HTTP: toolcell, the floor behind axum, and ACT, taking turns.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use futures::future::try_join_all;
use serde_json::json;

use super::{print_table_head, verdict};
use crate::host::Host;
use crate::load::{Job, Session, block_on, mcp_call, post, take_turns};
use crate::stand_ins::Collector;
use crate::{Result, TEXT, floors, guest};

const CONNECTIONS: usize = 16;
const ROUNDS: usize = 4;
/// The host exports a batch that is not full after 5 seconds.
const LAST_EXPORT: Duration = Duration::from_secs(6);

pub(super) fn run(toolcell: &Path) -> Result<()> {
    let (directory, traced_directory, collector) =
        (tempfile::tempdir()?, tempfile::tempdir()?, Collector::start()?);
    let (directory, config) = (directory.path(), format!("[plugins.echo]\nsource = {:?}", guest("echo")));
    let act = start_act(directory)?;
    let floor = Host::start(directory, Command::new(std::env::current_exe()?).arg(floors::SERVE_COMMAND))?;
    let host = Host::toolcell(toolcell, directory, &config)?;
    let tracing = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector.endpoint())];
    let traced_host = Host::toolcell_with_env(toolcell, traced_directory.path(), &config, &tracing)?;

    let input = json!({"text": TEXT});
    let turn = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "echo", "input": input}]});
    let sessions =
        block_on(try_join_all((0..CONNECTIONS).map(|_| Session::open(host.address, "echo", &input))))?;
    let job = |server, request: String| Job::new(server, vec![request; CONNECTIONS], TEXT);
    let stateless = |server| job(server, mcp_call("echo", input.clone()));
    let mut traced = stateless(&traced_host);
    // Each target is a ratio, and the row that it is a ratio to.
    let rows = [
        ("The floor behind axum", &mut job(&floor, post("/", "", &input)), None),
        ("toolcell, `POST /v1/execute`", &mut job(&host, post("/v1/execute", "", turn)), Some((0.75, 0))),
        ("ACT, MCP `tools/call`, stateless", &mut stateless(&act), None),
        ("toolcell, MCP `tools/call`, stateless", &mut stateless(&host), Some((2.5, 2))),
        ("The same in a session", &mut Job::new(&host, sessions, TEXT), Some((2.0, 2))),
        ("Stateless, with tracing on", &mut traced, Some((2.0, 2))),
    ];
    let labels = rows.each_ref().map(|(name, _, target)| (*name, *target));
    let mut all = take_turns(rows.map(|(_, job, _)| job), ROUNDS)?;

    println!(
        "Echo over HTTP, {CONNECTIONS} connections, {ROUNDS} s each. CPU time is the server's, for each call\n"
    );
    print_table_head(&[
        "Server",
        "Calls/s",
        "Median",
        "p99",
        "User CPU",
        "Kernel CPU",
        "Refused",
        "Calls/s against the floor, or ACT",
        "Target",
    ]);
    let rates = all.each_ref().map(|totals| totals.calls_per_second());
    for (((name, target), totals), rate) in labels.into_iter().zip(&mut all).zip(rates) {
        let ([median, p99], [user, kernel]) = (totals.samples.milliseconds([50, 99]), totals.cpu_per_call());
        let refused = totals.samples.refused;
        let judged = target.map_or(" | ".to_owned(), |(target, base)| {
            let ratio = rate / rates[base];
            format!("{ratio:.2}× | {}", verdict(&format!("≥ {target}×"), ratio >= target && refused == 0))
        });
        println!(
            "| {name} | {rate:.0} | {median:.2} ms | {p99:.2} ms | {user:.1} µs | {kernel:.1} µs | {refused} | {judged} |"
        );
    }
    report_spans(&collector, traced.answered)
}

fn start_act(directory: &Path) -> Result<Host> {
    let peer = std::env::current_exe()?.with_file_name("../tmp/peer");
    if !Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/peer/build.sh")).arg(&peer).status()?.success() {
        return Err("ACT could not be set up".into());
    }
    let peer = peer.canonicalize()?;
    let mut act = Command::new(peer.join("venv/bin/act"));
    act.env("HOME", directory).arg("run").arg(peer.join("echo.wasm"));
    Host::start(directory, act.args(["--mcp", "--http", "-l"]))
}

/// A host drops the spans that it cannot export in time, which would flatter its rate.
fn report_spans(collector: &Collector, calls: usize) -> Result<()> {
    let end = Instant::now() + LAST_EXPORT;
    while collector.echo_spans() < calls && Instant::now() < end {
        std::thread::sleep(Duration::from_millis(50));
    }
    match collector.echo_spans() {
        0 => return Err("no span reached the collector".into()),
        spans => println!("\nThe collector got the spans of {spans} of the {calls} traced calls\n"),
    }
    Ok(())
}
