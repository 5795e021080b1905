//! Benchmarks. Each compares things measured in the same run, and checks every reply.
//!
//! Run it with `make bench`.

mod echo;
mod fairness;
mod floor;
mod samples;

use std::path::PathBuf;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Result<()> {
    let wanted = std::env::args().nth(1);
    let toolcell = std::env::current_exe()?.with_file_name("toolcell");
    println!("{} cores\n", std::thread::available_parallelism()?);
    if wanted.as_deref().is_none_or(|name| name == "echo") {
        echo::run(&toolcell)?;
    }
    if wanted.as_deref().is_none_or(|name| name == "fairness") {
        fairness::run(&toolcell)?;
    }
    Ok(())
}

fn guest(name: &str) -> PathBuf {
    PathBuf::from(toolcell_test_guests::DIRECTORY).join(name).with_extension("wasm")
}
