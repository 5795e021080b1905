//! Brings the loaded plugins into line with a config, again at each reload.

mod catalog;
mod changes;
pub mod discovery;
mod follow;
mod loosen;
pub mod manifest;
mod source;
mod version;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::{StreamExt, stream};
use toolcell_engine::{Catalog, Engine};
use toolcell_policy::{Config, PluginConfig, Source, Stamp, stamp};
use toolcell_sandbox::Sandbox;

pub(crate) use self::changes::Stamps;
use self::discovery::NotFound;
pub(crate) use self::follow::follow;
use self::version::Version;

/// This many loads overlap reading with compiling, and still bound the files held in memory.
const LOADS_AT_ONCE: usize = 4;
/// When no plugin has finished loading for this long, those that have are served.
const STALL: Duration = Duration::from_millis(100);

/// One plugin of the config. With neither a version nor an error, it is still loading.
#[derive(Default)]
struct PluginEntry {
    version: Option<Version>,
    /// Why the latest load failed.
    error: Option<String>,
    /// Whether that was for a server which may answer later.
    may_recover: bool,
    /// The table and the file of the latest load.
    tried: Option<(PluginConfig, Stamp)>,
}

pub(crate) struct Loader {
    engine: Arc<Engine>,
    sandbox: Arc<Sandbox>,
    entries: HashMap<String, PluginEntry>,
    /// Every version that a call may still be running in.
    alive: Vec<(Weak<toolcell_sandbox::Plugin>, PluginConfig)>,
    has_loaded_all: bool,
}

impl Loader {
    pub(crate) fn new(engine: &Arc<Engine>, sandbox: &Arc<Sandbox>) -> Self {
        let (entries, alive, has_loaded_all) = Default::default();
        Self { engine: Arc::clone(engine), sandbox: Arc::clone(sandbox), entries, alive, has_loaded_all }
    }

    /// Applies `config` to the code that is loaded. It compiles nothing, so an edit takes access away at once.
    async fn regrant(&mut self, config: &Config) {
        let mut old = std::mem::take(&mut self.entries);
        for table in &config.plugins {
            let mut entry = old.remove(&table.name).unwrap_or_default();
            // A plugin with a `models` grant holds a copy of the upstreams, which may have changed.
            let is_stale = |version: &&Version| !version.table.is_same_as(table) || table.grants.has_models();
            if let Some(version) = entry.version.as_ref().filter(is_stale) {
                let component = || version.sandboxed.component().clone();
                let mut granted = None;
                if version.table.has_source_of(table) {
                    granted =
                        Version::new(&self.engine, &self.sandbox, config, table, component()).await.ok();
                }
                if granted.is_none() {
                    entry.tried = None;
                    if let Some(fallback) = version.fallback_config(table) {
                        granted = Version::new(&self.engine, &self.sandbox, config, &fallback, component())
                            .await
                            .ok();
                    }
                }
                entry.version = granted.map(|granted| self.track(granted));
            }
            self.entries.insert(table.name.clone(), entry);
        }
    }

    /// Stops the calls that run with access which `config` no longer gives.
    fn revoke(&mut self, config: &Config) {
        let tables: HashMap<_, _> = config.plugins.iter().map(|table| (&table.name, table)).collect();
        self.alive.retain(|(plugin, granted)| {
            let Some(plugin) = plugin.upgrade() else { return false };
            let is_covered = tables.get(&granted.name).is_some_and(|table| table.covers(granted));
            if !is_covered {
                plugin.revoke();
            }
            is_covered
        });
    }

    /// Loads what has changed. Whenever that stalls, gives `on_stall` what there is so far.
    pub(crate) async fn load(&mut self, config: &Arc<Config>, on_stall: impl Fn(Catalog)) -> Catalog {
        self.load_among(config, config.plugins.iter().collect(), on_stall).await
    }

    /// Loads the plugins again whose servers did not answer. None if there are none.
    async fn retry(&mut self, config: &Arc<Config>, on_stall: impl Fn(Catalog)) -> Option<Catalog> {
        let waits =
            |table: &&PluginConfig| self.entries.get(&table.name).is_some_and(|entry| entry.may_recover);
        let waiting =
            Some(Vec::from_iter(config.plugins.iter().filter(waits))).filter(|it| !it.is_empty())?;
        Some(self.load_among(config, waiting, on_stall).await)
    }

    async fn load_among(
        &mut self,
        config: &Arc<Config>,
        tables: Vec<&PluginConfig>,
        on_stall: impl Fn(Catalog),
    ) -> Catalog {
        let stamped = tables.into_iter().map(|table| match &table.source {
            Source::File(path) => (table, stamp(path)),
            _ => (table, None),
        });
        let is_done = |table: &PluginConfig, stamp: &Stamp| {
            let entry = self.entries.get(&table.name).filter(|entry| entry.error.is_none());
            entry
                .and_then(|entry| entry.tried.as_ref())
                .is_some_and(|(was, then)| was.is_same_as(table) && then == stamp)
        };
        let loads = stamped.filter(|(table, stamp)| !is_done(table, stamp));
        let (engine, sandbox) = (&Arc::clone(&self.engine), &Arc::clone(&self.sandbox));
        let load = async |table: &PluginConfig| {
            let lasting = |reason| NotFound { reason, may_pass: false };
            let component = source::load(sandbox, config, table).await.map_err(lasting)?;
            let component = discovery::complete(sandbox, config, table, component).await?;
            Version::new(engine, sandbox, config, table, component).await.map_err(lasting)
        };
        let loads = loads.map(|(table, stamp)| async move { (table, stamp, load(table).await) });
        let mut loads = stream::iter(loads.collect::<Vec<_>>()).buffer_unordered(LOADS_AT_ONCE);
        let mut has_news = false;
        loop {
            match tokio::time::timeout(STALL, loads.next()).await {
                Ok(Some((table, stamp, outcome))) => {
                    let outcome = outcome.map(|version| self.track(version));
                    let entry = self.entries.entry(table.name.clone()).or_default();
                    (entry.tried, has_news) = (Some((table.clone(), stamp)), true);
                    let failure = outcome.map(|version| entry.version = Some(version)).err();
                    entry.may_recover = failure.as_ref().is_some_and(|failure| failure.may_pass);
                    entry.error = failure.map(|failure| failure.reason);
                }
                Ok(None) => break,
                Err(_) if std::mem::take(&mut has_news) => on_stall(self.catalog(config)),
                Err(_) => {}
            }
        }
        self.has_loaded_all = true;
        self.catalog(config)
    }

    fn catalog(&self, config: &Arc<Config>) -> Catalog {
        catalog::assemble(config, &self.entries, self.has_loaded_all)
    }

    fn track(&mut self, version: Version) -> Version {
        self.alive.push((Arc::downgrade(&version.sandboxed), version.table.clone()));
        version
    }
}
