//! The interpreters and official clients that `tests/clients/install` sets up.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/clients");

static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("clients");
    succeed(Command::new(format!("{CLIENTS}/install")).arg(&directory));
    directory
});

/// Gives all that it printed.
#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{printed}");
    printed
}

/// `python` or `typescript`, in that directory of `tests/clients`, with none of this machine's keys or proxies.
pub(crate) fn interpreter(language: &str) -> Command {
    let program = if language == "python" { "python/bin/python" } else { "node/bin/node" };
    let mut command = Command::new(INSTALLED.join(program));
    command.current_dir(Path::new(CLIENTS).join(language)).env_clear().env("PYTHONDONTWRITEBYTECODE", "1");
    command
}

/// Makes sure of the programs that tests find on `PATH`.
pub(crate) fn install_programs() {
    LazyLock::force(&INSTALLED);
}
