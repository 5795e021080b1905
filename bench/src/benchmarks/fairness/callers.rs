//! One caller's calls to a plugin while another caller has sent it more long calls than it can run.

use std::path::Path;
use std::time::Duration;

use futures::future::try_join;
use serde_json::json;

use super::{sample, was_abandoned};
use crate::benchmarks::{print_table_head, verdict};
use crate::host::Host;
use crate::load::{Burst, Call, block_on, post};
use crate::{Result, guest};

/// Each of the filling caller's calls sleeps this long, which outlasts the head start and the measurement.
const LONG_CALL: Duration = Duration::from_secs(4);
const HEAD_START: Duration = Duration::from_secs(1);
const MEASUREMENT: Duration = Duration::from_millis(2500);
/// Only the calls that got a slot at once end within this.
const FIRST_WAVE: Duration = Duration::from_millis(5500);
const TARGET: f64 = 3.0;

/// By default, a plugin runs 1,024 calls at once.
const SETTINGS: [(&str, &str, usize); 2] =
    [("The default", "", 1200), ("8", "limits = { concurrency = 8 }", 64)];

pub(super) fn run(toolcell: &Path) -> Result<()> {
    let directory = tempfile::tempdir()?;
    let (long, short) = (sleep("filling", LONG_CALL), sleep("other", Duration::ZERO));
    println!(
        "One caller fills a plugin with calls that sleep {} s, and another makes short calls to it\n",
        LONG_CALL.as_secs()
    );
    print_table_head(&[
        "`concurrency`",
        "Long calls sent",
        "Ran at once",
        "The rest",
        "Short calls",
        "Refused",
        "p99 alone",
        "p99",
        "Slowest",
        "Ratio",
        "Target",
    ]);
    for (setting, limits, calls) in SETTINGS {
        let caller = |name| format!("[callers.{name}]\nkey = 'key-of-{name}'\ntools = ['*']\n");
        let config = format!(
            "{}{}[plugins.probe]\nsource = {:?}\n{limits}",
            caller("filling"),
            caller("other"),
            guest("probe")
        );
        let host = Host::toolcell(toolcell, directory.path(), &config)?;
        let (mut alone, (filling, mut beside)) = block_on(async {
            let alone = sample(host.address, &short, MEASUREMENT).await?;
            let burst = Burst::connect(host.address, calls).await?;
            let beside = async {
                tokio::time::sleep(HEAD_START).await;
                sample(host.address, &short, MEASUREMENT).await
            };
            Ok((alone, try_join(burst.send(&long, FIRST_WAVE), beside).await?))
        })?;
        if filling.succeeded == calls {
            return Err(format!("{calls} calls at once did not fill the plugin").into());
        }
        let ([alone], [p99, slowest]) = (alone.milliseconds([99]), beside.milliseconds([99, 100]));
        let ratio = p99 / alone;
        println!(
            "| {setting} | {calls} | {} | {} | {} | {} | {alone:.2} ms | {p99:.2} ms | {slowest:.2} ms | {ratio:.1}× | {} |",
            filling.succeeded,
            filling.others(),
            beside.count(),
            beside.refused,
            verdict("≤ 3×", ratio <= TARGET && beside.refused == 0 && !was_abandoned(slowest)),
        );
    }
    println!();
    Ok(())
}

fn sleep(caller: &str, time: Duration) -> Call {
    let key = format!("x-api-key: key-of-{caller}\r\n");
    Call {
        request: post("/v1/tools/probe_sleep", &key, json!({"ms": time.as_millis()})),
        expected: "\"awake\"".to_owned(),
    }
}
