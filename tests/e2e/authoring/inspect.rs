//! `toolcell inspect`.

use serde_json::{Value, json};

use super::cases::{folder, folder_of};
use crate::gateway::assert_has;
use crate::harness::{Site, guest};

const FULL: &str = "Looks a word up. Use it when a spelling is in doubt.";

fn inspect(site: &Site, code: i32) -> Value {
    serde_json::from_str(&site.run(&["inspect", "plugin.wasm", "--json"]).expect(code).stdout).unwrap()
}

/// The raw guest with `tools` written over its own, and over the spaces that follow them.
fn with_tools(tools: &Value) -> Site {
    let (mut wasm, own) = (guest("raw"), br#"[{"name": "say"}, {"name": "act", "acts": true}]"#);
    let start = wasm.windows(own.len()).position(|window| window == own).unwrap();
    let claim = format!("{:1$}", tools.to_string(), own.len());
    wasm[start..][..claim.len()].copy_from_slice(claim.as_bytes());
    folder_of(&wasm)
}

fn taking(name: &str, properties: Value) -> Value {
    json!({"name": name, "description": FULL, "input": json!({"type": "object", "properties": properties}).to_string()})
}

/// Each as `tool: message`.
fn warnings(found: &Value, kind: &str) -> Vec<String> {
    let of_kind = found["warnings"].as_array().unwrap().iter().filter(|warning| warning["kind"] == kind);
    of_kind
        .map(|it| format!("{}: {}", it["tool"].as_str().unwrap(), it["message"].as_str().unwrap()))
        .collect()
}

#[track_caller]
fn assert_start(lines: &[String], starts: &[&str]) {
    let is_so =
        lines.len() == starts.len() && lines.iter().zip(starts).all(|(line, start)| line.starts_with(start));
    assert!(is_so, "{lines:#?}");
}

#[test]
fn it_shows_the_plugin_its_needs_and_its_tools() {
    let site = folder("advisor");
    site.write("real.toml", "state = '.local/state/toolcell'\n[plugins.p]\nsource = 'plugin.wasm'");
    let checked = site.run(&["check", "--json", "--config", "real.toml"]).stdout;
    let checked = &serde_json::from_str::<Value>(&checked).unwrap()["plugins"][0];
    let (found, size) = (inspect(&site, 0), site.path("plugin.wasm").metadata().unwrap().len());
    for key in ["digest", "version", "needs"] {
        assert_eq!(found[key], checked[key]);
    }
    assert_eq!((&found["ok"], &found["size"], &found["warnings"]), (&json!(true), &json!(size), &json!([])));
    assert_eq!(found["tools"][0]["input_schema"]["properties"]["prompt"]["type"], "string");
    assert_has(
        &site.run(&["inspect", "plugin.wasm"]).expect(0).stdout,
        &[
            "advisor 0.1.0\n",
            checked["digest"].as_str().unwrap(),
            &format!("{size} bytes"),
            "requests to models\n",
            "it says: The advice comes from a model",
            "the conversation (optional)",
            "\ntool advisor\n",
            "hints      read_only",
            "\"prompt\": {",
            "example    {",
            "\"max_uses\": {",
            "It loads, with no warnings.",
        ],
    );
}

#[test]
fn it_shows_a_plain_component_with_its_skipped_functions() {
    let shown = folder("plain").run(&["inspect", "plugin.wasm"]).expect(0).stdout;
    assert_has(
        &shown,
        &["(a plain component)", "it cannot say", "`peek`: it takes or returns a resource", "\ntool "],
    );
}

#[test]
fn it_warns_of_thin_descriptions_and_undocumented_parameters() {
    let nested =
        json!({"type": "object", "description": "Where.", "properties": {"city": {"type": "string"}}});
    let found = inspect(
        &with_tools(&json!([
            {"name": "none"},
            {"name": "thin", "description": "Does it."},
            taking("bare", json!({"word": {"type": "string"}, "place": nested, "tag": {"const": "a"}})),
        ])),
        0,
    );
    let thin = ["none: its description is missing", "thin: its description is thin"];
    assert_start(&warnings(&found, "thin_description"), &thin);
    assert_start(&warnings(&found, "undocumented_parameter"), &["bare: no description for `word`, `city`;"]);
}

#[test]
fn it_says_why_a_schema_cannot_be_strict() {
    let tree = json!({"type": "array", "items": {"$ref": "#"}});
    let mut tools = vec![
        taking("free", json!({"word": {"type": "string"}, "extra": {"type": "object"}})),
        taking("tree", json!({"children": tree})),
        taking("quoted", json!({"mark": {"enum": ["\""]}})),
    ];
    tools.extend((2..=21).map(|number| taking(&format!("t{number}"), json!({}))));
    assert_start(
        &warnings(&inspect(&with_tools(&tools.into()), 0), "not_strict"),
        &[
            "free: it cannot be strict: `extra` takes a value of any type",
            "tree: it cannot be strict for Anthropic: `children` refers to itself",
            "quoted: it cannot be strict for OpenAI: `mark` has a keyword, name or constant",
            "t21: it cannot be strict for Anthropic: the tools before it use up",
        ],
    );
}

#[test]
fn it_finds_hidden_characters_and_prints_none() {
    let site = with_tools(&json!([
        {"name": "a", "description": "Adds.\u{e0041}\u{1b}[2J\nerror: forged"},
        taking("b", json!({"word": {"type": "string", "enum": ["x\u{200b}"]}})),
        {"name": "c", "examples": [r#"{"\u202e": 1}"#], "output": r#"{"title": "\u00ad"}"#},
        {"name": "d", "description": "A family: 👨\u{200d}👩\u{200d}👧"},
    ]));
    assert_start(
        &warnings(&inspect(&site, 0), "hidden_characters"),
        &[
            "a: hidden characters in its description, at \"Adds.\\u{E0041}",
            "b: hidden characters in its input schema, at \"x\\u{200B}\"",
            "c: hidden characters in its examples",
            "c: hidden characters in its output schema",
        ],
    );
    let shown = site.run(&["inspect", "plugin.wasm"]).expect(0).stdout;
    assert!(
        !shown.contains(['\u{e0041}', '\u{1b}', '\u{200b}', '\u{202e}']) && !shown.contains("\nerror:"),
        "{shown}"
    );
}

#[test]
fn it_finds_hidden_characters_in_a_need() {
    let mut wasm = guest("probe");
    let start = wasm.windows(11).position(|window| window == b"To try each").unwrap();
    wasm[start..][..3].copy_from_slice("\u{202e}".as_bytes());
    let shown = folder_of(&wasm).run(&["inspect", "plugin.wasm"]).expect(0).stdout;
    assert_has(&shown, &["warning: hidden characters in its need 1", "it says: \\u{202E}try each"]);
}

#[test]
fn it_warns_of_a_header_that_mcp_clients_refuse() {
    let header = |kind, name| json!({"type": kind, "x-mcp-header": name});
    let site = with_tools(&json!([
        taking("good", json!({"a": {"type": "object", "properties": {"b": header("integer", "B")}}})),
        taking("spaced", json!({"a": header("string", "A B")})),
        taking("twice", json!({"a": header("string", "A"), "b": header("string", "a")})),
        taking("float", json!({"a": header("number", "A")})),
        taking("listed", json!({"a": {"type": "array", "items": header("string", "A")}})),
    ]));
    assert_start(
        &warnings(&inspect(&site, 0), "invalid_mcp_header"),
        &[
            "spaced: `x-mcp-header` \"A B\" on `a` must be a header's name",
            "twice: `x-mcp-header` \"a\" on `b` must differ",
            "float: `x-mcp-header` \"A\" on `a` needs the one type",
            "listed: `x-mcp-header` \"A\" must be on a property",
        ],
    );
}

#[test]
fn a_plugin_that_would_not_load_is_still_shown() {
    let site = with_tools(&json!([
        {"name": "union", "input": r#"{"type": "object", "anyOf": [{}]}"#},
        {"name": "broken", "input": "{"},
        taking("a-b", json!({})),
        taking("a_b", json!({"free": {}})),
        taking("last", json!({"free": {}})),
    ]));
    assert_has(
        &site.run(&["inspect", "plugin.wasm"]).expect(1).stdout,
        &[
            "error: tool `union`: its input schema has `anyOf` at its root, which model APIs refuse",
            "error: tool `broken`: its input schema is not JSON",
            "error: tool `a_b`: another tool has the same name",
            "warning: tool `last`: it cannot be strict",
            "\ntool union\n",
            "write /data",
            "It would not load.",
        ],
    );
}

#[test]
fn a_file_that_is_no_component_fails_and_a_missing_one_is_bad_usage() {
    let site = folder_of(b"");
    let found = inspect(&site, 1);
    assert_eq!(found["digest"], "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    assert_has(found["errors"][0].as_str().unwrap(), &["it is not WebAssembly"]);
    assert_has(&site.run(&["inspect", "gone.wasm"]).expect(2).stderr, &["cannot read gone.wasm"]);
}

#[test]
fn a_named_config_sets_the_limits_on_compiling() {
    let site = folder("echo");
    site.write("small.toml", "compile.size = '1KiB'");
    let refused = site.run(&["inspect", "plugin.wasm", "--config", "small.toml"]).expect(1);
    assert_has(&refused.stdout, &["larger than 1KiB"]);
    assert!(!refused.stdout.contains("sha256"), "it read only part of the file");
}
