//! The database's file, read as it is: never created or migrated, since an older host may be using it.

use std::error::Error;
use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::BUSY_TIMEOUT;
use crate::{Result, StoreError};

fn open(path: &Path) -> rusqlite::Result<Connection> {
    // A read-only connection would leave the -wal and -shm files behind.
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.busy_timeout(BUSY_TIMEOUT).map(|()| connection)
}

/// Whether the file holds any key of `plugin`, or with None of any plugin.
pub(crate) fn holds_storage(path: &Path, plugin: Option<&str>) -> Result<bool> {
    if !path.exists() {
        return Ok(false);
    }
    let any = "SELECT EXISTS (SELECT 1 FROM kv_usage WHERE size > 0 AND plugin = coalesce(?, plugin))";
    let found = open(path).and_then(|connection| {
        Ok(connection.table_exists(None, "kv_usage")?
            && connection.query_one(any, [plugin], |row| row.get(0))?)
    });
    found.map_err(|error| StoreError::Open { path: path.to_owned(), reason: error.to_string() })
}

/// Whether there is a file whose schema has users.
pub(crate) fn can_hold_users(path: &Path) -> Result<bool> {
    if !path.exists() {
        return Ok(false);
    }
    let found = open(path).and_then(|connection| connection.table_exists(None, "kv_users"));
    found.map_err(|error| StoreError::Open { path: path.to_owned(), reason: error.to_string() })
}

/// Copies the database as of one moment, while others go on writing. `target` appears whole, with mode 0600, or not at all.
pub(crate) fn back_up(path: &Path, target: &Path) -> Result<(), Box<dyn Error>> {
    const TAKEN: &str = "it exists, and a backup replaces nothing; give another name";
    if target.symlink_metadata().is_ok() {
        return Err(TAKEN.into());
    }
    if !path.is_file() {
        return Err(format!("there is no database at {}; check --config", path.display()).into());
    }
    let mut log = target.as_os_str().to_owned();
    log.push("-wal");
    if Path::new(&log).exists() {
        return Err("a -wal file of that name is beside it, and would damage it; give another name".into());
    }
    let absolute = std::path::absolute(target)?;
    let directory = absolute.parent().unwrap_or(&absolute);
    let copy = tempfile::Builder::new().prefix(".toolcell-backup-").tempfile_in(directory);
    let copy = copy.map_err(|error| format!("{}; its directory must exist and be writable", error.kind()))?;
    let name = copy.path().to_str().ok_or("its directory's name is not UTF-8")?;
    open(path)?.execute("VACUUM INTO ?", [name])?;
    copy.as_file().sync_all()?;
    copy.persist_noclobber(&absolute).map_err(|failure| match failure.error.kind() {
        ErrorKind::AlreadyExists => TAKEN.to_owned(),
        _ => failure.error.to_string(),
    })?;
    Ok(File::open(directory)?.sync_all()?)
}
