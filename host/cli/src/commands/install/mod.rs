//! `toolcell add`, `update`, `remove`, `sign` and `push`.

mod add;
mod candidate;
mod changes;
mod clashes;
mod edit;
mod files;
mod grants;
mod publish;
mod remove;
mod terminal;
mod update;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use toolcell_engine::escape_hidden;

use crate::Result;

#[derive(clap::Subcommand)]
pub(crate) enum Install {
    /// Show what a plugin asks for, and with consent add it to the config and pin it
    Add(Box<add::Add>),
    /// Show what has changed in a plugin, and with consent pin the new version
    Update(update::Update),
    /// Take a plugin out of the config and the lock file
    Remove(remove::Remove),
    /// Sign a component, or make a key to sign with
    Sign(publish::Sign),
    /// Publish a component to an OCI registry
    Push(publish::Push),
}

/// The command was used correctly, but a component or a server failed a check. The exit code is then 1, not 2.
#[derive(Debug)]
struct Failed(String);

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failed {}

impl Install {
    pub(crate) async fn run(self, named: Option<&Path>) -> Result {
        let outcome = match self {
            Self::Add(add) => add.run(named).await,
            Self::Update(update) => update.run(named).await,
            Self::Remove(remove) => remove.run(named),
            Self::Sign(sign) => sign.run(),
            Self::Push(push) => push.run(named).await,
        };
        outcome.or_else(report_failure)
    }
}

fn report_failure(error: Box<dyn std::error::Error>) -> Result {
    let Failed(message) = *error.downcast()?;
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

/// Refuses a query that may hold a token, since the config and the lock file are kept in version control.
fn check_query(source: &str, is_public: bool) -> Result<()> {
    /// As in `raw=true` or `ref=main`.
    const LONGEST_PLAIN_VALUE: usize = 5;
    let query = source.split_once('?').filter(|_| source.contains("://")).map_or("", |(_, query)| query);
    let may_be_a_token = |pair: &str| {
        let value = pair.split_once('=').map_or(pair, |(_, value)| value);
        value.len() > LONGEST_PLAIN_VALUE && !value.replace("$${", "").contains("${")
    };
    if is_public || !query.split('&').any(may_be_a_token) {
        return Ok(());
    }
    Err("nothing was changed, since the source's query would go into the config and the lock file as it is; \
         write a token as ${NAME}, in single quotes, or give --public-query if it holds no secret"
        .into())
}
