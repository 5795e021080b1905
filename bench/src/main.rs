//! Benchmarks. Each compares things measured in the same run, and checks every reply.
//!
//! Run it with `make bench`.

mod echo;
mod fairness;
mod floor;
mod languages;
mod samples;

use std::path::{Path, PathBuf};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

type Benchmark = fn(&Path) -> Result<()>;

const BENCHMARKS: [(&str, Benchmark); 3] =
    [("echo", echo::run), ("languages", languages::run), ("fairness", fairness::run)];

fn main() -> Result<()> {
    let wanted = std::env::args().nth(1);
    let toolcell = std::env::current_exe()?.with_file_name("toolcell");
    println!("{} cores\n", std::thread::available_parallelism()?);
    let chosen = BENCHMARKS.iter().filter(|(name, _)| wanted.as_ref().is_none_or(|wanted| wanted == name));
    if chosen.map(|(_, run)| run(&toolcell)).collect::<Result<Vec<()>>>()?.is_empty() {
        return Err(format!("the benchmarks are {}", BENCHMARKS.map(|(name, _)| name).join(", ")).into());
    }
    Ok(())
}

fn guest(name: &str) -> PathBuf {
    PathBuf::from(toolcell_test_guests::DIRECTORY).join(name).with_extension("wasm")
}
