//! `toolcell tools`.

use std::process::ExitCode;

use serde_json::Value;
use toolcell_engine::escape_line;
use toolcell_policy::{CONFIG_FILE, Caller, Config, Source};
use toolcell_wire::Format;

use crate::{Result, host, print};

#[derive(clap::Args)]
pub(crate) struct Tools {
    /// Print the array to pass as a request's `tools`
    #[arg(long)]
    json: bool,
    /// anthropic, openai-chat or openai-responses [default: anthropic]
    #[arg(long, requires = "json")]
    format: Option<Format>,
    /// Fit each schema to the vendor's strict subset
    #[arg(long, requires = "json")]
    strict: bool,
}

impl Tools {
    pub(crate) async fn run(self, config: &Config) -> Result {
        let catalog = host::start(config).await?.catalog();
        // A script must not take part of the list for all of it.
        let code = if catalog.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
        if self.json {
            let format = self.format.unwrap_or_default();
            let tools = toolcell_runtime::tool_list(&catalog, &Caller::LOCAL, format, self.strict);
            print(format_args!("{:#}", Value::from(tools)))?;
            return Ok(code);
        }
        let width = catalog.tools(&Caller::LOCAL).map(|tool| tool.name().len()).max().unwrap_or(0);
        for tool in catalog.tools(&Caller::LOCAL) {
            let description = escape_line(&tool.definition.description);
            let summary = description.split_inclusive(". ").next().unwrap_or_default().trim_end();
            let cut = if summary.chars().count() > 160 { "…" } else { "" };
            print(format_args!("{:width$}  {summary:.160}{cut}", tool.name()))?;
        }
        let is_enabled = |name: &str| {
            config.plugins.iter().any(|plugin| plugin.source == Source::Builtin(name.to_owned()))
        };
        let others = toolcell_builtins::ALL.iter().filter(|builtin| !is_enabled(builtin.name));
        let others: Vec<_> = others.map(|builtin| builtin.enable.trim_end()).collect();
        if !others.is_empty() {
            print(format_args!(
                "\nBuilt-ins that are not enabled. To enable one, add its lines to {CONFIG_FILE}:\n"
            ))?;
            print(others.join("\n\n"))?;
        }
        Ok(code)
    }
}
