//! Prints each case as it ends, and then what they show of the plugin's needs.

use std::process::ExitCode;

use serde_json::{Value, json};
use toolcell_engine::{escape_hidden, escape_line};
use toolcell_policy::Refusal;
use toolcell_testkit::{Case, NeedUse, PluginUnderTest, Use, Verdict, thousands};

use crate::{Result, print};

#[derive(Default)]
pub(super) struct TestReport {
    is_json: bool,
    filtered_out: usize,
    cases: Vec<Value>,
    failed: usize,
    uses: Vec<Use>,
    /// The accesses that the plugin tried without declaring, each with the first case that did.
    undeclared: Vec<(Refusal, String)>,
}

impl TestReport {
    pub(super) fn new(is_json: bool, filtered_out: usize) -> Self {
        Self { is_json, filtered_out, ..Self::default() }
    }

    pub(super) fn add(&mut self, case: &Case, verdict: Verdict) -> Result<()> {
        let Verdict { failures, fuel, log, uses, refusals } = verdict;
        let failures: Vec<_> =
            failures.iter().map(|failure| escape_hidden(failure).trim_end().to_owned()).collect();
        let (name, passed) = (escape_line(&case.name), failures.is_empty());
        self.failed += usize::from(!passed);
        self.uses.extend(uses);
        for refusal in refusals.into_iter().filter(Refusal::is_undeclared) {
            if !self.undeclared.iter().any(|(known, _)| *known == refusal) {
                self.undeclared.push((refusal, name.clone()));
            }
        }
        self.cases.push(json!({
            "name": name,
            "place": case.place,
            "tool": case.tool,
            "ok": passed,
            "fuel": fuel,
            "failures": failures,
            "log": log,
        }));
        if self.is_json {
            return Ok(());
        }
        print(format_args!("{:4}  {name}  ({} fuel)", if passed { "ok" } else { "FAIL" }, thousands(fuel)))?;
        if !passed {
            let log = (!log.is_empty()).then(|| format!("the log:\n{}", log.join("\n")));
            let parts = [format!("at {}", escape_hidden(&case.place))].into_iter().chain(failures).chain(log);
            let parts: Vec<_> =
                parts.map(|part| format!("      {}\n", part.replace('\n', "\n        "))).collect();
            print(parts.concat())?;
        }
        Ok(())
    }

    pub(super) fn finish(self, plugin: &PluginUnderTest<'_>) -> Result {
        let needs = plugin.needs(&self.uses);
        let those = |wanted| -> Vec<_> {
            needs.iter().filter(|(_, seen)| *seen == wanted).map(|(need, _)| need.asks.clone()).collect()
        };
        let [unused, only_read, unknowable] =
            [NeedUse::Unused, NeedUse::OnlyRead, NeedUse::Unknowable].map(those);
        let (failed, passed) = (self.failed, self.cases.len() - self.failed);
        if self.is_json {
            let undeclared = self.undeclared.iter();
            let undeclared =
                undeclared.map(|(it, case)| json!({"access": it.access, "target": it.target, "case": case}));
            let report = json!({
                "ok": failed == 0,
                "passed": passed,
                "failed": failed,
                "filtered_out": self.filtered_out,
                "cases": self.cases,
                "unused": unused,
                "only_read": only_read,
                "unobservable": unknowable,
                "undeclared": undeclared.collect::<Vec<_>>(),
            });
            print(format_args!("{report:#}"))?;
        } else {
            let undeclared = self.undeclared.iter().map(|(it, case)| {
                format!("{}: {}, in \"{case}\"", json!(it.access).as_str().unwrap_or_default(), it.target)
            });
            let cases = if self.filtered_out == 0 { "any case" } else { "the cases that ran" };
            section(&format!("Declared, and never used in {cases}"), &unused)?;
            section(&format!("Declared for writing, and only read in {cases}"), &only_read)?;
            section("Declared, and the host cannot see whether it is used", &unknowable)?;
            section("Tried without declaring", &undeclared.collect::<Vec<_>>())?;
            let filtered = (self.filtered_out > 0).then(|| format!(", {} filtered out", self.filtered_out));
            print(format_args!("\n{passed} passed, {failed} failed{}", filtered.unwrap_or_default()))?;
        }
        Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn section(heading: &str, lines: &[String]) -> Result<()> {
    if lines.is_empty() { Ok(()) } else { print(format_args!("\n{heading}:\n  {}", lines.join("\n  "))) }
}
