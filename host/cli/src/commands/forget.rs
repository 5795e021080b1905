//! `toolcell forget`.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use toolcell_engine::{UNWRITTEN_AUDIT, restore_audit};
use toolcell_policy::{Config, User, UserDirs};
use toolcell_runtime::store_location;
use toolcell_store::{Erased, Erasure};

use crate::{Result, print, shown};

/// A serving host writes its audit every 100 ms, and the record of a call that has just ended must be erased too.
const WAIT_FOR_AUDIT: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub(crate) struct Forget {
    /// The end user's name, exactly as their requests gave it
    #[arg(long, value_name = "NAME", value_parser = User::parse)]
    user: User,
    /// The caller whose user this is, if several have one of that name. "" is the local caller
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Erase the user of that name under every caller
    #[arg(long, conflicts_with = "caller")]
    all_callers: bool,
}

impl Forget {
    pub(crate) async fn run(self, config: &Config) -> Result {
        let (location, dirs) = (store_location(config), UserDirs::load(config)?);
        let databases = location.open_for_erasure().await?;
        if let Some(in_use) = databases.first() {
            tokio::time::sleep(WAIT_FOR_AUDIT).await;
            restore_audit(&config.state, &**in_use).await;
        }
        let mut found = dirs.callers_with(&self.user)?;
        for database in &databases {
            found.extend(database.callers_with(self.user.as_str()).await?);
        }
        let chosen = self.choose(&found)?;

        // A step that fails does not keep the later ones from erasing what they can.
        let mut outcomes = Vec::new();
        for caller in &chosen {
            outcomes.push(self.erase_rows(caller, &databases).await);
            outcomes.extend(dirs.folders_of(caller, &self.user).iter().map(|folder| remove_folder(folder)));
        }
        outcomes.push(self.erase_unwritten(&config.state.join(UNWRITTEN_AUDIT)));
        // Rows that were deleted earlier have left their bytes too, so this is done even if nothing was found.
        for database in &databases {
            outcomes.push(database.scrub().await.map_err(Into::into));
        }
        let failures: Vec<_> =
            outcomes.iter().filter_map(|it| Some(format!("{:#}", it.as_ref().err()?))).collect();
        if !failures.is_empty() {
            bail!("not all is erased, so run this again once the cause is gone: {}", failures.join("; and "));
        }
        if chosen.is_empty() {
            print(self.nothing_found(&found))?;
        }
        if !location.file().exists() && databases.is_empty() {
            print(format!("There is no database at {}; check --config.", shown_path(&location.file())))?;
        }
        Ok(std::process::ExitCode::SUCCESS)
    }

    /// Which of the callers that have something under the user's name are meant.
    fn choose<'a>(&self, found: &'a BTreeSet<String>) -> Result<Vec<&'a String>> {
        if found.len() > 1 && self.caller.is_none() && !self.all_callers {
            bail!(
                "nothing was erased: several callers have a user {}, and those may be different people; give {}, or --all-callers",
                shown::word(self.user.as_str()),
                caller_flags(found)
            );
        }
        Ok(found.iter().filter(|caller| self.caller.as_ref().is_none_or(|named| named == *caller)).collect())
    }

    async fn erase_rows(&self, caller: &str, databases: &[Box<dyn Erasure>]) -> Result<()> {
        let mut erased = Erased::default();
        for database in databases {
            erased += database.erase(caller, self.user.as_str()).await?;
        }
        let Erased { keys, journal_entries, approvals, records, conversations, hours_of_spending } = erased;
        print(format!(
            "Erased {}. Keys: {keys}. Journal entries: {journal_entries}. Approvals: {approvals}. \
             Audit records: {records}. Conversations: {conversations}. Hours of spending: {hours_of_spending}.",
            self.describe(Some(caller))
        ))
    }

    /// Looks through the files that could not be moved into the audit.
    fn erase_unwritten(&self, directory: &Path) -> Result<()> {
        let files = match fs::read_dir(directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            files => files.with_context(|| format!("cannot list {}", shown_path(directory)))?,
        };
        let (field, mut left) =
            (format!(r#""user":{}"#, serde_json::Value::from(self.user.as_str())), Vec::new());
        for file in files {
            let (path, name) = file.map(|file| (file.path(), shown_path(&file.path())))?;
            let bytes = fs::read(&path).with_context(|| format!("cannot read {name}"))?;
            if !String::from_utf8_lossy(&bytes).contains(&field) {
                continue;
            }
            // A draft is what a host was killed while saving, and nothing ever reads it.
            if path.extension().is_some_and(|it| it == "draft") {
                if matches!(fs::File::open(&path)?.try_lock(), Err(fs::TryLockError::WouldBlock)) {
                    bail!("a host that is stopping still writes {name}; run this again when it has ended");
                }
                fs::remove_file(&path).with_context(|| format!("cannot remove {name}"))?;
                print(format!("Removed the unfinished file {name}."))?;
            } else {
                left.push(name);
            }
        }
        if !left.is_empty() {
            bail!(
                "the user's records in {} cannot be moved to the audit; repair or remove the file that the log names",
                left.join(", ")
            );
        }
        Ok(())
    }

    fn nothing_found(&self, others: &BTreeSet<String>) -> String {
        let nothing = format!("Nothing is stored for {}.", self.describe(self.caller.as_deref()));
        if others.is_empty() {
            nothing
        } else {
            format!("{nothing} For another of that name, give {}.", caller_flags(others))
        }
    }

    fn describe(&self, caller: Option<&str>) -> String {
        let user = shown::word(self.user.as_str());
        match caller {
            None => format!("user {user}"),
            Some("") => format!("user {user} of the local caller"),
            Some(caller) => format!("user {user} of caller {}", shown::word(caller)),
        }
    }
}

fn caller_flags(callers: &BTreeSet<String>) -> String {
    let flags: Vec<_> = callers.iter().map(|caller| format!("--caller {}", shown::word(caller))).collect();
    flags.join(" or ")
}

/// Follows no link, neither one in the folder nor one in its place.
fn remove_folder(folder: &Path) -> Result<()> {
    let name = shown_path(folder);
    let remove = || -> io::Result<String> {
        let found = folder.symlink_metadata()?;
        if found.is_dir() { fs::remove_dir_all(folder) } else { fs::remove_file(folder) }?;
        Ok(if found.is_symlink() {
            format!("Removed the link {name}. What it led to stays.")
        } else {
            format!("Removed {name}.")
        })
    };
    print(remove().with_context(|| format!("cannot remove {name}"))?)
}

fn shown_path(path: &Path) -> String {
    shown::line(&path.to_string_lossy())
}
