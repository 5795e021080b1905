//! `GET /v1/tools`, loose and strict.

use serde_json::{Value, json};

use crate::doors::support::*;
use crate::harness::{Outcome, Site};

const BUILT_ON_THE_SDK: &str = r#"
[plugins.probe]
source = "${GUESTS}/probe.wasm"
tools = ["spin"]
[plugins.files]
source = "builtin:files"
[plugins.echo]
source = "${GUESTS}/echo.wasm"
[plugins.datetime]
source = "builtin:datetime"
"#;

/// The part of a listed tool that has its name, and its schema.
fn definition<'a>(format: &str, tool: &'a Value) -> (&'a Value, &'a Value) {
    match format {
        "anthropic" => (tool, &tool["input_schema"]),
        "openai-chat" => (&tool["function"], &tool["function"]["parameters"]),
        _ => (tool, &tool["parameters"]),
    }
}

#[test]
fn tools_are_listed_by_name_in_each_vendors_shape() {
    let site = Site::new(BUILT_ON_THE_SDK);
    let server = site.serve();
    let tools = server.get("/v1/tools");
    assert_eq!(tools, server.get("/v1/tools?format=anthropic&strict="));
    assert!(names(&tools).is_sorted(), "{tools}");
    assert_eq!(tools[0]["input_examples"][0], json!({}));

    let (description, schema) = ("Returns its text.", &tools[1]["input_schema"]);
    assert_eq!(schema["properties"]["text"], json!({"type": "string", "description": "What to return."}));
    assert_eq!(tools[1], json!({"name": "echo", "description": description, "input_schema": schema}));
    assert_eq!(
        server.get("/v1/tools?format=openai-chat")[1],
        json!({"type": "function", "function": {"name": "echo", "description": description, "parameters": schema}})
    );
    assert_eq!(
        server.get("/v1/tools?format=openai-responses")[1],
        json!({"type": "function", "name": "echo", "description": description, "parameters": schema, "strict": false})
    );
}

#[test]
fn strict_fits_every_built_in_and_a_tool_without_arguments_to_each_vendor() {
    let site = Site::new(BUILT_ON_THE_SDK);
    let server = site.serve();
    for format in FORMATS {
        let tools = server.get(&format!("/v1/tools?format={format}&strict=true"));
        let tools: Vec<_> = tools.as_array().unwrap().iter().map(|tool| definition(format, tool)).collect();
        for (tool, schema) in &tools {
            assert_eq!(tool["strict"], true, "{tool}");
            assert_eq!(schema["additionalProperties"], false, "{tool}");
        }
        let nothing =
            json!({"type": "object", "properties": {}, "required": [], "additionalProperties": false});
        assert_eq!(*tools.last().unwrap().1, nothing);

        let (required, times) = (&tools[1].1["required"], &tools[1].1["properties"]["times"]);
        if format == "anthropic" {
            assert_eq!((required, times.get("minimum")), (&json!(["text"]), None));
            assert_has(times["description"].as_str().unwrap(), "minimum: 1");
        } else {
            assert_eq!((required, &times["minimum"]), (&json!(["text", "times"]), &json!(1)));
            assert_eq!(times["type"], json!(["integer", "null"]));
        }
    }
}

#[test]
fn a_strict_call_reads_null_as_absent_and_meets_the_full_schema_uncorrected() {
    let site = Site::new(ECHO);
    let server = site.serve();
    for format in FORMATS {
        let calls =
            [Value::Null, json!(0), json!("2")].map(|times| ("echo", json!({"text": "a", "times": times})));
        let reply =
            server.post(&format!("/v1/execute?format={format}&strict=true"), &response(format, &calls));
        let answers = answers(format, &reply.ok());
        assert_eq!(unfence("echo", &answers[0].text), ("a", ""));
        assert_has(&answers[1].text, "`times`: expected at least 1, got the number 0");
        assert_has(&answers[2].text, r#"got the string "2""#);
    }
    Outcome(server.post("/v1/tools/echo?strict=true", &json!({"text": "a", "times": "2"})).ok())
        .expect("invalid_input");
}

#[test]
fn tools_past_anthropics_budget_are_listed_loose_and_still_have_slips_corrected() {
    let plugin = |index| format!("[plugins.p{index:02}]\nsource = '${{GUESTS}}/echo.wasm'\n");
    let site = Site::new(&(0..21).map(plugin).collect::<String>());
    let server = site.serve();
    let tools = server.get("/v1/tools?strict=true");
    assert_eq!((&tools[19]["strict"], tools[20].get("strict")), (&json!(true), None));
    for (path, code) in [
        ("p19_echo?strict=true", "invalid_input"),
        ("p20_echo?strict=true", "ok"),
        ("p20_echo?strict=true&format=openai-chat", "invalid_input"),
    ] {
        server.call(path, json!({"text": "a", "times": "2"})).expect(code);
    }
}
