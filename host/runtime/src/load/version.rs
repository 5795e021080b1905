//! One component under one plugin table: its checked tools, with that table's grants and limits.

use std::sync::Arc;

use toolcell_engine::{Engine, Plugin, Tool, escape_line};
use toolcell_policy::{Config, PluginConfig, Record};
use toolcell_sandbox::tape::Recorder;
use toolcell_sandbox::{Component, Sandbox};

use super::discovery;
use super::manifest::{self, Checked, is_named};

pub(super) struct Version {
    pub(super) plugin: Arc<Plugin>,
    pub(super) tools: Vec<Tool>,
    pub(super) sandboxed: Arc<toolcell_sandbox::Plugin>,
    pub(super) table: PluginConfig,
}

impl Version {
    pub(super) async fn new(
        engine: &Engine,
        sandbox: &Sandbox,
        config: &Config,
        table: &PluginConfig,
        component: Component,
    ) -> Result<Self, String> {
        if component.found_under().is_some_and(|key| key != table.discovery_key()) {
            return Err(discovery::stale(&table.name));
        }
        let Checked { definitions, skipped } = manifest::check_under(table, &component).await?;
        let skipped =
            skipped.iter().map(|it| escape_line(&format!("`{:.100}`: {:.400}", it.name, it.reason)));
        let version = escape_line(&component.manifest().version).chars().take(64).collect();
        let (digest, environment) = (Arc::clone(component.digest()), sandbox.environment(&config.upstreams));
        let recorder = (table.record != Record::Nothing)
            .then(|| Recorder::new(engine.store().clone(), config, table.record));
        let sandboxed = Arc::new(
            sandbox
                .grant(&table.name, component, table.grants.clone(), table.limits.clone(), environment)
                .recorded_by(recorder),
        );
        let plugin = Arc::new(Plugin {
            version,
            skipped: skipped.collect(),
            trust_output: table.trust_output,
            builtin: table.source.vouched_for().map(str::to_owned),
            ..engine.new_plugin(&table.name, digest, sandboxed.clone())
        });
        let tool = |definition| Tool { plugin: Arc::clone(&plugin), definition: Arc::new(definition) };
        Ok(Self {
            tools: definitions.into_iter().map(tool).collect(),
            plugin,
            sandboxed,
            table: table.clone(),
        })
    }

    /// The table under which this version is served while the edited `table` does not load.
    ///
    /// It has every restriction of `table` that can be applied to this code. None means that the code must stop.
    pub(super) fn fallback_config(&self, table: &PluginConfig) -> Option<PluginConfig> {
        let mut fallback = self.table.clone();
        if self.table.has_source_of(table) {
            fallback.grants = table.grants.clone();
        } else if !table.covers(&self.table) {
            // The new grants were meant for other code, and the old ones have been taken away.
            return None;
        }
        let is_known = |name: &&String| {
            self.tools.iter().any(|tool| is_named(&table.name, &tool.definition.own_name, name))
        };
        if let Some(tools) = &table.tools {
            fallback.tools = Some(tools.iter().filter(is_known).cloned().collect());
        }
        // A name in `approval` that fits no tool may have been meant for any, so all of them must be approved.
        let has_typo = table.approval.iter().flatten().any(|name| !is_known(&name));
        fallback.approval = if has_typo { Some(vec!["*".to_owned()]) } else { table.approval.clone() };
        // The same goes for these two. If they then overlap, the plugin stops.
        let widened = |listed: &Vec<String>| {
            if listed.iter().all(|name| is_known(&name)) { listed.clone() } else { vec!["*".to_owned()] }
        };
        (fallback.programs_only, fallback.direct_only) =
            (widened(&table.programs_only), widened(&table.direct_only));
        fallback.recipients.clear();
        fallback.record = fallback.record.min(table.record);
        fallback.trust_output &= table.trust_output;
        fallback.answer_anthropic_tools &= table.answer_anthropic_tools;
        Some(fallback)
    }
}
