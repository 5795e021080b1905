//! `toolcell.lock`: the bytes that each plugin is pinned to, and the tools that it found.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::Source;
use crate::reader::{Document, Node, Result, check_name, quote_verbatim, read_text_within};

/// Version 2 has `definitions`. A file without any is written as version 1, which earlier releases read.
const VERSION: u64 = 2;

/// The SHA-256 of a component, written as `sha256:` and 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest([u8; 32]);

impl Digest {
    /// Hashes `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The hex digits, without `sha256:`.
    pub fn hex(&self) -> String {
        hex::encode(self.0)
    }
}

impl std::str::FromStr for Digest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, mut bytes) = (text.trim().to_lowercase(), [0; 32]);
        let decoded = text.strip_prefix("sha256:").and_then(|hex| hex::decode_to_slice(hex, &mut bytes).ok());
        decoded.map(|()| Self(bytes)).ok_or_else(|| "expected `sha256:` and 64 hex digits".to_owned())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.hex())
    }
}

/// What the operator consented to run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pin {
    /// The `source` as the config had it, with `${NAME}` left in place.
    pub source: String,
    /// The digest of the component, its signature included.
    pub digest: Digest,
}

/// The tools that a plugin found, as the operator consented to them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definitions {
    /// The [`discovery_key`](super::PluginConfig::discovery_key) of the table that they were found under.
    pub found_under: Digest,
    /// Their JSON.
    pub json: Arc<str>,
}

/// The whole file, which `Display` writes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lock {
    /// The pins, by plugin name.
    pub pins: BTreeMap<String, Pin>,
    /// The tools that plugins found, by plugin name.
    pub definitions: BTreeMap<String, Definitions>,
}

impl Lock {
    /// The size of the largest lock file.
    pub const MAX_BYTES: u64 = 64 << 20;

    /// How many pins and definitions it has.
    pub fn entries(&self) -> usize {
        self.pins.len() + self.definitions.len()
    }

    /// Drops all that it has for the plugin `name`, and says whether there was any.
    pub fn remove(&mut self, name: &str) -> bool {
        self.pins.remove(name).is_some() | self.definitions.remove(name).is_some()
    }

    /// Any definitions that were found under `key` and whose table is gone, so that renaming a table does not unpin them.
    /// Those of a table that is still there are its own, since the server may show other secrets other tools.
    pub(crate) fn definitions_left(&self, tables: &[(&str, Node<'_>)], key: Digest) -> Option<&Definitions> {
        self.definitions
            .iter()
            .find(|(name, it)| it.found_under == key && is_stray(name, tables))
            .map(|(_, it)| it)
    }

    /// Where the lock of `config_file` is.
    pub fn beside(config_file: &Path) -> PathBuf {
        config_file.with_extension("lock")
    }

    /// Reads the lock of `config_file`. With no such file, nothing is pinned.
    pub fn load(config_file: &Path) -> Result<Self> {
        let file = Self::beside(config_file);
        // A broken link, or a file that cannot be looked at, must not unpin anything.
        if file.symlink_metadata().is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound) {
            return Ok(Self::default());
        }
        let parse = |text: String| Document::new(&file, &text, &|_| None).read(Self::read);
        read_text_within(&file, Self::MAX_BYTES).and_then(parse).map_err(|mut error| {
            error.message = error.message.trim_start_matches(": ").replace("config file", "lock file");
            error.message +=
                ". Restore the lock file, or delete it and pin again with `toolcell update NAME`";
            error
        })
    }

    /// The pin of the plugin `name`. If a plugin from a file has none, it takes any pin for the same path, so that
    /// renaming its table does not unpin it.
    pub(crate) fn pin_for(&self, name: &str, source: &Source, written: &str) -> Option<&Pin> {
        let path = |text: &str| -> PathBuf {
            Path::new(text).components().filter(|part| *part != Component::CurDir).collect()
        };
        let is_same_file =
            |pin: &&Pin| matches!(source, Source::File(_)) && path(&pin.source) == path(written);
        self.pins.get(name).or_else(|| self.pins.values().find(is_same_file))
    }

    /// A warning for each pin that none of `tables` has.
    pub(crate) fn strays(&self, config_file: &Path, tables: &[(&str, Node<'_>)]) -> Vec<String> {
        let names =
            self.pins.keys().chain(self.definitions.keys().filter(|name| !self.pins.contains_key(*name)));
        let strays = names.filter(|name| is_stray(name, tables));
        let warning = |name: &String| {
            format!(
                "{} pins `{name}`, which has no table. If it was renamed, pin it under the new name with \
                 `toolcell update NEW_NAME`. `toolcell remove {name}` drops the old pin",
                Self::beside(config_file).display()
            )
        };
        strays.map(warning).collect()
    }

    fn read(root: &Node<'_>) -> Result<Self> {
        // The version is checked first, since a later version may have other keys.
        if let Some((_, version)) = root.entries()?.iter().find(|(key, _)| *key == "version")
            && version.integer(1, u64::MAX)? > VERSION
        {
            return Err(version.error(format!("this toolcell reads up to version {VERSION}; upgrade it")));
        }
        let table = root.table(&["version", "plugins", "definitions"])?;
        table.required("version", "1")?;
        let mut pins = BTreeMap::new();
        for (name, node) in table.optional("plugins", Node::entries)?.unwrap_or_default() {
            check_name(name, &node)?;
            let pin = node.table(&["source", "digest"])?;
            let source = pin.required("source", "\"notes.wasm\"")?.written()?.to_owned();
            let digest = pin.required("digest", "\"sha256:…\"")?.parsed(str::parse)?;
            pins.insert(name.to_owned(), Pin { source, digest });
        }
        let mut definitions = BTreeMap::new();
        for (name, node) in table.optional("definitions", Node::entries)?.unwrap_or_default() {
            check_name(name, &node)?;
            let found = node.table(&["found_under", "json"])?;
            let found_under = found.required("found_under", "\"sha256:…\"")?.parsed(str::parse)?;
            let json = found.required("json", "'{…}'")?.written()?.replace("\r\n", "\n").into();
            definitions.insert(name.to_owned(), Definitions { found_under, json });
        }
        Ok(Self { pins, definitions })
    }
}

fn is_stray(name: &str, tables: &[(&str, Node<'_>)]) -> bool {
    tables.iter().all(|(table, _)| *table != name)
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Written by `toolcell add`, `update` and `remove`. Keep it with the config.")?;
        writeln!(f, "version = {}", if self.definitions.is_empty() { 1 } else { VERSION })?;
        self.pins.iter().try_for_each(|(name, Pin { source, digest })| {
            writeln!(f, "\n[plugins.{name}]\nsource = {}\ndigest = \"{digest}\"", quote_verbatim(source))
        })?;
        self.definitions.iter().try_for_each(|(name, Definitions { found_under, json })| {
            // A literal string keeps the JSON readable in a diff.
            let is_literal = !json.contains("'''") && !json.contains(|c: char| c.is_control() && c != '\n');
            let json = if is_literal { format!("'''\n{json}'''") } else { quote_verbatim(json) };
            writeln!(f, "\n[definitions.{name}]\nfound_under = \"{found_under}\"\njson = {json}")
        })
    }
}
