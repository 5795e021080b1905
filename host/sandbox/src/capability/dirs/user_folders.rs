//! Makes each user's folder on first use, up to the caller's `max_users`.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use toolcell_policy::{Caller, DirGrant, User};

/// A caller at its limit must not keep the host counting its folders.
const RECOUNT_INTERVAL: Duration = Duration::from_secs(1);

/// How many folders each caller has in each directory, and when they were counted.
#[derive(Default)]
pub(crate) struct UserFolders(Mutex<HashMap<(PathBuf, String), (u64, Instant)>>);

impl UserFolders {
    /// Makes the folder of `user` in `grant` if there is none. False if the caller has too many.
    pub(crate) fn make(&self, grant: &DirGrant, caller: &Caller, user: &User) -> io::Result<bool> {
        let folder = grant.folder_of(caller.name(), user);
        if folder.exists() {
            return Ok(true);
        }
        std::fs::create_dir_all(&grant.host)?;
        let (mut counts, key) = (self.0.lock(), (grant.host.clone(), caller.name().to_owned()));
        let (count, counted) = match counts.get(&key) {
            Some(&(count, at)) if count < caller.max_users() || at.elapsed() < RECOUNT_INTERVAL => {
                (count, at)
            }
            // `toolcell forget` or the operator may have removed some.
            _ => (count(grant, caller)?, Instant::now()),
        };
        let has_room = count < caller.max_users();
        if has_room {
            std::fs::create_dir_all(folder)?;
        }
        counts.insert(key, (count + u64::from(has_room), counted));
        Ok(has_room)
    }
}

fn count(grant: &DirGrant, caller: &Caller) -> io::Result<u64> {
    let names = std::fs::read_dir(&grant.host)?.flatten().map(|entry| entry.file_name());
    Ok(names.filter(|name| grant.is_folder_of_caller(caller.name(), &name.to_string_lossy())).count() as u64)
}
