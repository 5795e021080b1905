//! The `{user}` grants of a config, read without the rest of it.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::{Config, KEYS, from_process};
use crate::grants::dirs::{DirGrant, isolation};
use crate::reader::{Document, Node, Result, read_text};
use crate::user::User;

/// Where a config's users have folders.
#[derive(Debug, Default)]
pub struct UserDirs {
    grants: Vec<DirGrant>,
    /// The callers in the config.
    callers: Vec<String>,
}

impl UserDirs {
    /// Reads them from the file of `config`, which needs only its `state`. No secret's variable has to be set.
    ///
    /// A grant that a host would refuse is an error here too, since its directory may hold more than users' folders.
    pub fn load(config: &Config) -> Result<Self> {
        let Some(file) = &config.file else { return Ok(Self::default()) };
        Document::new(file, &read_text(file)?, &from_process).read(|root| {
            let (table, mut found) = (root.table(KEYS)?, Vec::new());
            for (plugin, node) in table.optional("plugins", Node::entries)?.unwrap_or_default() {
                for dir in field(&node, "dirs").map_or(Ok(Vec::new()), |dirs| dirs.items())? {
                    match DirGrant::read(&dir) {
                        Ok(grant) => found.push((plugin, grant, dir)),
                        Err(error) if may_be_per_user(&dir) => return Err(error),
                        Err(_) => {}
                    }
                }
            }
            let mut all: Vec<_> =
                found.iter_mut().map(|(plugin, grant, node)| (*plugin, grant, node.clone())).collect();
            isolation::check(&mut all, &config.protected(file, None))?;
            let callers = table.optional("callers", Node::entries)?.unwrap_or_default();
            Ok(Self {
                grants: found
                    .into_iter()
                    .map(|(_, grant, _)| grant)
                    .filter(|grant| grant.is_per_user)
                    .collect(),
                callers: callers.into_iter().map(|(name, _)| name.to_owned()).collect(),
            })
        })
    }

    /// The folders that one caller's user has now.
    pub fn folders_of(&self, caller: &str, user: &User) -> BTreeSet<PathBuf> {
        let folders = self.grants.iter().map(|grant| grant.folder_of(caller, user));
        folders
            .filter(|folder| !folder.symlink_metadata().is_err_and(|it| it.kind() == ErrorKind::NotFound))
            .collect()
    }

    /// The callers that have a folder under this user's name, even if the config no longer lists them.
    pub fn callers_with(&self, user: &User) -> io::Result<BTreeSet<String>> {
        let mut callers: BTreeSet<_> = self.callers.iter().cloned().chain([String::new()]).collect();
        for grant in self.grants.iter().filter(|grant| grant.host.exists()) {
            let unreadable =
                |error| io::Error::other(format!("cannot list {}: {error}", grant.host.display()));
            for entry in std::fs::read_dir(&grant.host).map_err(unreadable)? {
                if let Some((_, caller)) = entry?.file_name().to_string_lossy().rsplit_once('@') {
                    callers.insert(percent_decode_str(caller).decode_utf8_lossy().into_owned());
                }
            }
        }
        callers.retain(|caller| !self.folders_of(caller, user).is_empty());
        Ok(callers)
    }
}

fn field<'a>(table: &Node<'a>, key: &str) -> Option<Node<'a>> {
    table.entries().ok()?.into_iter().find_map(|(name, node)| (name == key).then_some(node))
}

/// Whether the last part of the grant's `host` has `{user}`, or a variable that might hold it.
fn may_be_per_user(dir: &Node<'_>) -> bool {
    let host = field(dir, "host").and_then(|host| host.written().ok());
    host.and_then(|host| Path::new(host).file_name()?.to_str()).is_some_and(|name| name.contains('{'))
}
