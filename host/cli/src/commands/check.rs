//! `toolcell check`.

use std::process::ExitCode;

use serde_json::json;
use toolcell_engine::{Catalog, Plugin, Tool, escape_hidden, escaped_review};
use toolcell_policy::{Caller, Config, NeedReview, Review, Standing};

use crate::{Result, host, print};

#[derive(clap::Args)]
pub(crate) struct Check {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

/// Whether a need that the plugin cannot do without is not met at all.
pub(crate) fn lacks_something(review: &Review) -> bool {
    review.needs.iter().any(|need| need.standing == Standing::Missing && !need.optional)
}

impl Check {
    pub(crate) async fn run(self, config: &Config) -> Result {
        toolcell_server::check_address(config)?;
        let catalog = host::start_quietly(config).await?.catalog();
        let plugins: Vec<_> =
            catalog.plugins.iter().map(|plugin| (plugin, escaped_review(plugin.runner.access()))).collect();
        let failures =
            catalog.problems.len() + plugins.iter().filter(|(_, review)| lacks_something(review)).count();
        if self.json {
            let plugins = plugins.iter().map(|(plugin, review)| {
                json!({
                    "name": plugin.name,
                    "version": plugin.version,
                    "digest": plugin.digest,
                    "tools": tool_names(&catalog, plugin),
                    "skipped": plugin.skipped,
                    "needs": review.needs,
                    "granted": review.granted,
                    "unused": review.unused,
                })
            });
            let report = json!({
                "ok": failures == 0,
                "plugins": plugins.collect::<Vec<_>>(),
                "problems": catalog.problems,
                "warnings": config.warnings,
            });
            print(format_args!("{report:#}"))?;
        } else {
            for (plugin, review) in &plugins {
                print(escape_hidden(&describe(&catalog, plugin, review)))?;
            }
            catalog.problems.iter().try_for_each(print)?;
            config.warnings.iter().try_for_each(|warning| print(format_args!("warning: {warning}")))?;
            let source = config.file.as_ref().map_or("no config file".into(), |file| file.to_string_lossy());
            let verdict = if failures == 0 { "ok".to_owned() } else { format!("{failures} to fix") };
            print(format_args!("{source}: {verdict}"))?;
        }
        Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn tool_names<'a>(catalog: &'a Catalog, plugin: &Plugin) -> Vec<&'a str> {
    let tools = catalog.tools(const { &Caller::LOCAL });
    tools.filter(|tool| tool.plugin.name == plugin.name).map(Tool::name).collect()
}

fn describe(catalog: &Catalog, plugin: &Plugin, review: &Review) -> String {
    let what = match review.granted {
        Some(_) => "a plain component".to_owned(),
        None => format!("version {}", plugin.version),
    };
    let mut lines = vec![
        format!("[plugins.{}]  {what}, {}", plugin.name, plugin.digest),
        format!("  tools     {}", tool_names(catalog, plugin).join(", ")),
    ];
    lines.extend(plugin.skipped.iter().map(|skipped| format!("  skipped   {skipped}")));
    match review.granted.as_deref() {
        Some([]) => lines.push("  cannot say what it needs, and is granted nothing".to_owned()),
        Some(granted) => {
            lines.push("  cannot say what it needs, so it has all that is granted".to_owned());
            lines.extend(granted.iter().map(|grant| format!("  granted   {grant}")));
        }
        None if review.needs.is_empty() => lines.push("  asks for nothing".to_owned()),
        None => {}
    }
    lines.extend(review.needs.iter().map(describe_need));
    lines.extend(
        review.unused.iter().map(|grant| format!("  unused    {grant}: the plugin does not ask for it")),
    );
    lines.join("\n") + "\n"
}

fn describe_need(need: &NeedReview) -> String {
    let standing = match need.standing {
        Standing::Granted => "granted",
        Standing::Narrowed => "in part",
        Standing::Missing if need.optional => "lacks",
        Standing::Missing => "LACKS",
    };
    let optional = if need.optional { " (optional)" } else { "" };
    let fix = need.fix.as_ref().map(|line| format!("\n            to grant it: {line}")).unwrap_or_default();
    format!("  {standing:9} {}{optional}\n            it says: {}{fix}", need.asks, need.reason)
}
