//! Finding the config and starting the runtime, as every command does.

use std::path::Path;

use anyhow::Error;
use toolcell_engine::Catalog;
use toolcell_policy::{CONFIG_FILE, Config, Upstream};
use toolcell_runtime::{Compiler, Runtime, default_config};

use crate::Result;

pub(crate) fn config(named: Option<&Path>) -> Result<Config> {
    if named.is_none() {
        crate::build::warn_if_stale();
    }
    Ok(config_file(named).map_or_else(|| Ok(default_config()), Config::load)?)
}

pub(crate) fn config_with_only(named: Option<&Path>, keys: &[&str]) -> Result<Config> {
    Ok(config_file(named).map_or_else(|| Ok(default_config()), |file| Config::load_only(file, keys))?)
}

fn config_file(named: Option<&Path>) -> Option<&Path> {
    // A broken link counts as a file, so that it is reported and not passed over.
    named.or(Some(Path::new(CONFIG_FILE)).filter(|file| file.symlink_metadata().is_ok()))
}

pub(crate) fn upstreams_from_environment() -> Result<Vec<Upstream>> {
    Upstream::from_environment(&|name| std::env::var(name).ok()).map_err(Error::msg)
}

pub(crate) async fn start_quietly(config: &Config) -> Result<Runtime> {
    Ok(Runtime::load(config, Compiler::this_program()?).await?)
}

/// Starts the runtime, and logs what is not served.
pub(crate) async fn start(config: &Config) -> Result<Runtime> {
    let runtime = start_quietly(config).await?;
    log_problems(&runtime.catalog(), config);
    Ok(runtime)
}

/// Starts a runtime that loads plugins in the background, and follows changes.
pub(crate) async fn follow(config: &Config) -> Result<Runtime> {
    Ok(Runtime::follow(config, Compiler::this_program()?).await?)
}

pub(crate) fn log_problems(catalog: &Catalog, config: &Config) {
    for problem in &catalog.problems {
        tracing::error!("{problem}");
    }
    for warning in &config.warnings {
        tracing::warn!("{warning}");
    }
    for plugin in &catalog.plugins {
        for skipped in &plugin.skipped {
            tracing::warn!("plugin `{}`: skipped {skipped}", plugin.name);
        }
    }
    if config.plugins.is_empty() {
        let example = "[plugins.datetime] with source = \"builtin:datetime\"";
        tracing::warn!("the config lists no plugin; add one, such as {example}");
    }
}

pub(crate) fn without_plugins(config: &Config) -> Result<Runtime> {
    Ok(Runtime::without_plugins(config, Compiler::this_program()?)?)
}
