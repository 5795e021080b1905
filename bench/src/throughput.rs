//! Calls over HTTP: toolcell, the floor behind axum, and ACT, taking turns.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use serde_json::json;

use crate::client::{Job, block_on, mcp_call, post};
use crate::floor::Floor;
use crate::host::Host;
use crate::samples::Samples;
use crate::{Result, TEXT, guest};

pub(crate) const FLOOR_COMMAND: &str = "serve-floor";
const CONNECTIONS: usize = 16;
const ROUNDS: u32 = 5;
const TURN: Duration = Duration::from_secs(2);

pub(crate) fn run(toolcell: &Path) -> Result<()> {
    let (directory, peer) = (tempfile::tempdir()?, toolcell.with_file_name("../tmp/peer"));
    if !Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/peer/build.sh")).arg(&peer).status()?.success() {
        return Err("ACT could not be set up".into());
    }
    let (directory, peer) = (directory.path(), peer.canonicalize()?);
    let floor = Host::start(directory, Command::new(std::env::current_exe()?).arg(FLOOR_COMMAND))?;
    let host = Host::toolcell(toolcell, directory, &format!("[plugins.echo]\nsource = {:?}", guest("echo")))?;
    let mut act = Command::new(peer.join("venv/bin/act"));
    act.env("HOME", directory).arg("run").arg(peer.join("echo.wasm"));
    let act = Host::start(directory, act.args(["--mcp", "--http", "-l"]))?;

    let input = json!({"text": TEXT});
    let turn = json!({"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "echo", "input": input}]});
    let rows = [
        ("The floor behind axum", &floor, post("/", "", &input), 0),
        ("toolcell, `POST /v1/execute`", &host, post("/v1/execute", "", turn), 0),
        ("ACT, MCP `tools/call`", &act, mcp_call("echo", input.clone()), 2),
        ("toolcell, MCP `tools/call`", &host, mcp_call("echo", input), 2),
    ];
    let mut all: [Samples; 4] = Default::default();
    for round in 0..=ROUNDS {
        for ((_, server, request, _), samples) in rows.iter().zip(&mut all) {
            let measured =
                block_on(Job { address: server.address, request, expected: TEXT }.repeat(CONNECTIONS, TURN))?;
            // The first round warms up.
            if round > 0 {
                *samples = std::mem::take(samples).join(measured);
            }
            // So that no server's batched work falls into another's turn.
            std::thread::sleep(Duration::from_millis(300));
        }
    }
    println!("Echo over HTTP, {CONNECTIONS} connections, {} s each\n", (TURN * ROUNDS).as_secs());
    println!(
        "| Server | Calls/s | Median | p99 | Calls/s against the floor, or ACT |\n|---|---|---|---|---|"
    );
    let rates = all.each_ref().map(|samples| samples.count() as f64 / (TURN * ROUNDS).as_secs_f64());
    for (((name, .., base), samples), rate) in rows.iter().zip(&mut all).zip(rates) {
        let [median, p99] = [50, 99].map(|percent| samples.percentile(percent) / 1000.0);
        println!("| {name} | {rate:.0} | {median:.2} ms | {p99:.2} ms | {:.2}× |", rate / rates[*base]);
    }
    println!();
    Ok(())
}

/// With no protocol: the body is the tool's input, and the reply its text.
pub(crate) fn serve_floor(address: &str) -> Result<()> {
    let floor = Arc::new(Floor::new(&std::fs::read(guest("echo"))?)?);
    let echo = move |input: String| async move { floor.echo(&input).map_err(|error| error.to_string()) };
    tokio::runtime::Runtime::new()?.block_on(async {
        let listener =
            tokio::net::TcpListener::bind(address).await?.tap_io(|stream| _ = stream.set_nodelay(true));
        Ok(axum::serve(listener, axum::Router::new().route("/", axum::routing::post(echo))).await?)
    })
}
