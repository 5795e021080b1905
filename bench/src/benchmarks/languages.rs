//! An echo on the Python and TypeScript SDKs, each against a floor built by the same toolchain with no SDK.

use std::path::Path;
use std::process::Command;

use super::echo;
use crate::{Result, own_toolcell};

const CALLS_PER_ROUND: usize = 100;

pub(super) fn run(_: &Path) -> Result<()> {
    let toolcell = &own_toolcell()?;
    let (sources, directory) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir()?);
    for (title, language, floor_source, code) in
        [("Python", "python", "python", "plugin.py"), ("TypeScript", "ts", "js", "plugin.ts")]
    {
        let (floor, folder) =
            (directory.path().join("floor.wasm"), directory.path().join(language).join("echo"));
        succeed(Command::new(sources.join("floors").join(floor_source).join("build.sh")).arg(&floor))?;
        succeed(Command::new(toolcell).arg("new").arg(&folder).args(["--lang", language]))?;
        std::fs::copy(sources.join("echoes").join(language).join(code), folder.join(code))?;
        succeed(Command::new(toolcell).arg("build").current_dir(&folder))?;
        echo::compare(title, &floor, &folder.join("dist/echo.wasm"), CALLS_PER_ROUND)?;
    }
    Ok(())
}

pub(super) fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output()?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}
