//! What ten times the input, history or plugins costs, and what a start does.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;

use super::gateway::{self, Conversation, Route};
use crate::host::Host;
use crate::load::{Client, Job, Samples, block_on, tool_call};
use crate::stand_ins::{LAST_TOKEN, Upstream};
use crate::{Result, TEXT, guest};

const TURN: Duration = Duration::from_secs(2);

/// A median in milliseconds, and the host's peak memory.
type Cost = [f64; 2];

pub(super) fn run(toolcell: &Path) -> Result<()> {
    println!("Ten times as much. Memory is the host's peak, in a new process for each size\n");
    println!(
        "| Measure | Time | Ten times | Ratio | Memory | Ten times | Ratio |\n|---|---|---|---|---|---|---|"
    );
    let row = |name, [time, memory]: Cost, [longer, more]: Cost| {
        let (slower, larger) = (longer / time, more / memory);
        println!(
            "| {name} | {time:.2} ms | {longer:.2} ms | {slower:.1}× | {memory:.0} MB | {more:.0} MB | {larger:.1}× |"
        );
    };
    row("An echo of 100 KB", input(toolcell, 100_000)?, input(toolcell, 1_000_000)?);
    row("A request with 100 KB of history", history(toolcell, 100_000)?, history(toolcell, 1_000_000)?);
    let ([few_start, few_call], [many_start, many_call]) = (plugins(toolcell, 10)?, plugins(toolcell, 100)?);
    row("A restart with 10 cached plugins", few_start, many_start);
    row("A call among 10 plugins", few_call, many_call);
    println!();
    Ok(())
}

fn call_cost(host: &Host, tool: &str, text: &str) -> Result<Cost> {
    let request = tool_call(tool, json!({"text": text}));
    let mut samples = block_on(Job::new(host, vec![request.clone()], "\"is_error\":false").repeat(TURN))?;
    if samples.refused > 0 {
        return Err("a host refused a call although it had no other".into());
    }
    block_on(async { Client::connect(host.address).await?.ask(&request, text).await.map(drop) })?;
    Ok([samples.percentile(50) / 1000.0, host.megabytes("VmHWM")?])
}

fn input(toolcell: &Path, bytes: usize) -> Result<Cost> {
    let directory = tempfile::tempdir()?;
    let config = format!("[plugins.echo]\nsource = {:?}\nlimits = {{ output = '2MB' }}", guest("echo"));
    call_cost(
        &Host::restarted(toolcell, directory.path(), &config)?,
        "echo",
        &TEXT.repeat(bytes / TEXT.len()),
    )
}

fn history(toolcell: &Path, bytes: usize) -> Result<Cost> {
    let (directory, upstream) = (tempfile::tempdir()?, Upstream::start()?);
    drop(gateway::start(toolcell, directory.path(), &upstream)?);
    let host = gateway::start(toolcell, directory.path(), &upstream)?;
    block_on(async {
        let (mut client, mut samples) = (Client::connect(host.address).await?, Samples::default());
        let mut conversation = Conversation::new(Route::MessagesOnMessages, "");
        conversation.grow(&mut client, bytes).await?;
        for _ in 0..300 {
            let (request, started) = (conversation.next_request(), Instant::now());
            client.ask(&request, LAST_TOKEN).await?;
            samples.add(started.elapsed());
        }
        Ok([samples.percentile(50) / 1000.0, host.megabytes("VmHWM")?])
    })
}

/// The cost of a restart, and of a call.
fn plugins(toolcell: &Path, count: u8) -> Result<[Cost; 2]> {
    let (directory, echo, mut config) = (tempfile::tempdir()?, std::fs::read(guest("echo"))?, String::new());
    for n in 0..count {
        // A custom section gives each its own digest, and so its own compiled code.
        std::fs::write(
            directory.path().join(format!("{n}.wasm")),
            [&echo[..], &[0, 3, 1, b'n', n]].concat(),
        )?;
        config += &format!("[plugins.p{n}]\nsource = '{n}.wasm'\n");
    }
    let (mut host, mut starts) = (Host::toolcell(toolcell, directory.path(), &config)?, Samples::default());
    for _ in 0..5 {
        drop(host);
        host = Host::toolcell(toolcell, directory.path(), &config)?;
        starts.add(host.startup);
    }
    Ok([[starts.percentile(50) / 1000.0, host.megabytes("VmHWM")?], call_cost(&host, "p0_echo", TEXT)?])
}
