//! Builds this workspace's plugins to components, from a build script.

mod python;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub use self::python::build_python;

const TARGET: &str = "wasm32-wasip2";

/// What the outer build set for the host, which must not reach the guests.
const HOST_ONLY: [&str; 5] = [
    "CARGO_ENCODED_RUSTFLAGS",
    "RUSTFLAGS",
    "RUSTC_WORKSPACE_WRAPPER",
    "CLIPPY_ARGS",
    "CARGO_BUILD_BUILD_DIR",
];

/// Builds each `(package, folder)`, and leaves `NAME.wasm` in `OUT_DIR`, named as its folder is.
///
/// Folders are relative to the workspace. The error says what to do.
pub fn build(guests: &[(&str, &str)]) -> Result<(), Box<dyn std::error::Error>> {
    let workspace = workspace();
    for source in
        guests.iter().map(|(_, folder)| *folder).chain(["sdk/rust", "wit", "Cargo.lock", "Cargo.toml"])
    {
        println!("cargo::rerun-if-changed={}", workspace.join(source).display());
    }
    ensure_target()?;

    let (out, target_dir) = (PathBuf::from(env::var("OUT_DIR")?), guests_dir()?);
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(&workspace).args(["build", "--locked", "--profile", "guest", "--target", TARGET]);
    cargo.arg("--target-dir").arg(&target_dir);
    cargo.args(guests.iter().flat_map(|(package, _)| ["--package", package]));
    for variable in HOST_ONLY {
        cargo.env_remove(variable);
    }
    if !cargo.status()?.success() {
        return Err("a plugin did not build; cargo's messages are above".into());
    }
    for (package, folder) in guests {
        let built = target_dir.join(TARGET).join("guest").join(package.replace('-', "_"));
        let name = Path::new(folder).file_name().ok_or("a guest's folder has no name")?;
        fs::copy(built.with_extension("wasm"), out.join(name).with_extension("wasm"))?;
    }
    Ok(())
}

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// Every triple and profile shares one build of the guests. It has a directory of its own, because the outer build
/// holds the lock on the others.
fn guests_dir() -> Result<PathBuf, env::VarError> {
    // OUT_DIR is ROOT/[TRIPLE/]PROFILE/build/PACKAGE/out.
    let (out, triple) = (PathBuf::from(env::var("OUT_DIR")?), env::var("TARGET")?);
    let root = out.ancestors().skip(4).find(|folder| !folder.ends_with(&triple));
    Ok(root.unwrap_or(&out).join("guests"))
}

/// Installs the target if need be, so that `cargo install` works on a new machine.
fn ensure_target() -> Result<(), Box<dyn std::error::Error>> {
    let libraries =
        Command::new(env::var("RUSTC")?).args(["--print", "target-libdir", "--target", TARGET]).output()?;
    let is_installed = || Path::new(String::from_utf8_lossy(&libraries.stdout).trim()).is_dir();
    // Two build scripts may get here together, and two rustup processes must not run at once.
    let lock = fs::File::open(Path::new(env!("CARGO_MANIFEST_DIR")).join("Cargo.toml"))?;
    lock.lock()?;
    if !is_installed() {
        println!("cargo::warning=installing the {TARGET} target with rustup, to build the built-in plugins");
        _ = Command::new("rustup").args(["target", "add", TARGET]).status();
    }
    if is_installed() {
        return Ok(());
    }
    Err(format!("the built-in plugins need Rust's {TARGET} target; run `rustup target add {TARGET}`").into())
}
