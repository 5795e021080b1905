//! `toolcell backup` and `toolcell import`.

use std::path::PathBuf;

use toolcell_engine::escape_hidden;
use toolcell_policy::Config;
use toolcell_runtime::store_location;
use toolcell_store::Imported;

use crate::{Result, print_and_succeed};

#[derive(clap::Args)]
pub(crate) struct Backup {
    /// Where to write the copy. It must not exist
    file: PathBuf,
}

impl Backup {
    pub(crate) fn run(self, config: &Config) -> Result {
        let location = store_location(config);
        location.back_up(&self.file)?;
        print_and_succeed(escape_hidden(&format!(
            "Copied {} to {}.",
            location.file().display(),
            self.file.display()
        )))
    }
}

pub(crate) async fn import(config: &Config) -> Result {
    let location = store_location(config);
    let Imported { keys, journal_entries, records } = location.import().await?;
    print_and_succeed(escape_hidden(&format!(
        "Copied {} to PostgreSQL. Keys: {keys}. Journal entries: {journal_entries}. Audit records: {records}.",
        location.file().display()
    )))
}
