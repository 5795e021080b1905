//! `toolcell add`, `update`, `remove`, `sign` and `push`.

pub(super) mod add;
mod candidate;
mod clashes;
mod edit;
mod files;
pub(super) mod login;
pub(super) mod publish;
pub(super) mod remove;
mod terminal;
pub(super) mod update;

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Error, ensure};
use toolcell_engine::escape_hidden;
use toolcell_policy::Digest;

use crate::Result;

/// The command was used correctly, but a component or a server failed a check. The exit code is then 1, not 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Failed(String);

/// Turns a [`Failed`] into its message and exit code, and passes any other error on.
pub(super) fn report_failure(error: Error) -> Result {
    let Failed(message) = error.downcast()?;
    _ = writeln!(std::io::stderr(), "error: {}", escape_hidden(&message));
    Ok(ExitCode::FAILURE)
}

/// Prints text that may hold a plugin's words.
fn say(text: impl AsRef<str>) -> Result<()> {
    crate::print(escape_hidden(text.as_ref()))
}

/// A source without its query, which may hold a token.
fn shown(source: &str) -> String {
    match source.split_once('?') {
        Some((address, _)) if source.contains("://") => format!("{address}?…"),
        _ => source.to_owned(),
    }
}

/// Gives the digest of the tools that a plugin found, and refuses any but those `wanted`.
fn check_definitions(json: &str, wanted: Option<Digest>) -> Result<Digest> {
    let digest = Digest::of(json.as_bytes());
    let wanted = wanted.unwrap_or(digest);
    ensure!(
        wanted == digest,
        Failed(format!("its tools are {digest}, and --definitions asks for {wanted}; review them again"))
    );
    Ok(digest)
}

/// Refuses a query that may hold a token, since the config and the lock file are kept in version control.
fn check_query(source: &str, is_public: bool) -> Result<()> {
    /// As in `raw=true` or `ref=main`.
    const LONGEST_PLAIN_VALUE: usize = 5;
    let query = source.split_once('?').filter(|_| source.contains("://")).map_or("", |(_, query)| query);
    let may_be_a_token = |pair: &str| {
        let value = pair.split_once('=').map_or(pair, |(_, value)| value);
        value.len() > LONGEST_PLAIN_VALUE && !value.replace("$${", "").contains("${")
    };
    ensure!(
        is_public || !query.split('&').any(may_be_a_token),
        "nothing was changed, since the source's query would go into the config and the lock file as it is; \
         write a token as ${{NAME}}, in single quotes, or give --public-query if it holds no secret"
    );
    Ok(())
}
