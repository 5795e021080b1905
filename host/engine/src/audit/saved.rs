//! Records that the database could not take before the host stopped. They wait in files for the next start.

use std::fs::{self, File};
use std::io::{BufReader, BufWriter, Write};
use std::path::Path;

use toolcell_store::{Record, Store};

use super::BATCH_RECORDS;

/// The directory in `state` that holds the files.
pub const UNWRITTEN_AUDIT: &str = "unwritten-audit";

type Result = std::result::Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// Writes a file for each batch, since the store takes a batch whole or not at all.
pub(super) fn save<'a>(state: &Path, records: impl Iterator<Item = &'a Record>) -> Result {
    let directory = state.join(UNWRITTEN_AUDIT);
    fs::create_dir_all(&directory)?;
    for batch in records.collect::<Vec<_>>().chunks(BATCH_RECORDS) {
        let draft = directory.join(format!("{}-{}.draft", batch[0].time, batch[0].call_id));
        let file = File::create(&draft)?;
        // The lock tells `toolcell forget` that this is not the draft of a host that was killed.
        _ = file.try_lock();
        let mut writer = BufWriter::new(&file);
        serde_json::to_writer(&mut writer, batch)?;
        writer.flush()?;
        file.sync_all()?;
        fs::rename(&draft, draft.with_extension("json"))?;
    }
    Ok(())
}

/// Moves the records that wait in `state` into `store`. Any that it cannot take yet stay for the next start.
pub async fn restore_audit(state: &Path, store: &dyn Store) {
    let files =
        fs::read_dir(state.join(UNWRITTEN_AUDIT)).into_iter().flatten().flatten().map(|file| file.path());
    let mut files: Vec<_> = files.filter(|path| path.extension().is_some_and(|it| it == "json")).collect();
    files.sort();
    for path in files {
        if let Err(error) = restore_file(&path, store).await {
            return tracing::error!("cannot move the records in {} to the audit: {error}", path.display());
        }
    }
}

async fn restore_file(path: &Path, store: &dyn Store) -> Result {
    // Another process that starts now may have the file, or have finished with it.
    let file = match File::open(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) || !path.exists() {
        return Ok(());
    }
    let records: Vec<Record> = serde_json::from_reader(BufReader::new(&file))?;
    store.append(records.into(), true).await?;
    Ok(fs::remove_file(path)?)
}
