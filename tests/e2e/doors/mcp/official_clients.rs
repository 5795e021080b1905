//! The official MCP clients. Their tests are in `tests/clients`.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::ImageFormat;
use serde_json::json;

use crate::doors::pipeline::media::{pdf, picture};
use crate::doors::support::*;
use crate::harness::{Server, Site, interpreter, succeed};

fn site() -> Site {
    let site = with_board(
        r#"
        [plugins.datetime]
        source = "builtin:datetime"
        [plugins.raw]
        source = "raw.wasm"
        dirs = [{ host = "data", guest = "/data", access = "write" }]
        http = ["https://example.com"]
        limits = { timeout = "1h", concurrency = 1 }
        "#,
    );
    let media = json!({"content": [
        {"image": ["image/png", BASE64_STANDARD.encode(picture(ImageFormat::Png, 3))]},
        {"document": ["application/pdf", BASE64_STANDARD.encode(pdf())]},
        {"search_result": ["https://example.com/", "Found", ["a passage"]]},
    ]});
    let output =
        json!({"type": "object", "properties": {"n": {"type": "integer"}, "any": true}, "required": ["n"]});
    let tools = json!([
        {"name": "say", "description": "Says.", "examples": [r#"{"mark": "a"}"#]},
        {"name": "erase", "acts": true, "destroys": true, "input": r#"{"type": "object", "properties": {"any": true}}"#},
        {"name": "typed", "output": output.to_string()},
        {"name": "list", "output": r#"{"type": "array"}"#},
        {"name": "media", "order": media.to_string()},
    ]);
    site.write("raw.wasm", claiming(&tools));
    site
}

fn client(language: &str, site: &Site, server: &Server) -> Command {
    let mut command = interpreter(language);
    command.env("TOOLCELL", env!("CARGO_BIN_EXE_toolcell")).env("SITE", site.path(""));
    command.env("MCP_URL", format!("http://{}/mcp", server.address));
    command
}

#[test]
fn the_python_client_passes_over_both_transports_in_both_generations() {
    let site = site();
    let printed = succeed(client("python", &site, &site.serve()).args(["-m", "unittest", "test_mcp"]));
    assert_has(&printed, "Ran 20 tests");
}

#[test]
fn the_typescript_client_takes_every_tool_and_result() {
    let site = site();
    let printed = succeed(client("typescript", &site, &site.serve()).args([
        "--test",
        "--test-reporter=tap",
        "mcp.test.ts",
    ]));
    assert_has(&printed, "# pass 2\n");
}
