//! `toolcell backup` and `toolcell import`.

use std::path::Path;

use toolcell_engine::escape_hidden;
use toolcell_policy::Config;
use toolcell_runtime::store_location;
use toolcell_store::Imported;

use crate::{Result, print_and_succeed};

pub(crate) fn back_up(file: &Path, config: &Config) -> Result {
    let location = store_location(config);
    location.back_up(file)?;
    let copied = format!("Copied {} to {}.", location.file().display(), file.display());
    print_and_succeed(escape_hidden(&copied))
}

pub(crate) async fn import(config: &Config) -> Result {
    let location = store_location(config);
    let Imported { keys, journal_entries, conversations, records } = location.import().await?;
    print_and_succeed(escape_hidden(&format!(
        "Copied {} to PostgreSQL. Keys: {keys}. Journal entries: {journal_entries}. Audit records: {records}. Marked conversations: {conversations}.",
        location.file().display()
    )))
}
