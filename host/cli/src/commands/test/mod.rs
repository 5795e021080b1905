//! `toolcell test`.

pub(super) mod replay;
mod report;
mod watch;

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Error, bail};
use serde_json::json;
use toolcell_engine::escape_hidden;
use toolcell_policy::Config;
use toolcell_runtime::{Compiler, Runtime};
use toolcell_testkit::{Case, HostLog, PluginUnderTest, find_cases};
use tracing::Level;

use self::report::TestReport;
use super::inspect::ComponentFile;
use crate::{Result, print};

#[derive(clap::Args)]
pub(crate) struct Test {
    /// Files of cases, or folders of them [default: tests]
    cases: Vec<PathBuf>,
    /// Test this component, and do not build
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
    /// Run only the cases whose name contains this, in either case
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
    /// Build and test again whenever a file is saved
    #[arg(long)]
    watch: bool,
}

impl Test {
    pub(crate) async fn run(self) -> Result {
        if self.watch {
            let code = self.plugin.unwrap_or_else(|| ".".into());
            return watch::keep_testing([code, "tests".into()].into_iter().chain(self.cases).collect()).await;
        }
        // The cases are read before the build, which can be slow.
        let cases = find_cases(&self.cases)?;
        if !cases.iter().any(|case| self.selects(case)) {
            let filter = self.filter.unwrap_or_default();
            bail!("no case has `{filter}` in its name; change --filter, or leave it out");
        }
        let built = match &self.plugin {
            Some(plugin) => Some(plugin.clone()),
            None => crate::build::build(Path::new("."))?,
        };
        let Some(plugin) = built else { return self.cannot_run("the build failed") };
        self.run_cases(&plugin, cases).await
    }

    async fn run_cases(&self, plugin: &Path, mut cases: Vec<Case>) -> Result {
        let mut config = Config::without_file(&[]);
        // `call` and `serve` use this `state` in a plugin's folder, so each build is compiled only once.
        if self.plugin.is_none() {
            config.state = std::path::absolute(".toolcell")?;
        }
        let ComponentFile { name, wasm } = ComponentFile::read(plugin, config.compile)?;
        if std::io::stderr().is_terminal() {
            _ = writeln!(std::io::stderr(), "Loading the plugin; a new build is compiled first");
        }
        let (host_log, mut compiler) = (HostLog::capture()?, Compiler::this_program()?);
        compiler.reuses_functions = self.plugin.is_none();
        let runtime = Runtime::without_plugins(&config, compiler)?;
        let subject = match PluginUnderTest::load(&runtime, &name, wasm).await {
            Ok(subject) => subject,
            Err(reason) => {
                let log: String =
                    host_log.take(Level::INFO).iter().map(|line| format!("\n  {line}")).collect();
                return self.cannot_run(&format!("{} does not load: {reason}{log}", plugin.display()));
            }
        };
        let tools: Vec<_> = subject.tools().collect();
        // The tools that a plugin finds depend on the case.
        for case in &mut cases {
            case.resolve_tool(&tools)
                .or_else(|error| if subject.finds_tools() { Ok(()) } else { Err(Error::msg(error)) })?;
        }

        let mut report = TestReport::new(self.json, cases.iter().filter(|case| !self.selects(case)).count());
        host_log.take(Level::INFO);
        for case in cases.iter().filter(|case| self.selects(case)) {
            report.add(case, case.run(&subject, &host_log).await?)?;
        }
        report.finish(&subject)
    }

    fn selects(&self, case: &Case) -> bool {
        self.filter.as_ref().is_none_or(|text| case.name.to_lowercase().contains(&text.to_lowercase()))
    }

    fn cannot_run(&self, reason: &str) -> Result {
        let reason = escape_hidden(reason);
        _ = writeln!(std::io::stderr(), "error: {reason}");
        if self.json {
            print(format_args!("{:#}", json!({"ok": false, "error": reason})))?;
        }
        Ok(ExitCode::FAILURE)
    }
}
