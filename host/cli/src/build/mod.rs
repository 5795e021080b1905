//! Builds a plugin with its language's toolchain, for `toolcell build` and `toolcell test`.

mod cargo;
mod language;
pub(crate) mod sdk;

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Error, anyhow};
use toolcell_engine::escape_line;

pub(crate) use self::language::Language;
use crate::{Result, print_and_succeed};

pub(crate) fn run() -> Result {
    let Some(component) = build(Path::new("."))? else { return Ok(ExitCode::FAILURE) };
    print_and_succeed(escape_line(&component.display().to_string()))
}

/// Builds the plugin in `folder`, and gives its component. Gives None if the toolchain failed and has said why.
pub(crate) fn build(folder: &Path) -> Result<Option<PathBuf>> {
    let folder = &folder.canonicalize()?;
    let language = Language::of(folder)?;
    let _only_build = lock(folder)?;
    let name = language.package_name(folder)?;
    let output = output_of(&name);
    let prepared = sdk::install(folder, language).and_then(|()| std::fs::create_dir_all(folder.join("dist")));
    prepared.map_err(|error| anyhow!("cannot write in {}: {error}", folder.display()))?;
    progress(&format!("Building {name}"));
    let script = |program, file: &str, source| -> Result<bool> {
        let mut run = Command::new(program);
        run.current_dir(folder).arg(Path::new(sdk::FOLDER).join(language.sdk()).join(file)).arg(&output);
        Ok(run.stdout(io::stderr()).status().map_err(missing(program, source))?.success())
    };
    let has_built = match language {
        Language::Rust => cargo::build(folder, &folder.join(&output))?,
        Language::Python => {
            script("python3", "build.py", "Python 3.11 or later, from https://www.python.org/downloads")?
        }
        Language::Ts => script("node", "build.mjs", "Node.js 20 or later, from https://nodejs.org")?,
    };
    Ok(has_built.then(|| folder.join(output)))
}

/// In a plugin's folder, says so if the component is missing or older than the code.
pub(crate) fn warn_if_stale() {
    let folder = Path::new(".");
    let Ok(language) = Language::of(folder) else { return };
    let Ok(name) = language.package_name(folder) else { return };
    let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    if changed(&output_of(&name)) < changed(Path::new(language.code())) {
        tracing::warn!("{} is not built yet, or has changed since; run `toolcell build`", language.code());
    }
}

/// Builds share their working files, so a second one waits, as when an author builds while `--watch` runs.
fn lock(folder: &Path) -> io::Result<File> {
    let folder = File::open(folder)?;
    // A file system that cannot lock a folder can still build in it.
    if let Err(TryLockError::WouldBlock) = folder.try_lock() {
        progress("Waiting for another build in this folder");
        folder.lock()?;
    }
    Ok(folder)
}

fn output_of(name: &str) -> PathBuf {
    Path::new("dist").join(format!("{name}.wasm"))
}

fn progress(step: &str) {
    _ = writeln!(io::stderr(), "{}", escape_line(step));
}

fn missing(program: &str, source: &str) -> impl FnOnce(io::Error) -> Error {
    move |error| match error.kind() {
        io::ErrorKind::NotFound => anyhow!("`{program}` is not on the PATH; install {source}"),
        _ => anyhow!("cannot run `{program}`: {error}"),
    }
}
