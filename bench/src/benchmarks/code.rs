//! `builtin:code` in process: a fresh program against bare CPython, and ten parallel calls against one.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use serde_json::json;
use toolcell_engine::ConversationId;
use toolcell_policy::{Caller, Config};
use toolcell_runtime::{Compiler, Runtime};
use toolcell_wire::plain_text;

use super::languages::succeed;
use super::{print_table_head, verdict};
use crate::floors::Floor;
use crate::load::Samples;
use crate::{Result, guest, own_toolcell};

/// The jobs take turns, so that a change in the machine's speed reaches them all.
const ROUNDS: usize = 20;
const QUICK_CALLS_PER_ROUND: usize = 100;
const PRINT: &str = "print(1)";

pub(super) fn run(_: &Path) -> Result<()> {
    let (floors, directory) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("floors"), tempfile::tempdir()?);
    let floor = directory.path().join("floor.wasm");
    succeed(Command::new(floors.join("python/build.sh")).arg(&floor).arg(floors.join("code/app.py")))?;
    let floor = Floor::new(&std::fs::read(floor)?)?;
    let config =
        format!("[plugins.code]\nsource = 'builtin:code'\n[plugins.probe]\nsource = {:?}", guest("probe"));
    let config = Config::parse(&config, &directory.path().join("toolcell.toml"), &|_| None)?;
    let tokio = tokio::runtime::Runtime::new()?;
    let runtime = tokio.block_on(Runtime::load(&config, Compiler::at(own_toolcell()?)))?;
    // On a worker, as a request would be.
    let ([bare, fresh, general], [reused, small, large, one, ten]) =
        tokio.block_on(tokio.spawn(async move {
            Result::Ok((measure_fresh(&floor, &runtime).await?, measure_mixed(&runtime).await?))
        }))??;

    println!("Medians. Each program has a new conversation unless it says otherwise\n");
    print_table_head(&["Program", "Time", "Ratio", "Target"]);
    let row = |name: &str, time: f64, base: f64, target: Option<f64>| {
        let verdict = target.map(|most| verdict(&format!("≤ {most}×"), time / base <= most));
        println!("| {name} | {time:.2} ms | {:.2}× | {} |", time / base, verdict.unwrap_or_default());
    };
    row("`print(1)` in a bare CPython component", bare, bare, None);
    row("`print(1)` through the pipeline", fresh, bare, Some(1.5));
    row("`print(json.dumps(1))`, for which tools and modules are prepared", general, bare, None);
    row("`print(1)` in turn with the larger programs below", reused, bare, None);
    row("Changing a kept number", small, bare, None);
    row("The same beside 1 MB of kept rows", large, bare, None);
    row("One call that takes 200 ms", one, one, None);
    row("Ten such calls under `gather`", ten, one, Some(1.25));
    println!();
    Ok(())
}

/// This comes before any large program. A pooled instance goes on resetting the pages that one has written, which
/// the floor would not have to do.
async fn measure_fresh(floor: &Floor, runtime: &Runtime) -> Result<[f64; 3]> {
    let (mut all, input): ([Samples; 3], _) = (Default::default(), json!({"code": PRINT}).to_string());
    for _ in 0..ROUNDS {
        time(&mut all[0], QUICK_CALLS_PER_ROUND, || async { check(&floor.echo(&input)?) }).await?;
        time(&mut all[1], QUICK_CALLS_PER_ROUND, || run_program(runtime, ConversationId::mint(), PRINT))
            .await?;
    }
    let general = || run_program(runtime, ConversationId::mint(), "print(json.dumps(1))");
    time(&mut all[2], 5 * QUICK_CALLS_PER_ROUND, general).await?;
    Ok(all.map(median))
}

async fn measure_mixed(runtime: &Runtime) -> Result<[f64; 5]> {
    let (with_number, with_rows) = (ConversationId::mint(), ConversationId::mint());
    let rows = "rows = [{'id': i, 'name': f'{i:080}', 'price': i / 3} for i in range(10_000)]";
    run_program(runtime, with_number.clone(), "n = 0\nprint(1)").await?;
    run_program(runtime, with_rows.clone(), &format!("n = 0\n{rows}\nprint(1)")).await?;
    let waiting =
        |calls| format!("await asyncio.gather(*(probe_sleep(ms=200) for _ in range({calls})))\nprint(1)");
    let jobs = [
        (PRINT.to_owned(), None, 20),
        ("n += 1\nprint(1)".to_owned(), Some(with_number), 10),
        ("n += 1\nprint(1)".to_owned(), Some(with_rows), 2),
        (waiting(1), None, 1),
        (waiting(10), None, 1),
    ];
    let mut all: [Samples; 5] = Default::default();
    for _ in 0..ROUNDS {
        for ((program, conversation, count), samples) in jobs.iter().zip(&mut all) {
            let conversation = || conversation.clone().unwrap_or_else(ConversationId::mint);
            time(samples, *count, || run_program(runtime, conversation(), program)).await?;
        }
    }
    Ok(all.map(median))
}

async fn time<F: Future<Output = Result<()>>>(
    samples: &mut Samples,
    count: usize,
    job: impl Fn() -> F,
) -> Result<()> {
    for _ in 0..count {
        let started = Instant::now();
        job().await?;
        samples.add(started.elapsed());
    }
    Ok(())
}

/// In milliseconds.
fn median(mut samples: Samples) -> f64 {
    samples.percentile(50) / 1000.0
}

async fn run_program(runtime: &Runtime, conversation: ConversationId, program: &str) -> Result<()> {
    let requester = runtime.requester_in(Caller::LOCAL, None, conversation);
    let result = runtime.call(&requester, "code", json!({"code": program}), None).await?;
    check(&(plain_text(result.content()) + &result.notes().concat()))
}

fn check(printed: &str) -> Result<()> {
    if printed == "1\n" { Ok(()) } else { Err(format!("a program printed {printed:?}").into()) }
}
