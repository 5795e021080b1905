//! The tool, called natively on temporary directories.

mod diffs;
mod files;
mod fuzz;
mod random;

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use toolcell_sdk::Result;
use toolcell_sdk::fs::GrantedDir;
use toolcell_sdk::serde_json::{self, Value, json};
use toolcell_sdk::testing::{call, grant_dirs};

/// A writable directory, granted to this thread.
struct Workspace(TempDir);

impl Workspace {
    fn with(files: &[(&str, &str)]) -> Self {
        let workspace = Self(TempDir::new().unwrap());
        for (name, content) in files {
            fs::create_dir_all(workspace.path(name).parent().unwrap()).unwrap();
            fs::write(workspace.path(name), content).unwrap();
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

    /// Everything in it, in order: `name=text` for a file, and a directory's or a link's name.
    fn tree(&self) -> Vec<String> {
        let mut tree = below(self.0.path(), "");
        tree.sort();
        tree
    }
}

fn below(dir: &Path, prefix: &str) -> Vec<String> {
    let describe = |entry: fs::DirEntry| {
        let name = format!("{prefix}{}", entry.file_name().display());
        match entry.file_type().unwrap() {
            kind if kind.is_dir() => [below(&entry.path(), &format!("{name}/")), vec![name]].concat(),
            kind if kind.is_file() => vec![format!("{name}={}", fs::read_to_string(entry.path()).unwrap())],
            _ => vec![name],
        }
    };
    fs::read_dir(dir).unwrap().flatten().flat_map(describe).collect()
}

fn patch(operations: &[Value]) -> Result<Value> {
    let output = call::<crate::apply_patch>(json!({"operations": operations}))?;
    Ok(serde_json::from_str(&output.to_text()).unwrap())
}

fn create(path: &str, diff: &str) -> Value {
    json!({"type": "create_file", "path": path, "diff": diff})
}

fn update(path: &str, diff: &str) -> Value {
    json!({"type": "update_file", "path": path, "diff": diff})
}

fn delete(path: &str) -> Value {
    json!({"type": "delete_file", "path": path})
}

fn updated(text: &str, diff: &str) -> Result<crate::update::Updated, String> {
    crate::update::update(text, &crate::diff::parse_update(diff)?)
}

#[track_caller]
fn assert_fails(operations: &[Value], expected: &str) {
    let error = patch(operations).unwrap_err();
    assert!(error.message().contains(expected), "{error}");
    assert_eq!(error.usage()["apply_patch_requests"], 1);
}
