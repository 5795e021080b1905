//! A thousand calls at once that each wait for two seconds.

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::{print_table_head, verdict};
use crate::host::Host;
use crate::load::{Burst, Call, block_on, tool_call};
use crate::stand_ins::{Api, DELAY};
use crate::{Result, guest};

const CALLS: usize = 1000;
const TARGET: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(15);

pub(super) fn run(toolcell: &Path) -> Result<()> {
    let (directory, api) = (tempfile::tempdir()?, Api::start()?);
    let config = format!("{}[plugins.probe]\nsource = {:?}", api.plugin_config(), guest("probe"));
    let sleep = Call {
        request: tool_call("probe_sleep", json!({"ms": DELAY.as_millis()})),
        expected: "\"awake\"".to_owned(),
    };
    println!("{CALLS} calls at once that each wait {} s. Each row has a new host\n", DELAY.as_secs());
    print_table_head(&[
        "The guest",
        "Succeeded",
        "Others",
        "Last answer",
        "Against one wait",
        "Memory before",
        "Peak memory",
        "Target",
    ]);
    for (name, call) in [("Sleeps", sleep), ("Waits for an HTTP API", api.slow_download())] {
        let host = Host::restarted(toolcell, directory.path(), &config)?;
        let before = host.megabytes("VmRSS")?;
        let tally =
            block_on(async { Burst::connect(host.address, CALLS).await?.send(&call, PATIENCE).await })?;
        println!(
            "| {name} | {} | {} | {:.2} s | {:.2}× | {before:.0} MB | {:.0} MB | {} |",
            tally.succeeded,
            tally.others(),
            tally.time.as_secs_f64(),
            tally.time.div_duration_f64(DELAY),
            host.megabytes("VmHWM")?,
            verdict("All within 3 s", tally.succeeded == CALLS && tally.time <= TARGET),
        );
    }
    println!();
    Ok(())
}
