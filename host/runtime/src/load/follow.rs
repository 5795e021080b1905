//! Loads the plugins in the background, and again whenever the config, a secret or a plugin changes.

use std::sync::Arc;
use std::time::Duration;

use toolcell_engine::{Catalog, escape_line};
use toolcell_policy::{Caller, Config};

use super::{Loader, Stamps};

/// The waits before a plugin asks its server for its tools again.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LAST_RETRY: Duration = Duration::from_mins(1);

/// `stamps` are those of the files of the engine's first config.
pub(crate) async fn follow(mut loader: Loader, mut stamps: Stamps) {
    let engine = Arc::clone(&loader.engine);
    let first = engine.config();
    let (mut config, mut bad_edit, mut needs_restart) = (Arc::clone(&first), None, Vec::new());
    loop {
        let is_reload = engine.catalog().is_complete;
        let publish = |mut catalog: Catalog| {
            catalog.bad_edit.clone_from(&bad_edit);
            catalog.needs_restart.clone_from(&needs_restart);
            engine.publish(catalog);
        };
        engine.reconfigure(&config);
        loader.regrant(&config).await;
        publish(loader.catalog(&config));
        // Revoking comes after publishing, so that a new call finds the new version and is not stopped with the old.
        loader.revoke(&config);
        let loading = async {
            let catalog = loader.load(&config, publish).await;
            let (problems, tools) = (catalog.problems.clone(), catalog.tools(&Caller::LOCAL).count());
            publish(catalog);
            if is_reload {
                problems.iter().for_each(|problem| tracing::error!("{problem}"));
                config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                tracing::info!(
                    tools,
                    problems = problems.len() + usize::from(bad_edit.is_some()),
                    "reloaded"
                );
            }
            let mut wait = FIRST_RETRY;
            loop {
                tokio::time::sleep(wait).await;
                let Some(catalog) = loader.retry(&config, publish).await else { break };
                publish(catalog);
                wait = LAST_RETRY.min(wait * 2);
            }
            std::future::pending().await
        };
        // A change starts over, so that a slow compile holds up no later edit.
        stamps = tokio::select! {
            stamps = stamps.changed() => stamps,
            () = until_it_parses(&config), if bad_edit.is_some() => stamps,
            never = loading => never,
        };
        if let Some(file) = config.file.clone() {
            let mut edited = Config::reload(&file, &config).map_err(|error| escape_line(&error.to_string()));
            bad_edit = edited.as_ref().err().cloned();
            if let Some(error) = &bad_edit {
                tracing::error!("the edit has no effect, and the last good config stays: {error}");
                edited = config.with_current_secrets(&file).map_err(|error| error.to_string());
            }
            if let Ok(mut edited) = edited {
                needs_restart = edited.keep_what_needs_a_restart(&first);
                for key in &needs_restart {
                    tracing::warn!("`{key}` has changed, and takes effect at the next start");
                }
                config = Arc::new(edited);
            }
        }
        stamps = Stamps::of(&config, Some(&stamps));
    }
}

/// A config can be mended with no edit, as when a directory that it names is made.
async fn until_it_parses(running: &Config) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        if running.file.as_deref().is_some_and(|file| Config::reload(file, running).is_ok()) {
            return;
        }
    }
}
