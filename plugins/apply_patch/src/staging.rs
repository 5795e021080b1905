//! A directory in each grant that holds new and old files during a patch, and keeps other hosts' patches out.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, thread};

use toolcell_sdk::{Error, Result};

use crate::paths::Target;

pub(crate) const NAME: &str = ".apply_patch";

const WAIT: Duration = Duration::from_secs(10);
/// Twice the default timeout of a call.
const ABANDONED_AFTER: Duration = Duration::from_secs(60);

/// Removes its directories when dropped.
pub(crate) struct Staging(Vec<PathBuf>);

impl Staging {
    pub(crate) fn claim<'a>(grants: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let (mut staging, deadline) = (Self(Vec::new()), Instant::now() + WAIT);
        // In one order, so that two patches cannot wait for each other.
        for grant in grants.collect::<BTreeSet<_>>() {
            let dir = grant.join(NAME);
            claim(&dir, deadline)?;
            staging.0.push(dir);
        }
        Ok(staging)
    }

    /// Where the `old` or `new` version of a file waits. The name is for a person who has to recover it.
    pub(crate) fn slot(target: &Target, index: usize, version: &str) -> PathBuf {
        let name = target.path.file_name().unwrap_or_default().to_string_lossy();
        let name = &name[..name.floor_char_boundary(200)];
        target.grant.path.join(NAME).join(format!("{version}-{index}-{name}"))
    }

    /// Keeps the files, for when they may be the only copies. Says where they are.
    pub(crate) fn keep(mut self) -> String {
        let kept = self.0.drain(..).map(|dir| set_aside(&dir).unwrap_or(dir).display().to_string());
        kept.collect::<Vec<_>>().join(" and ")
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        for dir in &self.0 {
            // What is left behind is reported by a later call.
            for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
                _ = fs::remove_file(entry.path());
            }
            _ = fs::remove_dir(dir);
        }
    }
}

fn claim(dir: &Path, deadline: Instant) -> Result<()> {
    loop {
        match fs::create_dir(dir) {
            Ok(()) => return Ok(()),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => {
                return Err(Error::new(format!(
                    "Could not make {} to work in: {error}. No file was changed. Ask the operator to check \
                     the directory's quota and permissions.",
                    dir.display()
                )));
            }
        }
        let age = dir.symlink_metadata().and_then(|metadata| metadata.modified()).map(|time| time.elapsed());
        if matches!(age, Ok(Ok(age)) if age > ABANDONED_AFTER) {
            if fs::remove_dir(dir).is_ok() {
                continue;
            }
            if let Some(kept) = set_aside(dir) {
                return Err(Error::new(format!(
                    "An earlier patch was interrupted, and may be partly applied. Its old and new files are \
                     in {}. This call changed no file. Check those files, and then send it again.",
                    kept.display()
                )));
            }
        }
        if Instant::now() > deadline {
            return Err(Error::new(
                "Another patch is under way, or was just interrupted. No file was changed. Try again in a minute.",
            ));
        }
        thread::sleep(Duration::from_millis(10));
    }
}

fn set_aside(dir: &Path) -> Option<PathBuf> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
    let kept = dir.with_file_name(format!("{NAME}-interrupted-{now}"));
    fs::rename(dir, &kept).ok().map(|()| kept)
}
