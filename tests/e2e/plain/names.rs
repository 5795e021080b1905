//! Which exports become tools, and under which names.

use serde_json::json;

use super::support::{assert_says, component, function, interface, names, site, site_of};

#[test]
fn an_interface_joins_a_name_only_where_two_would_clash() {
    let exports = [
        function("list-all", 1),
        interface("acme:shop/cart@1.0.0", &[("list-all", 2), ("add-item", 3), ("total", 4)]),
        interface("other:mall/cart", &[("total", 5)]),
        interface("acme:shop/till@1.0.0", &[("open", 6)]),
        interface("acme:shop/till@2.0.0", &[("open", 7)]),
        interface("inline", &[("close", 8), ("shop-cart-total", 9)]),
    ];
    let site = site_of(&component(&exports.concat()), "");
    let server = site.serve();
    let expected = [
        "p_list_all",
        "p_cart_list_all",
        "p_add_item",
        "p_acme_shop_cart_total",
        "p_mall_cart_total",
        "p_acme_shop_till_1_0_0_open",
        "p_acme_shop_till_2_0_0_open",
        "p_close",
        "p_inline_shop_cart_total",
    ];
    assert_eq!(names(&server).len(), expected.len());
    for (number, name) in (1..).zip(expected) {
        assert_eq!(server.call(name, json!({})).expect("ok").0["structured"]["result"], number, "{name}");
    }
}

#[test]
fn functions_that_no_name_can_tell_apart_are_both_skipped() {
    let exports = [function("cart-add", 1), function("add", 2), interface("cart", &[("add", 3)])];
    let report = site_of(&component(&exports.concat()), "").run(&["check"]).expect(0).stdout;
    assert_says(&report, "tools     p_add\n");
    assert_says(&report, "skipped   `cart_add`: another function would have the same name");
}

#[test]
fn entry_points_and_initialisers_are_not_tools() {
    let machinery = [
        interface("wasi:cli/run@0.2.0", &[("run", 1)]),
        interface("wasi:http/incoming-handler@0.2.3", &[("handle", 1)]),
        interface("exports", &[("init", 1)]),
        function("wizer-initialize", 1),
    ]
    .concat();
    let site = site_of(&component(&(machinery.clone() + &function("init", 2))), "");
    assert_eq!(names(&site.serve()), ["p_init"]);

    for exports in [machinery.as_str(), ""] {
        let report = site_of(&component(exports), "").run(&["check"]).expect(1).stdout;
        assert_says(&report, "it exports no function that can be a tool; build it as a library");
    }
}

#[test]
fn a_function_that_needs_resources_is_skipped_and_the_rest_load() {
    let site = site("plain", "");
    let report = site.run(&["check"]).expect(0).stdout;
    let server = site.serve();
    for name in ["counter_new", "counter_next", "peek"] {
        let words = format!("`{name}`: it takes or returns a resource");
        assert_says(&report, &format!("skipped   {words}"));
        assert_says(&server.log(), &format!("plugin `p`: skipped {words}"));
        assert!(!names(&server).contains(&format!("p_{name}")));
    }
    assert_eq!(server.call("p_counter_limit", json!({})).expect("ok").text(), r#"{"result":99}"#);
}

#[test]
fn a_name_that_is_too_long_is_skipped() {
    let long = function(&"long".repeat(16), 1);
    let report = site_of(&component(&(long.clone() + &function("short", 2))), "").run(&["check"]).expect(0);
    assert_says(&report.stdout, "tools     p_short\n");
    assert_says(&report.stdout, "long`: with the plugin's name before it, the name is over 64 characters");

    let report = site_of(&component(&long), "").run(&["check"]).expect(1);
    assert_says(&report.stdout, "no function that can be a tool. The first, `long");
}

#[test]
fn tools_chooses_among_functions_and_cannot_name_a_skipped_one() {
    let chosen = site("plain", "tools = ['echo-u64', 'p_greet']");
    let server = chosen.serve();
    assert_eq!(names(&server), ["p_echo_u64", "p_greet"]);
    assert_eq!(server.post("/v1/tools/p_rest", &json!({})).status, 404);
    assert!(!server.log().contains("skipped"));

    let report = site("plain", "tools = ['peek']").run(&["check"]).expect(1).stdout;
    assert_says(&report, "`tools` lists `peek`, which is skipped because it takes or returns a resource");
}
