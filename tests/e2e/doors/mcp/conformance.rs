//! The official conformance suite. A scenario may fail only if `docs/mcp.md` explains why.

use std::collections::BTreeSet;
use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::ImageFormat;
use serde_json::{Value, json};

use super::client::GENERATIONS;
use crate::doors::pipeline::media::{pdf, picture};
use crate::doors::support::*;
use crate::harness::{Server, Site, interpreter};

const PAGE: &str = include_str!("../../../../docs/mcp.md");

/// The tools that the scenarios call, under the names that they expect.
fn site() -> Site {
    let text = json!({"text": "This is a simple text response for testing."});
    let image = json!({"image": ["image/png", BASE64_STANDARD.encode(picture(ImageFormat::Png, 1))]});
    let document = json!({"document": ["application/pdf", BASE64_STANDARD.encode(pdf())]});
    let tool = |name: &str, order: Value| json!({"name": name, "description": "A test.", "order": order.to_string()});
    let taking = |name: &str, input: Value| json!({"name": name, "description": "A test.", "input": input.to_string()});
    let tools = json!([
        tool("simple_text", json!({"content": [text]})),
        tool("image_content", json!({"content": [image]})),
        tool("embedded_resource", json!({"content": [document]})),
        tool("multiple_content_types", json!({"content": [text, image, document]})),
        tool(
            "error_handling",
            json!({"fail": ["failed", "This tool intentionally returns an error for testing"]})
        ),
        tool("logging_tool", json!({"content": [text]})),
        tool("streaming_elicitation", json!({"content": [text]})),
        taking(
            "header",
            json!({"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}})
        ),
        taking(
            "schema_2020_12_tool",
            json!({
                "type": "object",
                "$defs": {"address": {"$anchor": "addressDef", "type": "object", "properties": {"city": {"type": "string"}}}},
                "properties": {"name": {"type": "string"}, "address": {"$ref": "#/$defs/address"}},
                "if": {"required": ["address"]},
                "then": {"required": ["name"]},
                "else": {},
                "additionalProperties": false,
            })
        ),
    ]);
    let site = Site::new(
        "[plugins.test]\nsource = 'p.wasm'\n[plugins.json]\nsource = 'p.wasm'\ntools = ['schema_2020_12_tool']",
    );
    site.write("p.wasm", claiming(&tools));
    site
}

/// Each check as `scenario:check`, and whether it failed.
fn run(site: &Site, server: &Server, version: &str) -> Vec<(String, bool)> {
    let (url, results) = (format!("http://{}/mcp", server.address), site.path(version));
    let mut suite = interpreter("typescript");
    suite.args(["node_modules/.bin/conformance", "server", "--url", &url, "--requirements", version, "-o"]);
    let output = suite.arg(&results).output().unwrap();
    let scenarios = fs::read_dir(results).unwrap_or_else(|_| panic!("{output:?}")).flatten();
    let checks = scenarios.flat_map(|scenario| {
        // server-NAME-YYYY-MM-DDTHH-MM-SS-mmmZ
        let name = scenario.file_name().into_string().unwrap();
        let name = name["server-".len()..name.len() - 25].to_owned();
        let checks: Vec<Value> =
            serde_json::from_slice(&fs::read(scenario.path().join("checks.json")).unwrap()).unwrap();
        checks.into_iter().filter(|check| check["status"] == "SUCCESS" || check["status"] == "FAILURE").map(
            move |check| {
                let id = format!("{name}:{}", check["id"].as_str().unwrap());
                println!("{version} {} {id} {}", check["status"], check["errorMessage"]);
                (id, check["status"] == "FAILURE")
            },
        )
    });
    checks.collect()
}

/// The names in the first column of the table after `heading`.
fn listed(heading: &str) -> Vec<&'static str> {
    let section = PAGE.split_once(heading).unwrap().1.split("\n#").next().unwrap();
    let cells = section.lines().filter_map(|row| row.strip_prefix("| ")?.split(" |").next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect()
}

fn covers(name: &str, check: &str) -> bool {
    name == check || check.starts_with(&name.strip_suffix('*').map_or(format!("{name}:"), str::to_owned))
}

#[test]
fn every_scenario_that_applies_to_a_tools_server_passes() {
    let site = site();
    let server = site.serve();
    // This call compiles the image decoder. Otherwise the first scenario with an image would time out.
    server.call("test_image_content", json!({})).expect("ok");
    let checks: Vec<_> = GENERATIONS.into_iter().flat_map(|version| run(&site, &server, version)).collect();
    let failed: BTreeSet<_> = checks.iter().filter(|(_, failed)| *failed).map(|(check, _)| check).collect();

    let excused = listed("### Scenarios that do not apply");
    let unexplained: Vec<_> =
        failed.iter().filter(|check| !excused.iter().any(|name| covers(name, check))).collect();
    assert!(unexplained.is_empty(), "{unexplained:#?}");
    for name in excused {
        assert!(failed.iter().any(|check| covers(name, check)), "{name} needs no excuse");
    }
    for name in listed("### Scenarios that pass") {
        assert!(checks.iter().any(|(check, failed)| !failed && covers(name, check)), "{name} did not run");
    }
}
