//! Descriptions come from the operator, or else from WIT docs, or else from the name.

use serde_json::{Value, json};
use wit_parser::{PackageMetadata, Resolve};

use super::support::{assert_says, component, definition, function, interface, site, site_of, with_docs};
use crate::harness::guest;

fn docs_of(wit: &str) -> Vec<u8> {
    let mut resolve = Resolve::new();
    let package = resolve.push_str("test.wit", wit).unwrap();
    PackageMetadata::extract(&resolve, package).encode().unwrap()
}

fn descriptions(wasm: &[u8]) -> Value {
    let tools = site_of(wasm, "").serve().get("/v1/tools");
    tools.as_array().unwrap().iter().map(|tool| tool["description"].clone()).collect()
}

#[test]
fn wit_docs_describe_functions_types_fields_and_cases() {
    let wasm = with_docs(guest("plain"), &docs_of(include_str!("../../guests/plain/wit/world.wit")));
    let site = site_of(&wasm, "descriptions = { show = 'Prints it.' }");
    let server = site.serve();
    for (tool, pointer, text) in [
        ("p_greet", "/description", "Greets someone by name."),
        ("p_nudge", "/description", "Moves a point to the right."),
        ("p_show", "/description", "Prints it."),
        ("p_nudge", "/start_point/description", "A place on the page."),
        ("p_nudge", "/start_point/properties/from_left/description", "From the left edge."),
        ("p_echo", "/value/properties/colour/description", "`light_blue`: Like the sky."),
        ("p_echo_rights", "/value/items/description", "`read_only`: May look."),
        ("p_echo_figure", "/value/anyOf/1/description", "By its radius."),
    ] {
        let tool = definition(&server, tool);
        assert_eq!(
            tool.pointer(pointer).or(tool["input_schema"]["properties"].pointer(pointer)),
            Some(&json!(text))
        );
    }
    let undocumented = definition(&server, "p_echo_f32");
    assert_says(undocumented["description"].as_str().unwrap(), "Gives back what it is given.");
}

#[test]
fn without_docs_a_tool_is_described_by_its_name() {
    let wasm = component(&(function("a-b", 1) + &interface("acme:shop/cart", &[("total", 2)])));
    assert_eq!(
        descriptions(&wasm),
        json!(["Calls the function `a_b`.", "Calls the function `total` of the interface `acme:shop/cart`."])
    );
}

#[test]
fn docs_are_taken_from_the_right_world_and_never_from_a_namesake() {
    let wit = "package acme:shop;
        interface cart { /** Of the shop. */ total: func() -> u32; }
        world large { /** Wrong. */ export a: func() -> u32; /** More. */ export z: func(); }
        world ours {
            /** An import. */ import a: func();
            /** Right. */ export a: func() -> u32;
            export inline: interface { /** In place. */ b: func() -> u32; }
        }
        world other { /** Wrong. */ export a: func() -> u32; }";
    let exports = [
        function("a", 1),
        interface("inline", &[("b", 2)]),
        interface("acme:shop/cart", &[("count", 3)]),
        interface("other:mall/cart", &[("total", 4)]),
    ];
    let found = descriptions(&with_docs(component(&exports.concat()), &docs_of(wit)));
    assert_eq!((&found[0], &found[1]), (&json!("Right."), &json!("In place.")));
    assert_says(found[3].as_str().unwrap(), "Calls the function `total`");
}

#[test]
fn docs_are_untrusted_text_of_any_version_and_size() {
    let described = |version: u8, docs: Value| {
        let json = json!({"worlds": {"w": {"funcs": {"a": docs}}}}).to_string();
        let wasm = with_docs(component(&function("a", 1)), &[&[version], json.as_bytes()].concat());
        descriptions(&wasm)[0].as_str().unwrap().to_owned()
    };
    assert_eq!(described(0, json!("Old\u{202E}")), "Old\\u{202E}");
    assert_eq!(described(1, json!({"docs": "é".repeat(50_000), "stability": "unknown"})).len(), 8 << 10);
    assert_eq!(described(1, json!({"docs": " "})), "Calls the function `a`.");
}

#[test]
fn docs_that_cannot_be_read_cost_only_the_descriptions() {
    let nested = format!("\x01{{\"worlds\":{}", "{\"w\":{\"interfaces\":".repeat(10_000));
    let huge = format!("\x01{}", json!({"worlds": {"w": {"funcs": {"a": "x".repeat(1 << 20)}}}}));
    for (docs, words) in [
        ("", "unknown version"),
        ("\x01{\"worlds\":7}", "damaged"),
        (&nested, "damaged"),
        (&huge, "over 1 MiB"),
    ] {
        let site = site_of(&with_docs(component(&function("a", 1)), docs.as_bytes()), "");
        let server = site.serve();
        assert_eq!(definition(&server, "p_a")["description"], "Calls the function `a`.");
        assert_says(&server.log(), words);
    }
}

#[test]
fn the_operator_describes_plain_and_native_tools_by_either_name() {
    for (guest, key, tool) in
        [("plain", "echo-u64", "p_echo_u64"), ("plain", "p_rest", "p_rest"), ("echo", "echo", "p_echo")]
    {
        let site = site(guest, &format!("descriptions = {{ {key} = 'In my words.' }}"));
        assert_eq!(definition(&site.serve(), tool)["description"], "In my words.");
    }
}

#[test]
fn a_description_that_would_have_no_effect_is_an_error() {
    for (entries, code, words) in [
        ("gret = 'Hi.'", 1, "`descriptions` has `gret`, which it does not have (did you mean `greet`?)"),
        ("peek = 'Hi.'", 1, "`peek`, which is skipped because"),
        ("greet = 'Hi.', p_greet = 'Ho.'", 1, "under two names"),
        ("greet = ' '", 2, "a description says what the tool does"),
    ] {
        let finished = site("plain", &format!("descriptions = {{ {entries} }}")).run(&["check"]).expect(code);
        let said = finished.stdout + &finished.stderr;
        assert_says(&said, words);
        assert_says(&said, "toolcell.toml:3");
    }
}
