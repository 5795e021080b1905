//! Benchmarks. Each compares things measured in the same run, and checks every reply.
//!
//! Run it with `make bench`.

mod client;
mod echo;
mod fairness;
mod floor;
mod gateway;
mod host;
mod languages;
mod samples;
mod scaling;
mod soak;
mod throughput;
mod upstream;

use std::path::{Path, PathBuf};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Benchmark = fn(&Path) -> Result<()>;

const TEXT: &str = "The quick brown fox jumps over the lazy dog.";

/// The last runs only when it is named.
const BENCHMARKS: [(&str, Benchmark); 7] = [
    ("echo", echo::run),
    ("languages", languages::run),
    ("throughput", throughput::run),
    ("gateway", gateway::run),
    ("scaling", scaling::run),
    ("fairness", fairness::run),
    ("soak", soak::run),
];

fn main() -> Result<()> {
    let (mut wanted, names): (Vec<_>, _) =
        (std::env::args().skip(1).collect(), BENCHMARKS.map(|(name, _)| name));
    match &wanted[..] {
        [command, address] if command == throughput::FLOOR_COMMAND => {
            return throughput::serve_floor(address);
        }
        [] => wanted = names[..names.len() - 1].iter().map(|name| (*name).to_owned()).collect(),
        _ if wanted.iter().all(|name| names.contains(&name.as_str())) => {}
        _ => return Err(format!("the benchmarks are {}", names.join(", ")).into()),
    }
    // The soak holds both ends of a thousand streams.
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let toolcell = std::env::current_exe()?.with_file_name("toolcell");
    println!("{} cores\n", std::thread::available_parallelism()?);
    let mut chosen = BENCHMARKS.iter().filter(|(name, _)| wanted.iter().any(|wanted| wanted == name));
    chosen.try_for_each(|(_, run)| run(&toolcell))
}

fn guest(name: &str) -> PathBuf {
    PathBuf::from(toolcell_test_guests::DIRECTORY).join(name).with_extension("wasm")
}
