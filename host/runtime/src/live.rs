//! A runtime that serves each plugin as soon as it has loaded, and follows changes to the config and its plugins.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use toolcell_policy::Config;
use toolcell_sandbox::Compiler;

use crate::catalog::Catalog;
use crate::changes::Stamps;
use crate::loader::Loader;
use crate::runtime::{Host, Runtime, StartError};
use crate::stored::open_store;
use crate::visible::visible_line;

/// For how long after the start a request waits for plugins that are still loading.
const PATIENCE: Duration = Duration::from_secs(20);

/// The latest [`Runtime`], while plugins load and reload in the background.
#[derive(Clone)]
pub struct Live {
    latest: watch::Receiver<Arc<Runtime>>,
    patience_ends: Instant,
    _loading: Arc<AbortOnDropHandle<()>>,
}

impl Live {
    /// Returns before any plugin has loaded.
    pub async fn start(config: &Config, compiler: Compiler) -> Result<Self, StartError> {
        let (config, stamps) = (Arc::new(config.clone()), Stamps::of(config, None));
        let host = Host::new(&config, compiler, open_store(&config).await?)?;
        let (publisher, latest) = watch::channel(Arc::new(Runtime::new(&host, &config, Catalog::default())));
        let _loading =
            Arc::new(AbortOnDropHandle::new(tokio::spawn(follow(host, config, stamps, publisher))));
        Ok(Self { latest, patience_ends: Instant::now() + PATIENCE, _loading })
    }

    /// What has loaded by now.
    pub fn now(&self) -> Arc<Runtime> {
        Arc::clone(&self.latest.borrow())
    }

    /// Waits until every plugin has loaded or failed.
    pub async fn complete(&self) -> Arc<Runtime> {
        self.until(|runtime| runtime.is_complete()).await
    }

    /// Like [`Live::complete`], but no longer than until `is_enough`, or 20 seconds after the start.
    pub async fn when(&self, is_enough: impl Fn(&Runtime) -> bool) -> Arc<Runtime> {
        let now = self.now();
        if now.is_complete() {
            return now;
        }
        let enough = self.until(|runtime| runtime.is_complete() || is_enough(runtime));
        Box::pin(tokio::time::timeout_at(self.patience_ends, enough)).await.unwrap_or_else(|_| self.now())
    }

    /// For what needs the whole list of tools.
    pub async fn settled(&self) -> Arc<Runtime> {
        self.when(|_| false).await
    }

    /// The first runtime from now on of which `is_so` holds, which may never come.
    pub async fn until(&self, is_so: impl Fn(&Arc<Runtime>) -> bool) -> Arc<Runtime> {
        let found = self.latest.clone().wait_for(is_so).await.map(|runtime| Arc::clone(&runtime));
        match found {
            Ok(runtime) => runtime,
            Err(_) => std::future::pending().await,
        }
    }
}

async fn follow(
    host: Arc<Host>,
    first: Arc<Config>,
    mut stamps: Stamps,
    publisher: watch::Sender<Arc<Runtime>>,
) {
    let (mut loader, mut config, mut bad_edit) = (Loader::default(), Arc::clone(&first), None);
    loop {
        let is_reload = publisher.borrow().is_complete();
        let publish = |catalog| {
            let catalog = Catalog { bad_edit: bad_edit.clone(), ..catalog };
            let runtime = Arc::new(Runtime::new(&host, &config, catalog));
            runtime.supersede_the_latest();
            publisher.send_replace(runtime);
        };
        host.reconfigure(&config);
        loader.regrant(&host.sandbox, &config).await;
        publish(loader.catalog(&config));
        // Only now, so that a new call finds the new version and is not stopped with the old.
        loader.revoke(&config);
        let loading = async {
            let catalog = loader.load(&host.sandbox, &config, publish).await;
            let (problems, tools) = (catalog.problems.clone(), catalog.tools.len());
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
            std::future::pending().await
        };
        // A change starts over, so that a slow compile holds up no later edit.
        stamps = tokio::select! {
            stamps = stamps.changed() => stamps,
            () = until_it_parses(&first), if bad_edit.is_some() => stamps,
            never = loading => never,
        };
        match config.file.as_deref().map(|file| Config::reload(file, &first)) {
            Some(Ok(mut edited)) => {
                for key in edited.keep_what_needs_a_restart(&first) {
                    tracing::warn!("`{key}` has changed, and takes effect at the next start");
                }
                (config, bad_edit) = (Arc::new(edited), None);
            }
            Some(Err(error)) => {
                let error = visible_line(&error.to_string());
                tracing::error!("the edit has no effect, and the last good config stays: {error}");
                bad_edit = Some(error);
            }
            None => {}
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
