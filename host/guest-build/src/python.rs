//! Builds a plugin on the Python SDK, and packs it.

use std::error::Error;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::{guests_dir, workspace};

/// Python packs the component, since a build script's own code is not optimised. It takes the component and its stem.
const PACK: &str = "
import gzip, hashlib, pathlib, sys
wasm, stem = pathlib.Path(sys.argv[1]).read_bytes(), sys.argv[2]
pathlib.Path(stem + '.wasm.gz').write_bytes(gzip.compress(wasm, 6, mtime=0))
pathlib.Path(stem + '.sha256').write_text(hashlib.sha256(wasm).hexdigest())";

/// Builds the plugin in `folder`, and leaves `NAME.wasm.gz` and `NAME.sha256` in `OUT_DIR`, named as its folder is.
///
/// `TOOLCELL_PYTHON` names the interpreter. The error is the builder's own, which says what to install.
pub fn build_python(folder: &str) -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed=TOOLCELL_PYTHON");
    let (workspace, mut sources) = (workspace(), Vec::new());
    for source in [folder, "sdk/python/toolcell", "sdk/python/builder", "sdk/python/wit", "wit"] {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
        gather(&workspace.join(source), &mut sources)?;
    }
    sources.sort();
    let mut hasher = DefaultHasher::new();
    sources.hash(&mut hasher);
    let wanted = format!("{:016x}", hasher.finish());

    // The builder writes beside the source, so it gets a copy. Every profile shares that, and its result.
    let name = Path::new(folder).file_name().ok_or("a plugin's folder has no name")?;
    let (work, out) = (guests_dir()?.join(name), PathBuf::from(env::var("OUT_DIR")?));
    fs::create_dir_all(&work)?;
    let lock = fs::File::create(work.join(".lock"))?;
    lock.lock()?;
    if fs::read_to_string(work.join("stamp")).ok().as_ref() != Some(&wanted) {
        _ = fs::remove_file(work.join("stamp"));
        copy_sources(&sources, &workspace.join(folder), &work.join("source"))?;
        let python = || {
            let mut command = Command::new(env::var_os("TOOLCELL_PYTHON").unwrap_or("python3".into()));
            command.current_dir(work.join("source"));
            command
        };
        run(python().arg(workspace.join("sdk/python/build.py")).arg("../plugin.wasm"))?;
        run(python().args(["-I", "-c", PACK, "../plugin.wasm", "../packed"]))?;
        fs::write(work.join("stamp"), wanted)?;
    }
    for extension in ["wasm.gz", "sha256"] {
        fs::copy(work.join("packed").with_extension(extension), out.join(name).with_extension(extension))?;
    }
    Ok(())
}

type Source = (PathBuf, Vec<u8>);

fn gather(folder: &Path, sources: &mut Vec<Source>) -> std::io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let (name, path) = entry.map(|entry| (entry.file_name().display().to_string(), entry.path()))?;
        if name.starts_with('.') || ["__pycache__", "dist", "tests"].contains(&name.as_str()) {
            continue;
        }
        if path.is_dir() {
            gather(&path, sources)?;
        } else {
            sources.push((path.clone(), fs::read(path)?));
        }
    }
    Ok(())
}

/// Replaces the sources in `copy` with those in `original`. The builder's installed packages stay.
fn copy_sources(sources: &[Source], original: &Path, copy: &Path) -> std::io::Result<()> {
    let mut stale = Vec::new();
    fs::create_dir_all(copy)?;
    gather(copy, &mut stale)?;
    stale.iter().try_for_each(|(path, _)| fs::remove_file(path))?;
    for (path, bytes) in sources {
        let Ok(target) = path.strip_prefix(original).map(|inside| copy.join(inside)) else { continue };
        fs::create_dir_all(target.parent().unwrap_or(copy))?;
        fs::write(target, bytes)?;
    }
    Ok(())
}

fn run(command: &mut Command) -> Result<(), Box<dyn Error>> {
    let python = command.get_program().display().to_string();
    let output = command.output().map_err(|error| format!("cannot run `{python}`: {error}"))?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}
