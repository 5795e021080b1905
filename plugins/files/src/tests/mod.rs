//! The tools, called natively on temporary directories.

mod edit;
mod find;
mod grants;
mod search;
mod view;

use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use toolcell_sdk::fs::GrantedDir;
use toolcell_sdk::serde_json::Value;
use toolcell_sdk::testing::grant_dirs;
use toolcell_sdk::{Result, Tool};

/// A writable directory, granted to this thread.
struct Workspace(TempDir);

impl Workspace {
    fn with(files: &[(&str, &str)]) -> Self {
        let workspace = Self(TempDir::new().unwrap());
        for (name, content) in files {
            workspace.write(name, content);
        }
        grant_dirs(vec![workspace.grant(true)]);
        workspace
    }

    fn grant(&self, writable: bool) -> GrantedDir {
        GrantedDir { path: self.0.path().to_owned(), writable }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Calls a tool, and writes this directory as `/ws` in what it says.
    fn call<T: Tool>(&self, input: Value) -> Result<String> {
        let text = toolcell_sdk::testing::call::<T>(input)?.to_text();
        Ok(text.replace(self.0.path().to_str().unwrap(), "/ws"))
    }
}

#[track_caller]
fn assert_fails(result: Result<String>, expected: &str) {
    let error = result.unwrap_err();
    assert!(error.message().contains(expected), "{error}");
}
