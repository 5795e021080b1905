//! An echo through the whole pipeline, in process, against the floor.

use std::path::Path;
use std::time::Instant;

use serde_json::json;
use toolcell_policy::{Caller, Config};
use toolcell_runtime::{Compiler, Runtime};
use toolcell_wire::{Block, Format, parse_json, read_turn};

use crate::floor::Floor;
use crate::samples::Samples;
use crate::{Result, TEXT, guest};

/// The three take turns, so that a change in the machine's speed reaches them all.
const ROUNDS: usize = 50;
const CALLS_PER_ROUND: usize = 2000;

pub(crate) fn run(toolcell: &Path) -> Result<()> {
    compare(toolcell, "Rust", &guest("echo"), &guest("echo"), CALLS_PER_ROUND)
}

pub(crate) fn compare(toolcell: &Path, title: &str, floor: &Path, plugin: &Path, calls: usize) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let config = format!("[plugins.echo]\nsource = {plugin:?}");
    let config = Config::parse(&config, &directory.path().join("toolcell.toml"), &|_| None)?;
    let floor = Floor::new(&std::fs::read(floor)?)?;
    let tokio = tokio::runtime::Runtime::new()?;
    let runtime = tokio.block_on(Runtime::load(&config, Compiler(toolcell.to_owned())))?;
    // On a worker, as a request would be.
    let mut all = tokio.block_on(tokio.spawn(measure(floor, runtime, calls)))??;

    let floor = all[0].percentile(50);
    println!("{title} echo, in process, {} calls each\n", all[0].count());
    println!("| Path | Median | p99 | Median against the floor |\n|---|---|---|---|");
    let paths = [
        "The floor: bare wasmtime",
        "The pipeline: JSON input to sealed result",
        "A turn: message bytes to reply bytes",
    ];
    for (path, samples) in paths.iter().zip(&mut all) {
        let (median, p99) = (samples.percentile(50), samples.percentile(99));
        println!("| {path} | {median:.1} µs | {p99:.1} µs | {:.2}× |", median / floor);
    }
    println!();
    Ok(())
}

async fn measure(floor: Floor, runtime: Runtime, calls_per_round: usize) -> Result<[Samples; 3]> {
    let input = json!({"text": TEXT});
    let call = json!({"type": "tool_use", "id": "toolu_1", "name": "echo", "input": input});
    let (input, message) = (input.to_string(), json!({"role": "assistant", "content": [call]}).to_string());
    // A door finds the requester anew for each request, so that is part of the time.
    let find_requester = || runtime.requester(Caller::LOCAL, None, None);
    let mut all: [Samples; 3] = Default::default();
    for round in 0..=ROUNDS {
        for (path, samples) in all.iter_mut().enumerate() {
            for _ in 0..calls_per_round {
                let started = Instant::now();
                let is_right = match path {
                    0 => floor.echo(&input)? == TEXT,
                    1 => {
                        let input = parse_json(input.as_bytes())?;
                        let result = runtime.call(&find_requester().await, "echo", input, None).await?;
                        matches!(result.content(), [Block::Text(text)] if text == TEXT)
                    }
                    _ => {
                        let turn = read_turn(Format::Anthropic, parse_json(message.as_bytes())?)?;
                        runtime
                            .execute(&find_requester().await, Format::Anthropic, turn, None, false)
                            .await
                            .to_string()
                            .contains(TEXT)
                    }
                };
                if !is_right {
                    return Err("an echo was wrong".into());
                }
                // The first round warms up.
                if round > 0 {
                    samples.add(started.elapsed());
                }
            }
        }
    }
    Ok(all)
}
