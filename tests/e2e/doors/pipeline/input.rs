//! Input is corrected where it can be, and checked before any guest runs.

use serde_json::json;

use crate::doors::support::*;
use crate::harness::Site;

#[test]
fn the_guest_sees_corrected_input_and_never_sees_bad_input() {
    let schema = json!({
        "type": "object",
        "properties": {
            "limit": {"type": "integer", "maximum": 10},
            "exact": {"type": "boolean"},
            "order": {"enum": ["asc", "desc"]},
            "note": {"type": "string"},
            "edits": {"type": "array", "items": {"$ref": "#/$defs/edit"}},
        },
        "required": ["limit"],
        "$defs": {"edit": {"type": "object", "properties": {"line": {"type": "integer"}}, "required": ["line"]}},
    });
    let site = Site::new("[plugins.find]\nsource = 'find.wasm'");
    site.write("find.wasm", claiming(&json!([{"name": "find", "input": schema.to_string()}])));
    let server = site.serve();

    let slips = json!({"limit": "5", "exact": "true", "order": "DESC", "note": null, "edits": r#"[{"line": 2.0}]"#, "why": null});
    assert_eq!(
        server.call("find", slips).expect("ok").text(),
        r#"{"limit":5,"exact":true,"order":"desc","edits":[{"line":2}],"why":null}"#
    );

    for (input, faults) in [
        (json!({}), &["`limit`: expected an integer, but this required field is missing"][..]),
        (json!({"limit": "11"}), &["`limit`: expected at most 10, got the number 11"]),
        (
            json!({"limit": 1, "edits": [{"line": 1, "column": 2}]}),
            &["`edits[0].column`: there is no such field; the fields are: line"],
        ),
        (json!({"limit": 1, "Exact": true}), &["`Exact`: there is no such field; did you mean `exact`?"]),
        (
            json!({"limit": "five", "order": "up", "note": 1.10, "edits": [{"line": 1}, {}]}),
            &[
                r#"`limit`: expected an integer, got the string "five""#,
                r#"`order`: expected one of ["asc","desc"], got the string "up""#,
                "`note`: expected a string, got the number 1.1",
                "`edits[1].line`: expected an integer, but this required field is missing",
            ],
        ),
    ] {
        let outcome = server.call("find", input).expect("invalid_input");
        assert_eq!(outcome.receipt()["fuel_used"], 0);
        faults.iter().for_each(|fault| assert_has(&outcome.text(), fault));
    }
}

#[test]
fn a_direct_call_gives_content_in_the_format_asked_for_and_a_receipt() {
    let site = Site::new(&format!("{ECHO}[plugins.datetime]\nsource = 'builtin:datetime'"));
    let server = site.serve();
    for (format, kind) in FORMATS.into_iter().zip(["text", "text", "input_text"]) {
        let mut reply = server.call(&format!("echo?format={format}"), json!({"text": "hi"})).0;
        reply["receipt"].take();
        let content = json!([{"type": kind, "text": "hi"}]);
        assert_eq!(
            reply,
            json!({"content": content, "structured": null, "is_error": false, "error": null, "receipt": null})
        );
    }

    let [first, second] = [(); 2].map(|()| server.request("POST", "/v1/tools/datetime", &[], b"").ok());
    assert_eq!(first["structured"]["timezones"][0]["timezone"], "UTC");
    let receipt = &first["receipt"];
    assert_ne!(receipt["call_id"], second["receipt"]["call_id"]);
    assert_eq!(receipt["digest"].as_str().unwrap().strip_prefix("sha256:").map(str::len), Some(64));
    for measure in ["fuel_used", "peak_memory", "duration_ms"] {
        assert!(receipt[measure].as_f64().unwrap() > 0.0, "{receipt}");
    }
    assert_eq!(
        ["plugin", "requests", "refusals", "usage"].map(|key| &receipt[key]),
        [&json!("datetime"), &json!([]), &json!([]), &json!({"datetime_requests": 1})]
    );

    assert_refused(&server.post("/v1/tools/date_time", &json!({})), 404, "Did you mean `datetime`?");
}
