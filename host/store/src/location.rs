//! Where a host's data is, and what an operator does with all of it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::sqlite::file;
use crate::{Erasure, Imported, Postgres, Result, Sqlite, Store, StoreError};

/// SQLite in `state`, unless there is a `url`. It has no `Debug`, since the URL holds a password.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    /// The host's `state` directory.
    pub state: &'a Path,
    /// The PostgreSQL database's URL.
    pub url: Option<&'a str>,
    /// Certificates to trust beside the system's.
    pub ca_file: Option<&'a Path>,
}

impl Location<'_> {
    /// SQLite's file.
    pub fn file(&self) -> PathBuf {
        self.state.join("toolcell.db")
    }

    /// Opens the database, and brings it to the current schema. `state` must exist.
    pub async fn open(&self) -> Result<Arc<dyn Store>> {
        let Some(url) = self.url else { return Ok(Arc::new(Sqlite::open(&self.file())?)) };
        let postgres = Postgres::open(url, self.ca_file).await?;
        // Without this check, plugins would find their notes gone, and start new ones that could not be merged with the old.
        if self.file().exists()
            && !postgres.has_held_storage().await?
            && file::holds_storage(&self.file(), None)?
        {
            return Err(StoreError::NotImported(self.file()));
        }
        Ok(Arc::new(postgres))
    }

    /// Whether any owner has a key in the storage of `plugin`. It creates and migrates nothing.
    pub async fn holds_storage_of(&self, plugin: &str) -> Result<bool> {
        match self.url {
            Some(url) => Postgres::new(url, self.ca_file)?.holds_storage_of(plugin).await,
            None => file::holds_storage(&self.file(), Some(plugin)),
        }
    }

    /// Opens each database that can hold a user's data, the one in use first. SQLite's file keeps its data after an
    /// import. A file that is absent, or from before there were users, is left as it is.
    pub async fn open_for_erasure(&self) -> Result<Vec<Box<dyn Erasure>>> {
        let mut databases: Vec<Box<dyn Erasure>> = Vec::new();
        if let Some(url) = self.url {
            databases.push(Box::new(Postgres::open(url, self.ca_file).await?));
        }
        if file::can_hold_users(&self.file())? {
            databases.push(Box::new(Sqlite::open(&self.file())?));
        }
        Ok(databases)
    }

    /// Writes a consistent copy of SQLite's file to `target`, which must not exist.
    pub fn back_up(&self, target: &Path) -> Result<()> {
        let fail = |reason| StoreError::Backup { path: target.to_owned(), reason };
        if self.url.is_some() {
            let reason = "the data is in the PostgreSQL `database`; back that up with `pg_dump`, or your provider's snapshots";
            return Err(fail(reason.into()));
        }
        file::back_up(&self.file(), target).map_err(|error| fail(error.to_string()))
    }

    /// Copies all but the approvals from SQLite's file into PostgreSQL, where no plugin has stored anything.
    pub async fn import(&self) -> Result<Imported> {
        let url =
            self.url.ok_or(StoreError::Import("the config has no `database` to copy into; set it first"))?;
        if !self.file().is_file() {
            return Err(StoreError::Import("there is no toolcell.db in `state` to copy from"));
        }
        Postgres::open(url, self.ca_file).await?.import(&Sqlite::open(&self.file())?).await
    }
}
