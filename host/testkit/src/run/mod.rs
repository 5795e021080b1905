//! Runs one case in a directory of its own.

mod environment;
mod host_log;
mod mocked_tools;
mod needs;
mod subject;

use std::path::Path;

use anyhow::{Result, anyhow};
use cap_std::fs::Dir;
use toolcell_policy::Refusal;
use toolcell_sandbox::environment::Use;

pub use self::host_log::HostLog;
pub use self::needs::NeedUse;
pub use self::subject::PluginUnderTest;
use crate::cases::Case;

/// The outcome of a case.
#[derive(Default)]
pub struct Verdict {
    /// Why the case failed. Empty if it passed. A failure may hold the guest's text, unescaped.
    pub failures: Vec<String>,
    /// The fuel that the case's call used.
    pub fuel: u64,
    /// What the guest printed and the host warned of, safe to print.
    pub log: Vec<String>,
    /// The accesses that were allowed.
    pub uses: Vec<Use>,
    /// The accesses that were refused.
    pub refusals: Vec<Refusal>,
}

impl Case {
    /// Runs the case on `plugin`. A case that cannot be set up gets a failing verdict, not an error.
    pub async fn run(&self, plugin: &PluginUnderTest<'_>, host_log: &HostLog) -> Result<Verdict> {
        let temporary = tempfile::Builder::new().prefix("toolcell-test-").tempdir();
        let temporary = temporary.map_err(|error| {
            anyhow!("cannot make a temporary directory: {error}; set TMPDIR to a writable one")
        })?;
        let path = temporary.path().canonicalize()?;
        let root = Dir::open_ambient_dir(&path, cap_std::ambient_authority())?;
        let called = async {
            lay_out(self, &root)?;
            plugin.call(self, &path).await
        };
        let (outcome, environment) = match called.await {
            Ok(called) => called,
            Err(reason) => {
                return Ok(Verdict { failures: vec![format!("setup: {reason}")], ..Verdict::default() });
            }
        };
        let receipt = outcome.result.receipt();
        let (fuel, refusals) = (receipt.fuel_used, receipt.refusals.clone());
        // The mocks' failures come first, since a request that went unanswered explains the other failures.
        let mut failures = environment.mock_failures();
        failures.extend(outcome.wrong_calls.clone());
        failures.extend(self.expect.failures(&outcome, &root));
        failures.extend(self.fuel.filter(|budget| fuel > *budget).map(|budget| over_budget(fuel, budget)));
        let log = [outcome.log, host_log.take(tracing::Level::WARN)].concat();
        let uses = environment.activity.lock().uses.clone();
        Ok(Verdict { failures, fuel, log, uses, refusals })
    }
}

fn lay_out(case: &Case, root: &Dir) -> Result<(), String> {
    let inside = |path: &str| Path::new(".").join(path.trim_start_matches('/'));
    for path in &case.dirs {
        root.create_dir_all(inside(path)).map_err(|error| format!("cannot make `{path}`: {error}"))?;
    }
    for (path, content) in &case.files {
        let file = inside(path);
        let written =
            root.create_dir_all(file.parent().unwrap_or(&file)).and_then(|()| root.write(&file, content));
        written.map_err(|error| format!("cannot write `{path}`: {error}"))?;
    }
    Ok(())
}

fn over_budget(used: u64, budget: u64) -> String {
    let percent = (used - budget) as f64 / budget as f64 * 100.0;
    let [used, excess, budget] = [used, used - budget, budget].map(thousands);
    format!("fuel: used {used}, which is {excess} ({percent:.1}%) over the budget of {budget}")
}

/// Formats a number with `_` between thousands, as in TOML, so that it can be pasted as a budget.
pub fn thousands(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{}_{:03}", thousands(number / 1000), number % 1000)
    }
}
