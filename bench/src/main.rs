//! Benchmarks. Each compares things measured in the same run, and checks every reply.
//!
//! Run it with `make bench`. To compare builds, name another `toolcell` program in `TOOLCELL_BINARY`.
//! `echo`, `languages` and `code` ignore that, since they run the pipeline in this process.
//! Set `TOOLCELL_BENCH_SKIP_LITELLM` to run `gateway` without its peer.

mod benchmarks;
mod floors;
mod host;
mod load;
mod stand_ins;
mod tree;

use std::path::PathBuf;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::benchmarks::{ALL, ONLY_BY_NAME};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The same as the host's, so that the floors have it too.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TEXT: &str = "The quick brown fox jumps over the lazy dog.";

fn main() -> Result<()> {
    let (wanted, names): (Vec<_>, _) = (std::env::args().skip(1).collect(), ALL.map(|(name, _)| name));
    if let [command, address] = &wanted[..]
        && command == floors::SERVE_COMMAND
    {
        return floors::serve(address);
    }
    if !wanted.iter().all(|name| names.contains(&name.as_str())) {
        return Err(format!("the benchmarks are {}", names.join(", ")).into());
    }
    // Some benchmarks hold both ends of thousands of connections.
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let toolcell = match std::env::var_os("TOOLCELL_BINARY") {
        Some(path) => std::fs::canonicalize(&path)
            .map_err(|error| format!("TOOLCELL_BINARY names {}: {error}", path.display()))?,
        None => own_toolcell()?,
    };
    println!("{} cores, {}\n", std::thread::available_parallelism()?, toolcell.display());
    let is_chosen =
        |name| if wanted.is_empty() { name != ONLY_BY_NAME } else { wanted.iter().any(|it| it == name) };
    ALL.into_iter().filter(|(name, _)| is_chosen(*name)).try_for_each(|(name, run)| {
        println!("## {name}\n");
        run(&toolcell)
    })
}

/// The program that was built together with this one.
fn own_toolcell() -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name("toolcell"))
}

fn guest(name: &str) -> PathBuf {
    PathBuf::from(toolcell_test_guests::DIRECTORY).join(name).with_extension("wasm")
}
