//! Finds the files of cases, and reads them.

use std::path::{Path, PathBuf};

use toolcell_policy::{CONFIG_FILE, Document, Node};

use super::case::Case;
use crate::Result;

const DEFAULT_FOLDER: &str = "tests";

/// Reads at least one case, in the order of `paths` and of the names in each folder.
pub fn find_cases(paths: &[PathBuf]) -> Result<Vec<Case>> {
    let mut files = Vec::new();
    for path in paths {
        files.extend(if path.is_dir() { files_in(path)? } else { vec![path.clone()] });
    }
    if paths.is_empty() && Path::new(DEFAULT_FOLDER).is_dir() {
        files = files_in(Path::new(DEFAULT_FOLDER))?;
    }
    let mut cases = Vec::new();
    for file in &files {
        cases.extend(read(file)?);
    }
    if cases.is_empty() {
        let named: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let place = if named.is_empty() { format!("{DEFAULT_FOLDER}/*.toml") } else { named.join(", ") };
        return Err(format!(
            "there are no cases in {place}; go to the plugin's folder, or write one there, such as:\n\n[[case]]\nname = \"it greets\"\n\
             tool = \"greet\"\ninput = {{ name = \"world\" }}\nexpect.text = \"Hello, world\""
        )
        .into());
    }
    Ok(cases)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths =
        std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        paths.map_err(|error| format!("cannot list {}: {error}", folder.display()))?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        // Editors keep their locks and backups under names that start with a dot.
        name.ends_with(".toml") && !name.starts_with('.') && name != CONFIG_FILE
    });
    paths.sort();
    Ok(paths)
}

fn read(file: &Path) -> Result<Vec<Case>> {
    let bytes = std::fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    let text = String::from_utf8(bytes).map_err(|_| {
        format!("{}: the file is not UTF-8 text; save it with the UTF-8 encoding", file.display())
    })?;
    // So that a checkout's line endings do not change what a multi-line string expects.
    let text = text.replace("\r\n", "\n");
    let document = Document { file, text: &text, env: &|_| None };
    let root = document.parse()?;
    let table = Node::root(&document, &root).table(&["case"])?;
    if let Some(node) = table.get("case").filter(|node| node.value().is_table()) {
        return Err(node.error("each case starts with [[case]], in double brackets").into());
    }
    Ok(table.list("case", |node| Case::read(node, file.parent().unwrap_or(Path::new("."))))?)
}
