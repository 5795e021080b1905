//! The config and its lock, read together and replaced together.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, anyhow, ensure};
use toolcell_policy::{CONFIG_FILE, Config, Lock, Source, nearest};

use crate::Result;

pub(super) struct Files {
    pub(super) path: PathBuf,
    /// None if there is no config yet.
    pub(super) text: Option<String>,
    pub(super) lock: Lock,
}

impl Files {
    pub(super) fn read(named: Option<&Path>) -> Result<Self> {
        let path = named.unwrap_or(Path::new(CONFIG_FILE)).to_owned();
        let text = path.symlink_metadata().is_ok().then(|| Config::read_text(&path)).transpose()?;
        Ok(Self { lock: Lock::load(&path)?, path, text })
    }

    pub(super) fn existing_text(&self) -> Result<&str> {
        let missing =
            || format!("there is no {}; make one with `toolcell add`, or give --config", self.path.display());
        self.text.as_deref().with_context(missing)
    }

    pub(super) fn parse(&self, text: &str) -> Result<Config> {
        Ok(Config::parse(text, &self.path, &|name| std::env::var(name).ok())?)
    }

    /// Like [`Files::parse`], for text that is not in the file yet.
    pub(super) fn parse_draft(&self, text: &str) -> Result<Config> {
        self.parse(text)
            .map_err(|error| anyhow!("nothing was changed, since the config would not load: {error}"))
    }

    /// Reads a source from the command line. Gives the text to write in the config, and the parsed source.
    pub(super) fn source(&self, typed: &str) -> Result<(String, Source)> {
        let is_file = !typed.contains("://") && !typed.to_lowercase().starts_with("builtin:");
        let written = if is_file { self.relative(typed)? } else { typed.to_owned() };
        let source = Source::parse(&written, &self.path).map_err(Error::msg)?;
        Ok((written, source))
    }

    /// A path from the command line. It is made relative to the config, so that the two can move together.
    pub(super) fn relative(&self, typed: &str) -> Result<String> {
        if typed.is_empty() || typed.starts_with(['/', '~']) || typed.starts_with("${") {
            return Ok(typed.to_owned());
        }
        let config = std::path::absolute(&self.path)?;
        let path = std::path::absolute(typed)?;
        let path = path.strip_prefix(directory_of(&config)).unwrap_or(&path);
        let text = path.to_str().context("the path is not UTF-8; move to a directory whose name is")?;
        Ok(if text.is_empty() { "." } else { text }.to_owned())
    }

    pub(super) fn no_such_plugin<'a>(&self, name: &str, names: impl IntoIterator<Item = &'a str>) -> Error {
        let hint = nearest(name, names)
            .map_or("`toolcell check` lists them".into(), |it| format!("did you mean `{it}`?"));
        anyhow!("{} has no plugin `{name}`; {hint}", self.path.display())
    }

    pub(super) fn commit(&mut self, text: String, mut lock: Lock) -> Result<()> {
        // A table that was renamed relies on its old name's pin, which this change may drop or move.
        for plugin in self.parse_draft(&text)?.plugins {
            if let Some(definitions) =
                plugin.definitions.filter(|_| !self.lock.definitions.contains_key(&plugin.name))
            {
                lock.definitions.entry(plugin.name.clone()).or_insert(definitions);
            }
            if let Some(pin) = plugin.provenance.pin {
                lock.pins.entry(plugin.name).or_insert(pin);
            }
        }
        // The lock is on the directory, because the files are replaced. Without lock support, the comparison below still runs.
        let directory = File::open(directory_of(&self.path))?;
        _ = directory.lock();
        let now = Self::read(Some(&self.path))?;
        let is_unchanged = now.text == self.text && now.lock == self.lock;
        ensure!(is_unchanged, "the config or its lock file changed meanwhile; run the command again");
        let lock_path = Lock::beside(&self.path);
        let has_crlf = fs::read_to_string(&lock_path).is_ok_and(|old| old.contains("\r\n"));
        let lock_text = lock.to_string().replace('\n', if has_crlf { "\r\n" } else { "\n" });
        let fits = lock_text.len() as u64 <= Lock::MAX_BYTES;
        ensure!(fits, "nothing was changed, since the lock file would be over 64 MiB; pick fewer tools");
        let mut staged = Vec::new();
        if lock != self.lock {
            staged.push(Staged::new(&lock_path, lock_text.as_bytes())?);
        }
        if self.text.as_ref() != Some(&text) {
            staged.push(Staged::new(&self.path, text.as_bytes())?);
        }
        // A running host must never see a table without its pin, so a removal writes the config before the lock file.
        if lock.entries() < self.lock.entries() {
            staged.reverse();
        }
        staged.into_iter().try_for_each(Staged::put_in_place)?;
        (self.text, self.lock) = (Some(text), lock);
        Ok(())
    }
}

/// A file's next content, on disk beside it.
pub(super) struct Staged {
    file: tempfile::NamedTempFile,
    target: PathBuf,
}

impl Staged {
    /// If `path` is a symbolic link, its target is what gets replaced. The file keeps its mode.
    pub(super) fn new(path: &Path, content: &[u8]) -> Result<Self> {
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let stage = || {
            let mode = Permissions::from_mode(0o666);
            let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(directory_of(&target))?;
            if let Ok(old) = target.metadata() {
                // Only root can keep another's ownership, and the host's user must still be able to read it.
                _ = std::os::unix::fs::fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
                file.as_file().set_permissions(old.permissions())?;
            }
            file.write_all(content)?;
            file.as_file().sync_all().map(|()| file)
        };
        Ok(Self { file: stage().map_err(|error| unwritable(&target, &error))?, target })
    }

    pub(super) fn put_in_place(self) -> Result<()> {
        self.file.persist(&self.target).map_err(|failure| unwritable(&self.target, &failure.error))?;
        Ok(())
    }
}

fn unwritable(path: &Path, error: &std::io::Error) -> Error {
    anyhow!("cannot write {}: {}; its directory must exist and be writable", path.display(), error.kind())
}

fn directory_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
