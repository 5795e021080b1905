//! A FastAPI service, used by a model and by a program.

use serde_json::json;

use crate::bridges::servers::{Service, assert_models_read, stage, tool_names};

#[test]
fn a_fastapi_service_is_driven_through_the_gateway_and_from_a_program() {
    let (stage, service) = (stage(), Service::fastapi(&["--wild"]));
    service.add_to(&stage.site, "shop", &["--setting", "tags=items,echo,wild"]);
    let long = tool_names(&stage.site).into_iter().find(|name| name.starts_with("shop_long_")).unwrap();
    let server = stage.site.serve();

    let calls = [
        json!(["shop_get_item", {"item_id": 1}]),
        json!(["shop_echo_tree", {"name": "root", "children": [{"name": "leaf"}]}]),
        json!(["shop_get_item", {"item_id": 99}]),
        json!(["shop_create_item", {"name": "Lamp", "note": null}]),
    ];
    let results = [
        r#""name":"Lamp""#,
        r#"{"name":"leaf","children":[]}"#,
        "status 404. It was not found",
        "There is no item 99.",
        "status 422. Correct the input",
        "The name is taken",
    ];
    assert_models_read(&stage, &server, &calls, &results);

    let calls = [
        json!(["shop_union", {"body": {"width": 2}}]),
        json!(["shop_union", {"body": {"name": "root"}}]),
        json!(["shop_untyped", {"anything": [1, "a"]}]),
        json!([long, {}]),
        json!(["shop_items_find", {"filter_tag": "red"}]),
    ];
    let results = ["got a Size", "got a Category", "got [1, 'a']", "got a long name", "got the tag red"];
    assert_models_read(&stage, &server, &calls, &results);

    let program = "echoes = await asyncio.gather(*(shop_echo_parameters(segment='s', number=n) for n in range(10)))\n\
                   print('total', sum(json.loads(it)['number'] for it in echoes))\n\
                   print('form', json.loads(await shop_echo_form(name='Desk'))['name'])\n\
                   try:\n    await shop_get_item(item_id=99)\nexcept ToolError as error:\n    \
                   print('raised', error.code, '404' in error.message)";
    let results = ["total 45", "form Desk", "raised tool_error True"];
    assert_models_read(&stage, &server, &[json!(["code", {"code": program}])], &results);
}
