//! The vendors' own SDKs hold conversations through the host. Their tests are in `tests/clients`.

use std::process::Command;

use serde_json::{Value, json};

use super::Stage;
use super::client::runs;
use super::vendor::{KEY, Vendor};
use crate::harness::{Server, interpreter, succeed};

/// With both SDKs pointed at `url`.
fn with_sdks(language: &str, url: &str, key: &str) -> Command {
    let mut command = interpreter(language);
    command.envs([("ANTHROPIC_BASE_URL", url), ("OPENAI_BASE_URL", &format!("{url}/v1"))]);
    command.envs([("ANTHROPIC_API_KEY", key), ("OPENAI_API_KEY", key)]);
    command
}

fn python(server: &Server) -> Command {
    with_sdks("python", &format!("http://{}", server.address), "unused")
}

/// What an SDK made of one request.
pub(crate) struct Driven {
    pub(crate) text: String,
    /// `usage.server_tool_use`.
    pub(crate) counters: Value,
}

/// Sends `plan` with `tools` through the official Python SDKs: in each API, whole and then streamed.
///
/// `{n}` in the plan becomes the request's number, from 0 to 5.
pub(crate) fn drive(server: &Server, tools: Value, plan: Value) -> Vec<Driven> {
    let printed = succeed(python(server).args(["drive.py", &tools.to_string(), &plan.to_string()]));
    let read =
        |line| serde_json::from_str(line).map(|(text, counters)| Driven { text, counters }).expect(line);
    let driven: Vec<_> = printed.lines().map(read).collect();
    assert_eq!(driven.len(), 6);
    driven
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
    let mut node = with_sdks("typescript", &format!("http://{}", server.address), "unused");
    let printed =
        succeed(node.args(["--test", "--test-reporter=tap", "anthropic.test.ts", "openai.test.ts"]));
    assert!(printed.contains("# pass 12\n"), "{printed}");
    assert_eq!(runs(&server, "typescript"), 6);
}

#[test]
fn the_python_sdks_converse_with_a_model_of_each_api() {
    let stage = Stage::one_api_each("", "");
    let printed = succeed(python(&stage.site.serve()).args(["-m", "unittest", "test_pairs"]));
    assert!(printed.contains("Ran 4 tests"), "{printed}");
}

#[test]
fn the_typescript_sdks_converse_with_a_model_of_each_api() {
    let stage = Stage::one_api_each("", "");
    let server = stage.site.serve();
    let mut node = with_sdks("typescript", &format!("http://{}", server.address), "unused");
    let printed = succeed(node.args(["--test", "--test-reporter=tap", "pairs.test.ts"]));
    assert!(printed.contains("# pass 48\n"), "{printed}");
}

#[test]
fn the_live_check_passes_against_the_stand_in() {
    let vendor = Vendor::start();
    let ask = json!([{"think": true, "calls": [["datetime", {"timezones": ["Asia/Kathmandu"]}]]}, {"think": true, "text": "done"}]);
    let mut check = with_sdks("python", &vendor.origin.url, KEY);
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
