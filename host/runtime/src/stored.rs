//! Opening the store, and what is in it as an operator sees it.

use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use toolcell_credentials::{OpenStore, Tokens};
use toolcell_net::{CaFileError, Dialer};
use toolcell_policy::{Config, Marks};
use toolcell_sandbox::SandboxError;
use toolcell_store::{Approval, Location, Record, Store, StoreError};

/// Why the host cannot start. A plugin that cannot load is a problem in the catalog instead.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The `state` directory cannot be made.
    #[error("cannot create the state directory {}: {source}; set `state` to a writable one", path.display())]
    State {
        /// The directory.
        path: PathBuf,
        /// What went wrong.
        source: std::io::Error,
    },
    /// The database cannot be opened.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The `ca_file` cannot be used.
    #[error(transparent)]
    CaFile(#[from] CaFileError),
    /// The sandbox cannot start.
    #[error(transparent)]
    Sandbox(#[from] SandboxError),
}

/// Opens the config's database, and makes it and the `state` directory if need be.
pub async fn open_store(config: &Config) -> Result<Arc<dyn Store>, StartError> {
    let created = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&config.state);
    created.map_err(|source| StartError::State { path: config.state.clone(), source })?;
    let store = store_location(config).open().await?;
    toolcell_engine::restore_audit(&config.state, &*store).await;
    Ok(store)
}

/// Gives the store that is `open`, or else opens the config's when it is first asked to.
pub(crate) fn store_opener(config: &Config, open: Option<Arc<dyn Store>>) -> OpenStore {
    let source = open.ok_or_else(|| Arc::new(config.clone()));
    Box::new(move || match source.clone() {
        Ok(store) => Box::pin(async { Ok(store) }),
        Err(config) => Box::pin(async move { open_store(&config).await.map_err(|error| error.to_string()) }),
    })
}

/// The OAuth tokens in the config's database, for a command that runs no plugin.
pub fn tokens(config: &Config) -> Result<Tokens, StartError> {
    Ok(Tokens::new(config, &Arc::new(Dialer::new(config)?), store_opener(config, None)))
}

/// Where the config's database is.
pub fn store_location(config: &Config) -> Location<'_> {
    let url = config.database.as_ref().map(|url| url.expose_secret());
    Location { state: &config.state, url, ca_file: config.ca_file.as_deref() }
}

/// One line of `toolcell audit --json`.
pub fn record_json(record: &Record) -> Value {
    json!({
        "id": record.id,
        "time": time_text(record.time),
        "call_id": record.call_id,
        "parent_id": record.parent_id,
        "caller": record.caller,
        "user": record.user,
        "conversation": record.conversation,
        "marks": Marks { untrusted: record.is_untrusted, private: record.is_private },
        "plugin": record.plugin,
        "digest": record.digest,
        "tool": record.tool,
        "outcome": record.outcome,
        "error": record.error,
        "input_digest": record.input_digest,
        "input": parsed(record.input.as_deref()),
        "approval": record.approval,
        "receipt": parsed(record.receipt.as_deref()),
    })
}

/// One entry of `toolcell approvals --json`.
pub fn approval_json((approval, is_approved): &(Approval, bool)) -> Value {
    json!({
        "id": approval.id,
        "is_approved": is_approved,
        "caller": approval.caller,
        "user": approval.user,
        "conversation": approval.conversation,
        "tool": approval.tool,
        "digest": approval.digest,
        "asked_at": time_text(approval.asked_at),
        "expires_at": time_text(approval.expires_at),
        "parameters": parsed(approval.parameters.as_deref()),
        "input": parsed(Some(&approval.input)),
        "flow": parsed(approval.flow.as_deref()),
    })
}

/// Text that does not parse stands as a string, so that nothing is hidden.
fn parsed(json: Option<&str>) -> Value {
    json.map_or(Value::Null, |text| serde_json::from_str(text).unwrap_or_else(|_| text.into()))
}

/// A stored time as RFC 3339.
pub fn time_text(milliseconds: i64) -> String {
    const YEAR_9999: i64 = 253_402_000_000_000;
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds.clamp(0, YEAR_9999) as u64);
    humantime::format_rfc3339_millis(time).to_string()
}
