//! Compiled code and manifests on disk, by digest.
//!
//! Code from here runs unchecked, so the directory must be one that only this user can have written.

use std::fs::{DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use cap_std::fs::{Dir, MetadataExt, Permissions, PermissionsExt};
use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::contract::Manifest;

/// When the cached code is larger than this, the least recently used is removed.
const MAX_BYTES: u64 = 2 << 30;
const ABANDONED_AFTER: Duration = Duration::from_hours(25);

pub(crate) struct CodeCache {
    dir: Dir,
    path: PathBuf,
    engine: Engine,
    /// A hash of the engine's settings, which differs between engines that cannot run each other's code.
    engine_key: u64,
}

/// A temporary file, which is renamed into the cache once it is complete.
pub(crate) struct PendingFile<'a> {
    dir: &'a Dir,
    name: String,
    pub(crate) file: File,
}

/// A file of compiled code from the cache, which stays usable even if the cache removes its name.
pub(crate) struct CheckedCode(File);

impl CheckedCode {
    /// Loads the code for another engine. wasmtime takes a component's file only by a path.
    pub(crate) fn load_again(&self, engine: &Engine) -> wasmtime::Result<Component> {
        self.load_from(engine, format!("/dev/fd/{}", self.0.as_raw_fd()))
    }

    #[expect(unsafe_code, reason = "wasmtime cannot check machine code")]
    fn load_from(&self, engine: &Engine, own_path: impl AsRef<Path>) -> wasmtime::Result<Component> {
        // SAFETY: this is our own compiler's output. The directory is private and outside every
        // grant, the checksum showed that the file is whole, and files are only replaced by rename.
        unsafe { Component::deserialize_file(engine, own_path) }
    }
}

impl CodeCache {
    pub(crate) fn open(path: &Path, engine: &Engine) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        if path.is_symlink() {
            return Err(io::Error::other("it is a symbolic link"));
        }
        let dir = Dir::open_ambient_dir(path, cap_std::ambient_authority())?;
        let metadata = dir.dir_metadata()?;
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user"));
        }
        // A directory that is open to others may hold planted code, for example from a cloned repository.
        if metadata.mode() & 0o077 != 0 {
            tracing::warn!("{} was not private, so its compiled code is discarded", path.display());
            for (name, ..) in entries(&dir)? {
                dir.remove_file(name)?;
            }
            dir.set_permissions(".", Permissions::from_mode(0o700))?;
        }
        let mut hasher = DefaultHasher::new();
        engine.precompile_compatibility_hash().hash(&mut hasher);
        Ok(Self { dir, path: path.to_owned(), engine: engine.clone(), engine_key: hasher.finish() })
    }

    fn code_name(&self, digest: &str, extension: &str) -> String {
        format!("{digest}-{:016x}.{extension}", self.engine_key)
    }

    /// Loads the code for `digest`. None if it is missing or damaged, and an error if wasmtime refuses it.
    pub(crate) fn code(&self, digest: &str) -> Option<wasmtime::Result<(Component, CheckedCode)>> {
        let name = self.code_name(digest, "cwasm");
        let mut file = self.dir.open(&name).ok()?.into_std();
        if self.dir.read_to_string(self.code_name(digest, "sha256")).ok()? != checksum(&mut file).ok()? {
            return None;
        }
        _ = file.set_modified(SystemTime::now());
        let checked = CheckedCode(file);
        Some(checked.load_from(&self.engine, self.path.join(name)).map(|component| (component, checked)))
    }

    /// Where the compiler may keep the code of single functions.
    pub(crate) fn functions(&self) -> PathBuf {
        self.path.join("last.functions")
    }

    pub(crate) fn draft(&self) -> io::Result<PendingFile<'_>> {
        let name = format!("{:032x}.draft", rand::random::<u128>());
        Ok(PendingFile { file: self.dir.create(&name)?.into_std(), dir: &self.dir, name })
    }

    pub(crate) fn keep_code(&self, digest: &str, code: &PendingFile<'_>) -> io::Result<()> {
        self.prune()?;
        let sum = checksum(&mut self.dir.open(&code.name)?.into_std())?;
        self.dir.rename(&code.name, &self.dir, self.code_name(digest, "cwasm"))?;
        self.write(&self.code_name(digest, "sha256"), sum.as_bytes())
    }

    pub(crate) fn manifest(&self, digest: &str) -> Option<Manifest> {
        serde_json::from_slice(&self.dir.read(format!("{digest}.json")).ok()?).ok()
    }

    pub(crate) fn keep_manifest(&self, digest: &str, manifest: &Manifest) -> io::Result<()> {
        self.write(&format!("{digest}.json"), &serde_json::to_vec(manifest)?)
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut draft = self.draft()?;
        draft.file.write_all(bytes)?;
        self.dir.rename(&draft.name, &self.dir, name)
    }

    fn prune(&self) -> io::Result<()> {
        let mut entries = entries(&self.dir)?;
        entries.sort_by_key(|(_, _, age)| *age);
        let mut kept = 0;
        for (name, bytes, age) in entries {
            let kind = name.extension().unwrap_or_default();
            if kind == "cwasm" {
                kept += bytes;
                if kept > MAX_BYTES {
                    _ = self.dir.remove_file(name.with_extension("sha256"));
                    _ = self.dir.remove_file(name);
                }
            } else if kind == "draft" && age > ABANDONED_AFTER {
                _ = self.dir.remove_file(name);
            }
        }
        Ok(())
    }
}

impl Drop for PendingFile<'_> {
    fn drop(&mut self) {
        _ = self.dir.remove_file(&self.name);
    }
}

/// The name, size and age of each file of a kind that the cache writes.
fn entries(dir: &Dir) -> io::Result<Vec<(PathBuf, u64, Duration)>> {
    let ours = dir.entries()?.flatten().filter_map(|entry| {
        let (name, metadata) = (PathBuf::from(entry.file_name()), entry.metadata().ok()?);
        let is_ours =
            matches!(name.extension()?.to_str()?, "cwasm" | "sha256" | "json" | "functions" | "draft");
        let age = metadata.modified().ok()?.into_std().elapsed().unwrap_or_default();
        is_ours.then_some((name, metadata.len(), age))
    });
    Ok(ours.collect())
}

fn checksum(file: &mut File) -> io::Result<String> {
    let mut hasher = Sha256::new();
    io::copy(&mut io::BufReader::with_capacity(1 << 16, file), &mut hasher)?;
    Ok(hex::encode(hasher.finalize()))
}
