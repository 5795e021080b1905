//! `toolcell remove`.

use std::path::Path;
use std::process::ExitCode;

use super::files::Files;
use super::{edit, say};
use crate::Result;

/// Only the edited config has to load, so a plugin whose directory or variable is gone can be removed.
pub(crate) fn run(name: &str, named: Option<&Path>) -> Result {
    let mut files = Files::read(named)?;
    let (text, mut lock) = (files.existing_text()?, files.lock.clone());
    let names = edit::names(text)?;
    let text = match (names.iter().any(|other| other == name), lock.remove(name)) {
        (true, _) => edit::remove(text, name)?,
        (false, true) => text.to_owned(),
        (false, false) => return Err(files.no_such_plugin(name, names.iter().map(String::as_str))),
    };
    let state = files.parse_draft(&text)?.state;
    files.commit(text, lock)?;
    say(format!(
        "Removed `{name}` from {}.\nIts key-value storage and audit records stay in the database, its cached \
             code in {}, and its files where they are.\n`toolcell add` hands that storage to a later `{name}` only with --keep-storage.",
        files.path.display(),
        state.display()
    ))?;
    Ok(ExitCode::SUCCESS)
}
