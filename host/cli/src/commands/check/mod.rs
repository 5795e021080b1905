//! `toolcell check`.

pub(super) mod flow;

use std::collections::HashSet;
use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;
use toolcell_engine::{Catalog, Plugin, Tool, escape_hidden, escaped_review};
use toolcell_policy::{
    Caller, Config, FlowMode, FlowReview, Marks, NeedReview, Review, ReviewedPlugin, ReviewedTool, Standing,
};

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
        let reviewed =
            catalog.plugins.iter().map(|plugin| reviewed(&catalog, plugin)).collect::<Result<Vec<_>>>()?;
        let flows: Vec<_> = reviewed.iter().map(|plugin| config.flow.review(plugin)).collect();
        let warnings = [config.warnings.clone(), config.flow.warn_of_planting(&reviewed)].concat();
        if self.json {
            let plugins = plugins.iter().zip(&flows).map(|((plugin, review), flow)| {
                json!({
                    "name": plugin.name,
                    "version": plugin.version,
                    "digest": plugin.digest,
                    "tools": tool_names(&catalog, plugin),
                    "skipped": plugin.skipped,
                    "needs": review.needs,
                    "granted": review.granted,
                    "unused": review.unused,
                    "per_user": review.per_user,
                    "flow": flow,
                })
            });
            let report = json!({
                "ok": failures == 0,
                "flow": {"mode": config.flow.mode.to_string(), "strict": config.flow.strict},
                "plugins": plugins.collect::<Vec<_>>(),
                "problems": catalog.problems,
                "warnings": warnings,
            });
            print(format_args!("{report:#}"))?;
        } else {
            let holds = || flows.iter().flat_map(|flow| &flow.holds);
            let matter = holds().fold(Marks::NONE, |marks, hold| marks | hold.when);
            let is_on = config.flow.mode != FlowMode::Off;
            for ((plugin, review), flow) in plugins.iter().zip(&flows) {
                let flow =
                    if is_on { describe_flow(&catalog, plugin, flow, matter) } else { Default::default() };
                print(escape_hidden(&(describe(&catalog, plugin, review) + &flow)))?;
            }
            let held: HashSet<_> = holds().flat_map(|hold| &hold.tools).collect();
            let count =
                format!("; {} of {} tools can be held", held.len(), catalog.tools(&Caller::LOCAL).count());
            print(format_args!("{}{}", flow::describe_mode(config.flow), if is_on { &count } else { "" }))?;
            catalog.problems.iter().try_for_each(print)?;
            warnings.iter().try_for_each(|warning| print(format_args!("warning: {warning}")))?;
            let source = config.file.as_ref().map_or("no config file".into(), |file| file.to_string_lossy());
            let verdict = if failures == 0 { "ok".to_owned() } else { format!("{failures} to fix") };
            print(format_args!("{source}: {verdict}"))?;
        }
        Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn tools<'a>(catalog: &'a Catalog, plugin: &'a Plugin) -> impl Iterator<Item = &'a Tool> {
    catalog.tools(const { &Caller::LOCAL }).filter(|tool| tool.plugin.name == plugin.name)
}

fn tool_names<'a>(catalog: &'a Catalog, plugin: &'a Plugin) -> Vec<&'a str> {
    tools(catalog, plugin).map(Tool::name).collect()
}

fn reviewed<'a>(catalog: &'a Catalog, plugin: &'a Plugin) -> Result<ReviewedPlugin<'a>> {
    let table = catalog.config.plugins.iter().find(|table| *table.name == *plugin.name);
    let table = table.context("a plugin has loaded without a table in the config")?;
    let tools = tools(catalog, plugin).map(|Tool { definition, .. }| ReviewedTool {
        name: definition.name.clone(),
        is_read_only: definition.hints.is_read_only,
        needs_approval: definition.needs_approval,
        has_recipients: definition.recipients.is_some(),
    });
    Ok(flow::reviewed(&catalog.config, table, plugin.runner.access(), tools.collect()))
}

fn describe_flow(catalog: &Catalog, plugin: &Plugin, review: &FlowReview, matter: Marks) -> String {
    let rows = flow::rows(review, tools(catalog, plugin).count(), matter).into_iter();
    rows.map(|(label, text)| format!("  {label:9} {}\n", text.replace('\n', "\n            "))).collect()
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
    lines.extend(review.per_user.iter().map(|path| {
        format!(
            "  per user  {path} is each user's own folder; a call that names no user has no such directory"
        )
    }));
    lines.extend(
        review.unused.iter().map(|grant| format!("  unused    {grant}: the plugin does not ask for it")),
    );
    let approved: Vec<_> =
        tools(catalog, plugin).filter(|tool| tool.definition.needs_approval).map(Tool::name).collect();
    lines.extend(
        (!approved.is_empty()).then(|| format!("  approval  at every call of {}", approved.join(", "))),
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
