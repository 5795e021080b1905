//! The `files` plugin over HTTP, against ripgrep on one thread and `find`, each as a new process.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use super::{print_table_head, verdict};
use crate::host::Host;
use crate::load::{Client, Samples, block_on, tool_call};
use crate::tree::{FILES, GLOB, RARE_NAME, REGEX};
use crate::{Result, tree};

const ROUNDS: usize = 20;
const TARGET: f64 = 3.0;
const RIPGREP: [&str; 5] = ["rg", "-j1", "--no-config", "--line-number", "--no-heading"];

struct Comparison {
    title: &'static str,
    tool: &'static str,
    pattern: &'static str,
    /// The peer's command line, up to the pattern.
    peer: &'static [&'static str],
    /// Rewrites the tool's text as the lines that the peer prints.
    as_peer_lines: fn(&str) -> Vec<String>,
}

const COMPARISONS: [Comparison; 3] = [
    Comparison {
        title: "`files_search` for a literal, and `rg -j1`",
        tool: "files_search",
        pattern: RARE_NAME,
        peer: &RIPGREP,
        as_peer_lines: as_ripgrep_lines,
    },
    Comparison {
        title: "`files_search` for a regex, and `rg -j1`",
        tool: "files_search",
        pattern: REGEX,
        peer: &RIPGREP,
        as_peer_lines: as_ripgrep_lines,
    },
    Comparison {
        title: "`files_glob`, and `find`",
        tool: "files_glob",
        pattern: GLOB,
        peer: &["find", ".", "-name"],
        as_peer_lines: as_find_lines,
    },
];

pub(super) fn run(toolcell: &Path) -> Result<()> {
    if Command::new("rg").arg("--version").output().is_err() {
        return Err("the `files` benchmark needs `rg` on PATH: install the package ripgrep".into());
    }
    let directory = tempfile::tempdir()?;
    let host = Host::toolcell(toolcell, directory.path(), &tree::generate(directory.path())?)?;
    println!("{FILES} files of about 30 MB in 200 folders, in the page cache. Medians of {ROUNDS} runs\n");
    print_table_head(&["Measure", "Found by both", "toolcell", "The other", "Ratio", "Target"]);
    for comparison in &COMPARISONS {
        let (found, times) = block_on(comparison.measure(&host, &directory.path().join("tree")))?;
        let [[own], [peer]] = times.map(|mut samples| samples.milliseconds([50]));
        let (title, ratio) = (comparison.title, own / peer);
        let verdict = verdict("≤ 3×", ratio <= TARGET);
        println!("| {title} | {found} | {own:.1} ms | {peer:.1} ms | {ratio:.1}× | {verdict} |");
    }
    println!();
    Ok(())
}

impl Comparison {
    /// How much both found, and the times of the tool and of its peer. The two take turns.
    async fn measure(&self, host: &Host, tree: &Path) -> Result<(usize, [Samples; 2])> {
        let mut client = Client::connect(host.address).await?;
        let request = tool_call(self.tool, json!({"pattern": self.pattern}));
        let mut peer = Command::new(self.peer[0]);
        peer.args(&self.peer[1..]).arg(self.pattern).current_dir(tree).stdin(Stdio::null());
        let (mut found, mut own_times, mut peer_times) = (0, Samples::default(), Samples::default());
        for _ in 0..ROUNDS {
            let started = Instant::now();
            let reply = client.ask(&request, "\"is_error\":false").await?;
            own_times.add(started.elapsed());
            let started = Instant::now();
            let output = peer.output()?;
            peer_times.add(started.elapsed());

            let reply: Value = serde_json::from_str(reply)?;
            let text = reply["content"][0]["text"].as_str().unwrap_or_default();
            let mut own = (self.as_peer_lines)(text);
            let mut peers: Vec<_> = str::from_utf8(&output.stdout)?.lines().collect();
            own.sort_unstable();
            peers.sort_unstable();
            if own != peers || own.is_empty() {
                let (program, count) = (self.peer[0], peers.len());
                return Err(format!("{program} found {count} lines, and {} found: {text}", self.tool).into());
            }
            found = own.len();
        }
        Ok((found, [own_times, peer_times]))
    }
}

/// The tool gives a file's path on one line, and its matches below. Any note stays, so that it shows as a difference.
fn as_ripgrep_lines(text: &str) -> Vec<String> {
    let (mut path, mut lines) = ("", Vec::new());
    for line in text.lines().filter(|line| !line.is_empty()) {
        match line.strip_prefix("/data/") {
            Some(next) => path = next,
            None => lines.push(format!("{path}:{line}")),
        }
    }
    lines
}

fn as_find_lines(text: &str) -> Vec<String> {
    text.lines().map(|line| line.replacen("/data/", "./", 1)).collect()
}
