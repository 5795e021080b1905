//! Servers on the official SDKs, used by a model and by a program.

use serde_json::json;

use crate::bridges::servers::{Service, assert_models_read, stage, tool_names};

#[test]
fn servers_on_both_official_sdks_are_driven_through_the_gateway_and_from_a_program() {
    let (stage, python, typescript) =
        (stage(), Service::python_mcp(&["--wild"]), Service::typescript_mcp(&[]));
    python.add_to(&stage.site, "py", &[]);
    typescript.add_to(&stage.site, "ts", &[]);
    let long = tool_names(&stage.site).into_iter().find(|name| name.starts_with("py_long_")).unwrap();
    let server = stage.site.serve();

    let calls = [
        json!(["py_echo", {"text": "from Python"}]),
        json!(["ts_echo", {"text": "from TypeScript"}]),
        json!(["ts_add", {"a": 40, "b": 2}]),
        json!(["py_fail", {}]),
    ];
    let results = ["from Python", "from TypeScript", r#"{"sum":42}"#, "The note is locked."];
    assert_models_read(&stage, &server, &calls, &results);

    let calls = [
        json!(["py_union", {"id": 7}]),
        json!(["py_union", {"title": "Lamp"}]),
        json!(["py_untyped", {"anything": [1], "nested": {"list": ["a"]}}]),
        json!([long, {}]),
        json!(["py_notes_find", {"filter_tag": "red"}]),
    ];
    let results = [
        r#"union got {"id": 7}"#,
        r#"union got {"title": "Lamp"}"#,
        r#"untyped got {"anything": [1], "nested": {"list": ["a"]}}"#,
        &format!("{} got {{}}", "long_".repeat(20)),
        r#"notes/find.é got {"filter[tag]": "red"}"#,
    ];
    assert_models_read(&stage, &server, &calls, &results);

    // The calls to `ts` run side by side in one session, which none of them has yet.
    let program = "sums = await asyncio.gather(*(add(a=n, b=1) for n in range(5) for add in (py_add, ts_add)))\n\
                   print('total', sum(json.loads(it)['sum'] for it in sums))\n\
                   print('counts', await ts_count(), await ts_count())\n\
                   try:\n    await py_fail()\nexcept ToolError as error:\n    print('raised', error.code)";
    let results = ["total 30", "counts 1 2", "raised tool_error"];
    assert_models_read(&stage, &server, &[json!(["code", {"code": program}])], &results);
    assert_eq!(typescript.seen()["sessions"], 6, "each of these conversations has one session");
}
