//! An author's folder, outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::harness::Finished;

pub(super) const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

pub(super) struct Folder {
    home: TempDir,
    pub(super) path: PathBuf,
}

impl Folder {
    pub(super) fn empty() -> Self {
        let home = TempDir::new().unwrap();
        assert!(!home.path().starts_with(Path::new(ROOT).canonicalize().unwrap()));
        Self { path: home.path().to_owned(), home }
    }

    /// As `toolcell new` makes it.
    pub(super) fn new(name: &str, language: &str) -> Self {
        let mut folder = Self::empty();
        folder.run(&["new", name, "--lang", language]).expect(0);
        folder.path.push(name);
        folder
    }

    /// With this machine's toolchains and package caches, and nothing that cargo set for the tests.
    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_toolcell"));
        command.current_dir(&self.path).stdin(Stdio::null()).env("XDG_STATE_HOME", self.home.path());
        command.env_remove("CARGO_TARGET_DIR").env_remove("RUSTFLAGS").env_remove("TOOLCELL_LOG");
        command
    }

    pub(super) fn run(&self, arguments: &[&str]) -> Finished {
        Finished::of(self.command().args(arguments))
    }

    pub(super) fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path.join(file)).unwrap()
    }

    pub(super) fn write(&self, file: &str, text: &str) {
        fs::write(self.path.join(file), text).unwrap();
    }

    /// Copies what is in a folder of the checkout over what is here.
    pub(super) fn overlay(&self, source: &str) {
        fn copy(from: &Path, to: &Path) {
            fs::create_dir_all(to).unwrap();
            for entry in fs::read_dir(from).unwrap().flatten() {
                let (name, is_dir) = (entry.file_name().into_string().unwrap(), entry.path().is_dir());
                match is_dir {
                    true if ["src", "tests"].contains(&name.as_str()) => copy(&entry.path(), &to.join(name)),
                    false if name != "Cargo.toml" => _ = fs::copy(entry.path(), to.join(name)).unwrap(),
                    _ => {}
                }
            }
        }
        copy(&Path::new(ROOT).join(source), &self.path);
    }
}
