//! Finds the files of cases, and reads them.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use toolcell_policy::{CONFIG_FILE, Document, Node};

use super::case::Case;

const DEFAULT_FOLDER: &str = "tests";

/// Reads the cases in the order of `paths`, and a folder's files by name. Finding none is an error.
pub fn find_cases(paths: &[PathBuf]) -> Result<Vec<Case>> {
    let default = [PathBuf::from(DEFAULT_FOLDER)];
    let places = if paths.is_empty() && default[0].is_dir() { &default } else { paths };
    let mut files = Vec::new();
    for path in places {
        files.extend(if path.is_dir() { files_in(path)? } else { vec![path.clone()] });
    }
    let mut cases = Vec::new();
    for file in &files {
        cases.extend(read(file)?);
    }
    if cases.is_empty() {
        let named: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
        let place = if named.is_empty() { format!("{DEFAULT_FOLDER}/*.toml") } else { named.join(", ") };
        bail!(
            "there are no cases in {place}; go to the plugin's folder, or write one there, such as:\n\n[[case]]\nname = \"it greets\"\n\
             tool = \"greet\"\ninput = {{ name = \"world\" }}\nexpect.text = \"Hello, world\""
        );
    }
    Ok(cases)
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths =
        std::fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> =
        paths.map_err(|error| anyhow!("cannot list {}: {error}", folder.display()))?;
    paths.retain(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        // Editors keep their locks and backups under names that start with a dot.
        name.ends_with(".toml") && !name.starts_with('.') && name != CONFIG_FILE
    });
    paths.sort();
    Ok(paths)
}

fn read(file: &Path) -> Result<Vec<Case>> {
    let bytes = std::fs::read(file).map_err(|error| anyhow!("cannot read {}: {error}", file.display()))?;
    let Ok(text) = String::from_utf8(bytes) else {
        bail!("{}: the file is not UTF-8 text; save it with the UTF-8 encoding", file.display());
    };
    // Line endings are normalised, so that a checkout's own do not change what a multi-line string expects.
    parse_cases(file, &text.replace("\r\n", "\n"))
}

pub(crate) fn parse_cases(file: &Path, text: &str) -> Result<Vec<Case>> {
    let document = Document::new(file, text, &|_| None);
    let root = document.parse()?;
    let table = Node::root(&document, &root).table(&["case"])?;
    if let Some(node) = table.get("case").filter(|node| node.value().is_table()) {
        bail!(node.error("each case starts with [[case]], in double brackets"));
    }
    Ok(table.list("case", |node| Case::read(node, file.parent().unwrap_or(Path::new("."))))?)
}
