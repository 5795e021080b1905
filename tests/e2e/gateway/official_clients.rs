//! The vendors' own SDKs hold conversations through the host. Their tests are in `tests/clients`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::json;

use super::Stage;
use super::client::runs;
use super::vendor::{KEY, Vendor};
use crate::harness::Server;

const CLIENTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/clients");

static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join("clients");
    succeed(Command::new(format!("{CLIENTS}/install")).arg(&directory));
    directory
});

/// Gives all that it printed.
#[track_caller]
fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{printed}");
    printed
}

/// With none of this machine's keys or proxies, and both SDKs pointed at `url`.
fn interpreter(program: &str, directory: &str, url: &str, key: &str) -> Command {
    let mut command = Command::new(INSTALLED.join(program));
    command.current_dir(Path::new(CLIENTS).join(directory)).env_clear().env("PYTHONDONTWRITEBYTECODE", "1");
    command.envs([("ANTHROPIC_BASE_URL", url), ("OPENAI_BASE_URL", &format!("{url}/v1"))]);
    command.envs([("ANTHROPIC_API_KEY", key), ("OPENAI_API_KEY", key)]);
    command
}

pub(crate) fn python(server: &Server) -> Command {
    interpreter("python/bin/python", "python", &format!("http://{}", server.address), "unused")
}

#[test]
fn the_python_sdks_converse() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let printed = succeed(python(&server).args(["-m", "unittest", "test_anthropic", "test_openai"]));
    assert!(printed.contains("Ran 14 tests"), "{printed}");
    // One for each conversation that failed: none was retried.
    assert_eq!(runs(&server, "python"), 6);
}

#[test]
fn the_typescript_sdks_converse() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut node =
        interpreter("node/bin/node", "typescript", &format!("http://{}", server.address), "unused");
    let printed =
        succeed(node.args(["--test", "--test-reporter=tap", "anthropic.test.ts", "openai.test.ts"]));
    assert!(printed.contains("# pass 12\n"), "{printed}");
    assert_eq!(runs(&server, "typescript"), 6);
}

#[test]
fn the_live_check_passes_against_the_stand_in() {
    let vendor = Vendor::start();
    let ask = json!([{"think": true, "calls": [["datetime", {"timezones": ["Asia/Kathmandu"]}]]}, {"think": true, "text": "done"}]);
    let mut check = interpreter("python/bin/python", "python", &vendor.origin.url, KEY);
    check.args([
        "live_check.py",
        env!("CARGO_BIN_EXE_toolcell"),
        "--anthropic",
        "m",
        "--openai",
        "m",
        "--questions",
    ]);
    let printed = succeed(check.args([ask.to_string(), json!([{"recite": true}]).to_string()]));
    assert_eq!(printed.matches(": ok\n").count(), 6, "{printed}");
}
