//! An echo through the whole pipeline, in process, against the floors.

use std::path::Path;
use std::time::Instant;

use serde_json::json;
use toolcell_policy::{Caller, Config};
use toolcell_runtime::{Compiler, Runtime};
use toolcell_wire::{Block, Format, parse_json, read_turn};

use super::{print_table_head, verdict};
use crate::floors::{Floor, InterruptibleFloor};
use crate::load::Samples;
use crate::{Result, TEXT, guest, own_toolcell};

/// The paths take turns, so that a change in the machine's speed reaches them all.
const ROUNDS: usize = 50;
const CALLS_PER_ROUND: usize = 2000;
const TARGET: f64 = 1.5;

#[derive(Clone, Copy, PartialEq)]
enum CallPath {
    Floor,
    InterruptibleFloor,
    Pipeline,
    Turn,
}

const PATHS: [(CallPath, &str); 4] = [
    (CallPath::Floor, "The floor: bare wasmtime"),
    (CallPath::InterruptibleFloor, "A floor that can be interrupted"),
    (CallPath::Pipeline, "The pipeline: JSON input to sealed result"),
    (CallPath::Turn, "A turn: message bytes to reply bytes"),
];

pub(super) fn run(_: &Path) -> Result<()> {
    compare("Rust", &guest("echo"), &guest("echo"), CALLS_PER_ROUND)
}

pub(super) fn compare(title: &str, floor: &Path, plugin: &Path, calls: usize) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let config = format!("[plugins.echo]\nsource = {plugin:?}");
    let config = Config::parse(&config, &directory.path().join("toolcell.toml"), &|_| None)?;
    let wasm = std::fs::read(floor)?;
    let (floor, interruptible) = (Floor::new(&wasm)?, InterruptibleFloor::new(&wasm)?);
    let tokio = tokio::runtime::Runtime::new()?;
    let runtime = tokio.block_on(Runtime::load(&config, Compiler::at(own_toolcell()?)))?;
    // On a worker, as a request would be.
    let mut all = tokio.block_on(tokio.spawn(measure(floor, interruptible, runtime, calls)))??;

    let (floor, interruptible) = (all[0].percentile(50), all[1].percentile(50));
    println!("{title} echo, in process, {} calls each\n", all[0].count());
    print_table_head(&["Path", "Median", "p99", "Against the floor", "Against the second floor", "Target"]);
    for ((path, name), samples) in PATHS.into_iter().zip(&mut all) {
        let (median, p99) = (samples.percentile(50), samples.percentile(99));
        let (ratio, second_ratio) = (median / floor, median / interruptible);
        let verdict = if path == CallPath::Pipeline {
            verdict("≤ 1.5× the floor", ratio <= TARGET)
        } else {
            String::new()
        };
        println!("| {name} | {median:.1} µs | {p99:.1} µs | {ratio:.2}× | {second_ratio:.2}× | {verdict} |");
    }
    println!();
    Ok(())
}

async fn measure(
    floor: Floor,
    interruptible: InterruptibleFloor,
    runtime: Runtime,
    calls_per_round: usize,
) -> Result<[Samples; 4]> {
    let input = json!({"text": TEXT});
    let call = json!({"type": "tool_use", "id": "toolu_1", "name": "echo", "input": input});
    let (input, message) = (input.to_string(), json!({"role": "assistant", "content": [call]}).to_string());
    // A door finds the requester anew for each request, so that is part of the time.
    let find_requester = || runtime.requester(Caller::LOCAL, None, None);
    let mut all: [Samples; 4] = Default::default();
    for round in 0..=ROUNDS {
        for ((path, _), samples) in PATHS.into_iter().zip(&mut all) {
            let _ticking = (path == CallPath::InterruptibleFloor).then(|| interruptible.keep_ticking());
            for _ in 0..calls_per_round {
                let started = Instant::now();
                let is_right = match path {
                    CallPath::Floor => floor.echo(&input)? == TEXT,
                    CallPath::InterruptibleFloor => interruptible.echo(&input).await? == TEXT,
                    CallPath::Pipeline => {
                        let input = parse_json(input.as_bytes())?;
                        let result = runtime.call(&find_requester().await, "echo", input, None).await?;
                        matches!(result.content(), [Block::Text(text)] if text == TEXT)
                    }
                    CallPath::Turn => {
                        let turn = read_turn(Format::Anthropic, parse_json(message.as_bytes())?)?;
                        runtime
                            .execute(&find_requester().await, Format::Anthropic, turn, None, false)
                            .await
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
