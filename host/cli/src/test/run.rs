//! Runs one case in a directory of its own.

use std::path::Path;
use std::sync::Arc;

use cap_std::fs::Dir;
use toolcell_policy::Refusal;
use toolcell_policy::trial::{Setup, Use};
use toolcell_runtime::trial::{Scenario, Trial};
use tracing::Level;

use super::case::Case;
use super::host_log::HostLog;
use super::report::thousands;
use super::script::Script;
use crate::Result;

/// What came of a case.
#[derive(Default)]
pub(super) struct Verdict {
    /// Empty if it passed. They may hold the guest's text as it came.
    pub(super) failures: Vec<String>,
    pub(super) fuel: u64,
    pub(super) log: Vec<String>,
    pub(super) uses: Vec<Use>,
    pub(super) refusals: Vec<Refusal>,
}

pub(super) async fn run(trial: &Trial<'_>, case: &Case, host_log: &HostLog) -> Result<Verdict> {
    let temporary = tempfile::Builder::new().prefix("toolcell-test-").tempdir();
    let temporary = temporary.map_err(|error| {
        format!("cannot make a temporary directory: {error}; set TMPDIR to a writable one")
    })?;
    let root = Dir::open_ambient_dir(temporary.path(), cap_std::ambient_authority())?;
    let script = Arc::new(Script::new(case.mocks.clone()));
    let scenario = Scenario {
        tool: case.tool.clone(),
        input: case.input.clone(),
        parameters: case.parameters.clone(),
        transcript: case.transcript.clone(),
        now: case.now,
        setup: Setup { root: temporary.path().canonicalize()?, ..case.setup.clone() },
        kv: case.kv.clone(),
        mocks: script.clone(),
    };
    let outcome = match lay_out(case, &root) {
        Ok(()) => trial.run(scenario).await,
        Err(reason) => Err(reason),
    };
    let outcome = match outcome {
        Ok(outcome) => outcome,
        Err(reason) => {
            return Ok(Verdict { failures: vec![format!("setup: {reason}")], ..Verdict::default() });
        }
    };
    let receipt = outcome.result.receipt();
    let (fuel, refusals) = (receipt.fuel_used, receipt.refusals.clone());
    // First, since a request that went unanswered explains the rest.
    let mut failures = script.failures();
    failures.extend(case.expect.failures(&outcome, &root));
    failures.extend(case.fuel.filter(|budget| fuel > *budget).map(|budget| over_budget(fuel, budget)));
    let log = [outcome.log, host_log.take(Level::WARN)].concat();
    Ok(Verdict { failures, fuel, log, uses: outcome.uses, refusals })
}

fn lay_out(case: &Case, root: &Dir) -> std::result::Result<(), String> {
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
