//! Embeds the SDKs and their templates, so that a plugin builds with nothing but the binary.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const LEFT_OUT: [&str; 4] = ["tests", "node_modules", "__pycache__", "target"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize()?;
    let mut files = vec![root.join("LICENSE-APACHE"), root.join("LICENSE-MIT")];
    for directory in ["sdk", "wit"] {
        gather(&root.join(directory), &mut files)?;
    }
    files.sort();
    let mut list = format!("&[(\"Cargo.toml\", {:?}),\n", sdk_workspace(&root.join("Cargo.toml"))?);
    for file in files {
        watch(&file);
        writeln!(list, "({:?}, include_str!({file:?})),", file.strip_prefix(&root)?)?;
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("sdk_files.rs"), list + "]")?)
}

fn gather(directory: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    let mut is_whole = true;
    for entry in fs::read_dir(directory)? {
        let (path, name) = entry.map(|entry| (entry.path(), entry.file_name().display().to_string()))?;
        if name.starts_with('.') || LEFT_OUT.contains(&name.as_str()) && !directory.ends_with("template") {
            is_whole &= name == "__pycache__";
        } else if path.is_dir() {
            gather(&path, files)?;
        } else {
            files.push(path);
        }
    }
    // Cargo watches all that is below a directory, which must not include installed packages.
    if is_whole && !directory.ends_with("sdk") {
        watch(directory);
    }
    Ok(())
}

/// The Rust SDK inherits its version and dependencies, so it needs this much of the workspace.
fn sdk_workspace(manifest: &Path) -> io::Result<String> {
    watch(manifest);
    let text = fs::read_to_string(manifest)?;
    let shared = text.lines().skip_while(|line| *line != "[workspace.package]");
    let shared =
        shared.take_while(|line| !line.starts_with("[profile")).filter(|line| !line.contains("path ="));
    let head = "[workspace]\nresolver = \"3\"\nmembers = [\"sdk/rust\"]\n\n";
    Ok(shared.fold(head.to_owned(), |manifest, line| manifest + line + "\n"))
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}
