//! Brings the loaded plugins into line with a config, again at each reload.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::{StreamExt, stream};
use toolcell_policy::{Config, PluginConfig, Source};
use toolcell_sandbox::{Component, Sandbox};

use crate::catalog::{Catalog, Plugin, Tool};
use crate::changes::{Stamp, stamp};
use crate::definition::is_named;
use crate::source;

/// Enough to overlap reading with compiling, and few enough to bound the files held in memory.
const LOADS_AT_ONCE: usize = 4;
const STALL: Duration = Duration::from_millis(100);

/// One plugin of the config. With neither a version nor a fault, it is still loading.
#[derive(Default)]
pub(crate) struct Berth {
    pub(crate) version: Option<Version>,
    /// Why the latest attempt failed.
    pub(crate) fault: Option<String>,
    /// What that attempt was made with.
    tried: Option<(PluginConfig, Stamp)>,
}

pub(crate) struct Version {
    pub(crate) plugin: Arc<Plugin>,
    pub(crate) tools: Vec<Tool>,
    config: PluginConfig,
}

#[derive(Default)]
pub(crate) struct Loader {
    berths: HashMap<String, Berth>,
    /// Every version that a call may still be running in.
    alive: Vec<(Weak<Plugin>, PluginConfig)>,
    has_loaded_all: bool,
}

impl Loader {
    /// Does what needs no compiler, so that nothing slow stands between an edit and the access that it takes away.
    pub(crate) async fn regrant(&mut self, sandbox: &Sandbox, config: &Config) {
        let mut old = std::mem::take(&mut self.berths);
        for table in &config.plugins {
            let mut berth = old.remove(&table.name).unwrap_or_default();
            // A model grant holds the upstreams as they were.
            let is_stale =
                |version: &&Version| !version.config.is_same_as(table) || table.grants.has_models();
            if let Some(version) = berth.version.as_ref().filter(is_stale) {
                let component = || version.plugin.sandboxed.component().clone();
                let mut granted = None;
                if version.config.has_source_of(table) {
                    granted = Version::new(sandbox, table, component()).await.ok();
                }
                if granted.is_none() {
                    berth.tried = None;
                    if let Some(stopgap) = version.stopgap(table) {
                        granted = Version::new(sandbox, &stopgap, component()).await.ok();
                    }
                }
                berth.version = granted.map(|granted| self.track(granted));
            }
            self.berths.insert(table.name.clone(), berth);
        }
    }

    /// Stops the calls that run with access which `config` no longer gives.
    pub(crate) fn revoke(&mut self, config: &Config) {
        let tables: HashMap<_, _> = config.plugins.iter().map(|table| (&table.name, table)).collect();
        self.alive.retain(|(plugin, granted)| {
            let Some(plugin) = plugin.upgrade() else { return false };
            let is_covered = tables.get(&granted.name).is_some_and(|table| table.covers(granted));
            if !is_covered {
                plugin.sandboxed.revoke();
            }
            is_covered
        });
    }

    /// Loads what has changed. Whenever that stalls, gives `on_stall` what there is so far.
    pub(crate) async fn load(
        &mut self,
        sandbox: &Sandbox,
        config: &Config,
        on_stall: impl Fn(Catalog),
    ) -> Catalog {
        let stamped = config.plugins.iter().map(|table| match &table.source {
            Source::File(path) => (table, stamp(path)),
            _ => (table, None),
        });
        let is_done = |table: &PluginConfig, stamp: &Stamp| {
            let berth = self.berths.get(&table.name).filter(|berth| berth.fault.is_none());
            berth
                .and_then(|berth| berth.tried.as_ref())
                .is_some_and(|(was, then)| was.is_same_as(table) && then == stamp)
        };
        let loads = stamped.filter(|(table, stamp)| !is_done(table, stamp));
        let loads = loads
            .map(|(table, stamp)| async move { (table, stamp, Version::load(sandbox, config, table).await) });
        let mut loads = stream::iter(loads.collect::<Vec<_>>()).buffer_unordered(LOADS_AT_ONCE);
        let mut has_news = false;
        loop {
            match tokio::time::timeout(STALL, loads.next()).await {
                Ok(Some((table, stamp, outcome))) => {
                    let outcome = outcome.map(|version| self.track(version));
                    let berth = self.berths.entry(table.name.clone()).or_default();
                    (berth.tried, has_news) = (Some((table.clone(), stamp)), true);
                    berth.fault = outcome.map(|version| berth.version = Some(version)).err();
                }
                Ok(None) => break,
                Err(_) if std::mem::take(&mut has_news) => on_stall(self.catalog(config)),
                Err(_) => {}
            }
        }
        self.has_loaded_all = true;
        self.catalog(config)
    }

    pub(crate) fn catalog(&self, config: &Config) -> Catalog {
        let berths = config.plugins.iter().map(|table| (table.name.as_str(), self.berths.get(&table.name)));
        Catalog::of(berths, self.has_loaded_all)
    }

    fn track(&mut self, version: Version) -> Version {
        self.alive.push((Arc::downgrade(&version.plugin), version.config.clone()));
        version
    }
}

impl Version {
    /// Every restriction of `table` that this code can be put under, for while `table` itself does not load.
    fn stopgap(&self, table: &PluginConfig) -> Option<PluginConfig> {
        let mut stopgap = self.config.clone();
        if self.config.has_source_of(table) {
            stopgap.grants = table.grants.clone();
        } else if !table.covers(&self.config) {
            // Access that was meant for other code must not go to this.
            return None;
        }
        let is_known = |name: &&String| {
            self.tools.iter().any(|tool| is_named(&table.name, &tool.definition.own_name, name))
        };
        if let Some(tools) = &table.tools {
            stopgap.tools = Some(tools.iter().filter(is_known).cloned().collect());
        }
        // A name that fits no tool may have been meant for any.
        let has_typo = table.approval.iter().flatten().any(|name| !is_known(&name));
        stopgap.approval = if has_typo { Some(vec!["*".to_owned()]) } else { table.approval.clone() };
        stopgap.trust_output &= table.trust_output;
        stopgap.answer_anthropic_tools &= table.answer_anthropic_tools;
        Some(stopgap)
    }

    async fn load(sandbox: &Sandbox, config: &Config, table: &PluginConfig) -> Result<Self, String> {
        let (wasm, limits) = source::read(config, table).await?;
        let component = sandbox.load(&table.name, wasm, limits).await.map_err(|error| error.to_string())?;
        Self::new(sandbox, table, component).await
    }

    async fn new(sandbox: &Sandbox, table: &PluginConfig, component: Component) -> Result<Self, String> {
        let (plugin, tools) = Plugin::with_tools(sandbox, table, component).await?;
        Ok(Self { plugin, tools, config: table.clone() })
    }
}
