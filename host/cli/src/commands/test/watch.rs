//! `toolcell test --watch`: runs the tests again whenever a file is saved.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use toolcell_policy::{Stamp, stamp};
use walkdir::{DirEntry, WalkDir};

use crate::Result;
use crate::stop::StopSignals;

const POLL_INTERVAL: Duration = Duration::from_millis(150);
/// What builds write. A change to these would start the next run by itself.
const BUILT: [&str; 6] = ["dist", "target", "node_modules", "__pycache__", "Cargo.lock", "package-lock.json"];

/// Each run is a process of its own, with the same arguments. So no failure ends the watch.
pub(super) async fn keep_testing(watched: Vec<PathBuf>) -> Result {
    let mut stop = StopSignals::new()?;
    tokio::select! {
        failed = run_on_each_change(&watched) => failed,
        () = stop.next() => Ok(ExitCode::SUCCESS),
    }
}

async fn run_on_each_change(watched: &[PathBuf]) -> Result {
    let arguments = Vec::from_iter(std::env::args_os().skip(1).filter(|argument| argument != "--watch"));
    loop {
        // Taken before the run, so that a save during it is not missed.
        let tested = stamps(watched);
        tokio::process::Command::new(std::env::current_exe()?)
            .args(&arguments)
            .kill_on_drop(true)
            .status()
            .await?;
        _ = writeln!(std::io::stderr(), "\nWaiting for a change. Ctrl-C ends this.");
        let mut latest = tested.clone();
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let earlier = std::mem::replace(&mut latest, stamps(watched));
            // An editor may save several files, or one in several steps.
            if latest != tested && latest == earlier {
                break;
            }
        }
    }
}

fn stamps(watched: &[PathBuf]) -> Vec<(PathBuf, Stamp)> {
    let files = |root: &PathBuf| {
        let entries = WalkDir::new(root).sort_by_file_name().into_iter();
        entries.filter_entry(|entry| entry.depth() == 0 || is_source(entry)).flatten()
    };
    let stamped = |path: &Path| (path.to_owned(), stamp(path));
    watched
        .iter()
        .flat_map(files)
        .filter(|entry| !entry.file_type().is_dir())
        .map(|entry| stamped(entry.path()))
        .collect()
}

/// Editors keep their locks and backups under names that start with a dot or end in a tilde.
fn is_source(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    !(name.starts_with('.') || name.ends_with('~') || BUILT.contains(&&*name))
}
