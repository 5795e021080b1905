//! What is checked when a plugin loads, and which names it gets.

use serde_json::{Value, json};

use crate::doors::support::*;
use crate::harness::Site;

#[test]
fn a_definition_that_an_api_would_refuse_keeps_its_plugin_out_and_no_other() {
    let with_input = |name: &str, schema: Value| json!({"name": name, "input": schema.to_string()});
    let counted = json!({"type": "object", "properties": {"n": {"type": "integer"}}}).to_string();
    let cases = [
        (json!({"name": "local:time/get.now"}), "a name is letters, digits"),
        (json!({"name": "n".repeat(62)}), "over 64 characters"),
        (json!({"name": "torn", "input": "{\"type\":"}), "input schema is not JSON"),
        (with_input("scalar", json!({"type": "string"})), r#""type": "object" at its root"#),
        (with_input("union", json!({"type": "object", "oneOf": [{}]})), "`oneOf` at its root"),
        (with_input("typo", json!({"type": "object", "required": "n"})), "not valid JSON Schema"),
        (
            with_input("outside", json!({"type": "object", "items": {"$ref": "other.json"}})),
            "must point inside",
        ),
        (json!({"name": "promise", "output": "{\"type\": 1}"}), "output schema is not valid"),
        (
            json!({"name": "shown", "input": counted, "examples": [r#"{"n": 1}"#, r#"{"n": "1"}"#]}),
            "example 2 does not fit the schema: `n`: expected an integer",
        ),
    ];
    let plugin = |key: &str, tool: &Value| format!("[plugins.{key}]\nsource = 'p.wasm'\ntools = [{tool}]\n");
    let mut config = plugin("good", &json!("good"));
    let mut claims = vec![json!({"name": "good", "description": "Safe.\u{E0041}"})];
    for (index, (claim, _)) in cases.iter().enumerate() {
        config += &plugin(&format!("p{index}"), &claim["name"]);
        claims.push(claim.clone());
    }
    let site = Site::new(&config);
    site.write("p.wasm", claiming(&claims.into()));

    let report: Value = serde_json::from_str(&site.run(&["check", "--json"]).expect(1).stdout).unwrap();
    assert_eq!(report["problems"].as_array().unwrap().len(), cases.len(), "{report:#}");
    for (index, (_, reason)) in cases.iter().enumerate() {
        assert_eq!(report["problems"][index]["plugin"], format!("p{index}"));
        assert_has(report["problems"][index]["message"].as_str().unwrap(), reason);
    }

    let server = site.serve();
    assert_has(&server.log(), "plugin `p4`: not loaded: tool `union`");
    let schema = json!({"type": "object", "properties": {}});
    assert_eq!(
        server.get("/v1/tools"),
        json!([{"name": "good", "description": r"Safe.\u{E0041}", "input_schema": schema}])
    );
}

#[test]
fn a_contested_name_goes_to_neither_side_and_a_hidden_tool_does_not_exist() {
    let site = Site::new(
        r#"
        [plugins.web]
        source = "p.wasm"
        tools = ["news-search", "web"]
        [plugins.web_news]
        source = "p.wasm"
        tools = ["search", "news_search"]
        "#,
    );
    site.write("p.wasm", claiming(&json!([{"name": "search"}, {"name": "news-search"}, {"name": "web"}])));
    assert_has(
        &site.run(&["check"]).expect(1).stdout,
        "tool `news-search` of plugin `web` and tool `search` of plugin `web_news` would both be named",
    );

    let server = site.serve();
    assert_eq!(names(&server.get("/v1/tools")), ["web", "web_news_news_search"]);
    server.call("web_news_news_search", json!({})).expect("ok");
    for name in ["web_news_search", "web_search"] {
        assert_refused(&server.post(&format!("/v1/tools/{name}"), &json!({})), 404, "There is no tool");
        assert_has(&execute(&server, "anthropic", &[(name, json!({}))])[0].text, "There is no tool");
    }
}

#[test]
fn a_source_that_cannot_be_loaded_is_reported_with_its_fix() {
    let cases = [
        ("source = 'absent.wasm'", "correct `source`"),
        ("source = 'data'", "it is not a file"),
        ("source = 'toolcell.toml'", "it is not WebAssembly"),
        ("source = 'builtin:date_time'", "did you mean `builtin:datetime`?"),
        (
            "source = '${GUESTS}/raw.wasm'\ntools = ['shout']",
            "`shout`, which it does not have; it has say, act",
        ),
    ];
    let plugins = cases.iter().enumerate().map(|(index, (keys, _))| format!("[plugins.p{index}]\n{keys}\n"));
    let report = Site::new(&plugins.collect::<String>()).run(&["check"]).expect(1).stdout;
    assert_has(&report, "5 to fix");
    let problems: Vec<_> = report.lines().filter(|line| line.contains("plugin `p")).collect();
    assert_eq!(problems.len(), cases.len(), "{report}");
    problems.into_iter().zip(cases).for_each(|(line, (_, fix))| assert_has(line, fix));
}
