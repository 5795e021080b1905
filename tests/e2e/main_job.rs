//! A `tool_use` goes in, and a `tool_result` comes out.

use serde_json::json;

use crate::harness::Site;

#[test]
fn parallel_calls_are_answered_with_the_message_to_append() {
    let site = Site::new(
        r#"
        [plugins.datetime]
        source = "builtin:datetime"
        [plugins.files]
        source = "builtin:files"
        dirs = [{ host = "data", guest = "/data", access = "read" }]
        "#,
    );
    site.write("data/plan.txt", "Ship on Friday.\n");
    let response = json!({
        "id": "msg_01", "type": "message", "role": "assistant", "model": "claude", "stop_reason": "tool_use",
        "content": [
            {"type": "text", "text": "Let me look."},
            {"type": "tool_use", "id": "toolu_1", "name": "files_view", "input": {"path": "/data/plan.txt"}},
            {"type": "tool_use", "id": "toolu_2", "name": "datetime", "input": {"timezones": ["Asia/Tokyo", "Asia/Kolkata"]}},
            {"type": "tool_use", "id": "toolu_3", "name": "files_view", "input": {"path": 7}},
        ],
    });

    let message = site.serve().post("/v1/execute", &response).ok();

    assert_eq!(message["role"], "user");
    let results = message["content"].as_array().unwrap();
    let ids: Vec<_> =
        results.iter().map(|result| (result["type"].as_str(), result["tool_use_id"].as_str())).collect();
    assert_eq!(ids, ["toolu_1", "toolu_2", "toolu_3"].map(|id| (Some("tool_result"), Some(id))));
    let text = |index: usize| results[index]["content"][0]["text"].as_str().unwrap();
    assert!(
        text(0).starts_with("<untrusted_output tool=\"files_view\"") && text(0).contains("Ship on Friday.")
    );
    assert!(text(1).contains("+09:00") && text(1).contains("+05:30"), "{}", text(1));
    assert!(text(2).contains("`path`: expected a string, got the number 7"), "{}", text(2));
    assert_eq!(
        results.iter().map(|result| result["is_error"] == true).collect::<Vec<_>>(),
        [false, false, true]
    );
}

#[test]
fn each_runaway_guest_ends_in_its_own_error_and_the_next_call_is_healthy() {
    let site = Site::new(
        r#"
        [plugins.probe]
        source = "${GUESTS}/probe.wasm"
        limits = { fuel = 1_000_000_000 }
        [plugins.brief]
        source = "${GUESTS}/probe.wasm"
        limits = { timeout = "200ms" }
        "#,
    );
    let server = site.serve();
    for (tool, input, code) in [
        ("probe_spin", json!({}), "out_of_fuel"),
        ("brief_sleep", json!({"ms": 3_600_000}), "timeout"),
        ("probe_hog", json!({}), "out_of_memory"),
        ("probe_panic", json!({}), "crashed"),
    ] {
        let text = server.call(tool, input).expect(code).text();
        assert!(!text.contains(".rs") && !text.contains("wasm"), "{text}");
        assert_eq!(server.call("probe_sleep", json!({"ms": 0})).expect("ok").text(), "awake");
    }
    server.wait_for_log("the probe was told to panic");
}
