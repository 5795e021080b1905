//! Notices when the config, its lock file, a secret's file or a plugin's file changes.
//!
//! It polls, because that also sees a file that is replaced, behind a link, or on a mounted volume.

use std::path::PathBuf;
use std::time::Duration;

use tokio::sync::oneshot;
use toolcell_policy::{Config, Source, Stamp, stamp};

const POLL_INTERVAL: Duration = Duration::from_millis(150);

/// The first two stamps are those of the config and its lock file.
const OWN_FILES: usize = 2;

#[derive(Clone, PartialEq)]
pub(crate) struct Stamps(Vec<(PathBuf, Stamp)>);

impl Stamps {
    /// A file that `earlier` has keeps that stamp. It was taken before the file was read, so no edit is missed.
    pub(crate) fn of(config: &Config, earlier: Option<&Self>) -> Self {
        let own = config.file.iter().flat_map(|file| [file.clone(), file.with_extension("lock")]);
        let plugins = config.plugins.iter().filter_map(|plugin| match &plugin.source {
            Source::File(path) => Some(path.clone()),
            _ => None,
        });
        let known: std::collections::HashMap<_, _> =
            earlier.into_iter().flat_map(|earlier| earlier.0.clone()).collect();
        let stamped = |path: PathBuf| {
            let stamp = known.get(&path).copied().unwrap_or_else(|| stamp(&path));
            (path, stamp)
        };
        let secrets = config
            .secret_files
            .iter()
            .map(|file| (file.path.clone(), known.get(&file.path).copied().unwrap_or(file.stamp)));
        Self(own.chain(plugins).map(stamped).chain(secrets).collect())
    }

    /// Waits for a change, and then until that file stops changing, so that it is not read half written.
    ///
    /// A plugin that is being written holds up nothing but itself, and keeps its old stamp.
    pub(crate) async fn changed(&self) -> Self {
        loop {
            let (seen, (sender, receiver)) = (self.clone(), oneshot::channel());
            // This has its own thread, since the blocking pool's idle threads would never end if they were woken so often.
            _ = std::thread::Builder::new().name("toolcell-watch".into()).spawn(move || seen.poll(sender));
            match receiver.await {
                Ok(changed) => return changed,
                Err(_) => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    fn poll(&self, to: oneshot::Sender<Self>) {
        let mut latest = self.clone();
        while !to.is_closed() {
            std::thread::sleep(POLL_INTERVAL);
            let now = Self(self.0.iter().map(|(path, _)| (path.clone(), stamp(path))).collect());
            let is_still = |at: usize| now.0[at] == latest.0[at];
            let settled = (0..now.0.len()).map(|at| if is_still(at) { &now } else { self }.0[at].clone());
            let settled = Self(settled.collect());
            if settled != *self && (0..now.0.len()).take(OWN_FILES).all(is_still) {
                _ = to.send(settled);
                return;
            }
            latest = now;
        }
    }
}
