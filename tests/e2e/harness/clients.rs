//! The interpreters and official clients that `make deps` installs. No test installs anything.

use std::fs;
use std::path::Path;
use std::process::Command;

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/clients");
const INSTALLED: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/clients");

/// Runs a command that must succeed, and gives all that it printed.
#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{printed}");
    printed
}

/// `python` or `typescript`, in that directory of `tests/clients`, with none of this machine's keys or proxies.
pub(crate) fn interpreter(language: &str) -> Command {
    let (installed, folder) = (Path::new(INSTALLED), Path::new(CLIENTS).join(language));
    // The installer keeps a copy of each list of packages that it has installed.
    let (program, list, copy) = match language {
        "python" => ("python/bin/python", "requirements.txt", installed.join("requirements.txt")),
        _ => ("node/bin/node", "package-lock.json", folder.join("node_modules/.installed")),
    };
    assert!(
        installed.join(program).exists() && fs::read(copy).ok() == fs::read(folder.join(list)).ok(),
        "this test needs the {language} clients, which are missing or out of date; run `make deps`"
    );
    let mut command = Command::new(installed.join(program));
    command.current_dir(folder).env_clear().env("PYTHONDONTWRITEBYTECODE", "1");
    command
}
