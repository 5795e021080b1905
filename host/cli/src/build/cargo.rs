//! Building a Rust plugin.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use serde_json::Value;

use super::{missing, progress};
use crate::Result;

const TARGET: &str = "wasm32-wasip2";
const GET_RUST: &str = "Rust 1.95 or later, from https://rustup.rs";

/// Gives false if the build failed, in which case cargo has said why.
pub(super) fn build(folder: &Path, output: &Path) -> Result<bool> {
    ensure_target(folder)?;
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--lib", "--release", "--target", TARGET]);
    cargo.arg("--message-format=json-render-diagnostics");
    let built =
        cargo.current_dir(folder).stderr(Stdio::inherit()).output().map_err(missing("cargo", GET_RUST))?;
    if !built.status.success() {
        return Ok(false);
    }
    let messages =
        serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>().map_while(|line| line.ok());
    let files = messages.flat_map(|message| message["filenames"].as_array().cloned().unwrap_or_default());
    let component = files.filter(|file| file.as_str().is_some_and(|file| file.ends_with(".wasm"))).last();
    let component = component.as_ref().and_then(Value::as_str);
    let component = component
        .context("cargo made no component; put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")?;
    // The copy is renamed into place, so that a running host never sees half of the component.
    let draft = output.with_added_extension("draft");
    std::fs::copy(component, &draft)?;
    std::fs::rename(draft, output)?;
    Ok(true)
}

fn ensure_target(folder: &Path) -> Result<()> {
    let mut rustc = Command::new("rustc");
    rustc.current_dir(folder).args(["--print", "target-libdir", "--target", TARGET]).stderr(Stdio::inherit());
    let libraries = rustc.output().map_err(missing("rustc", GET_RUST))?.stdout;
    let is_installed = || Path::new(String::from_utf8_lossy(&libraries).trim()).is_dir();
    if !is_installed() {
        progress(&format!("Installing Rust's {TARGET} target"));
        let mut rustup = Command::new("rustup");
        _ = rustup.current_dir(folder).args(["target", "add", TARGET]).stdout(std::io::stderr()).status();
    }
    ensure!(
        is_installed(),
        "Rust's {TARGET} target is missing; run `rustup target add {TARGET}`, with {GET_RUST}"
    );
    Ok(())
}
