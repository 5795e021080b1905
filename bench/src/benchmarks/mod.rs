//! The benchmarks, one in each module. Each prints Markdown tables.

mod audit;
mod bridges;
mod code;
mod echo;
mod edits;
mod effects;
mod fairness;
mod files;
mod gateway;
mod languages;
mod memory;
mod scaling;
mod soak;
mod throughput;
mod waiting;

use std::path::Path;

use crate::Result;

/// Takes the `toolcell` program to measure.
type Benchmark = fn(&Path) -> Result<()>;

pub(crate) const ALL: [(&str, Benchmark); 15] = [
    ("echo", echo::run),
    ("languages", languages::run),
    ("code", code::run),
    ("throughput", throughput::run),
    ("effects", effects::run),
    ("waiting", waiting::run),
    ("files", files::run),
    ("fairness", fairness::run),
    ("memory", memory::run),
    ("gateway", gateway::run),
    ("bridges", bridges::run),
    ("audit", audit::run),
    ("edits", edits::run),
    ("scaling", scaling::run),
    (ONLY_BY_NAME, soak::run),
];

/// The soak takes minutes.
pub(crate) const ONLY_BY_NAME: &str = "soak";

fn print_table_head(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// The text of a table's last column.
fn verdict(target: &str, is_met: bool) -> String {
    format!("{target}: {}", if is_met { "met" } else { "**missed**" })
}
