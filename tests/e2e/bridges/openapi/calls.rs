//! What FastAPI receives from a call, and what a model gets back.

use serde_json::{Value, json};

use super::{KEY, shop};
use crate::bridges::servers::{add, assert_is_not_written, table};
use crate::gateway::assert_has;
use crate::gateway::vendor::items;
use crate::harness::{Finished, Server};
use crate::operating::{approve, waiting};

#[track_caller]
fn result(server: &Server, operation: &str, input: Value) -> Value {
    server.call(&format!("shop_{operation}"), input).expect("ok").0["structured"].take()
}

#[test]
fn parameters_in_every_place_and_bodies_of_every_kind_arrive() {
    let (site, _service) = shop();
    let server = site.serve();
    let input = json!({"segment": "é 1", "text": "a+b", "number": 7, "tags": ["x", "y,z"], "x-trace": "t", "flavour": "oat"});
    let expected = json!({
        "segment": "é 1", "text": "a+b", "number": 7, "tags": ["x", "y,z"], "x_trace": "t", "flavour": "oat",
        "raw_path": "/echo/%C3%A9%201", "raw_query": "text=a%2Bb&number=7&tags=x&tags=y%2Cz",
    });
    assert_eq!(result(&server, "echo_parameters", input), expected);
    assert_eq!(result(&server, "echo_parameters", json!({"segment": "s", "text": null}))["raw_query"], "");

    let item = json!({"name": "Desk", "note": null, "size": {"width": 1.5}, "labels": ["oak"]});
    let stored = json!({"name": "Desk", "note": null, "size": {"width": 1.5, "unit": "cm"}, "labels": ["oak"], "id": 2});
    assert_eq!(result(&server, "create_item", item), stored);
    assert_eq!(result(&server, "get_item", json!({"item_id": 2})), stored);
    server.call("shop_create_item", json!({"name": null, "note": null})).expect("invalid_input");

    let tree =
        |leaf: Value| (0..4).fold(leaf, |child, n| json!({"name": n.to_string(), "children": [child]}));
    let good = tree(json!({"name": "leaf", "children": []}));
    assert_eq!(result(&server, "echo_tree", good.clone()), good);
    let refused = server.call("shop_echo_tree", tree(json!({"children": []}))).expect("invalid_input");
    assert!(!refused.text().contains("422"), "the host checks the deepest level itself: {refused:?}");

    let form = json!({"name": "a&count=9 é", "tags": ["x", "y"]});
    let expected = json!({
        "name": "a&count=9 é", "count": 1, "tags": ["x", "y"], "content_type": "application/x-www-form-urlencoded",
    });
    assert_eq!(result(&server, "echo_form", form), expected);

    let caption = "a\r\n--boundary\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\nb";
    let file = json!({"text": "line\r\n", "filename": "é.txt", "media_type": "text/csv"});
    let echoed = result(&server, "echo_upload", json!({"file": file, "caption": caption}));
    let parts = ["caption", "text", "filename", "content_type"].map(|name| &echoed[name]);
    assert_eq!(parts, [caption, "line\r\n", "é.txt", "text/csv"]);
    let echoed = result(&server, "echo_upload", json!({"file": {"base64": "AP8="}, "caption": "c"}));
    assert_eq!(echoed["sha256"], toolcell_policy::Digest::of(&[0, 255]).hex().to_string());

    let picture = server.call("shop_get_picture", json!({"item_id": 1})).expect("ok");
    assert!(items(&picture.0["content"]).iter().any(|part| part["source"]["media_type"] == "image/png"));
}

#[test]
fn a_value_never_leaves_its_place() {
    let (site, _service) = shop();
    let server = site.serve();
    for value in ["a?text=b", "a#b", "a&number=1", "a;b=c", "a..b", "%41", "{text}"] {
        let echoed = result(&server, "echo_parameters", json!({"segment": value}));
        assert_eq!([&echoed["segment"], &echoed["raw_query"]], [value, ""]);
        assert!(echoed["x_trace"].is_null());
    }
    for value in ["../account", "a?b#c", "a&number=1", "a\r\nx-trace: b", "a; flavour=b"] {
        let echoed =
            result(&server, "echo_parameters", json!({"segment": "s", "text": value, "tags": [value]}));
        assert_eq!([&echoed["raw_path"], &echoed["text"], &echoed["tags"][0]], ["/echo/s", value, value]);
        assert!(["number", "x_trace", "flavour"].iter().all(|name| echoed[name].is_null()), "{echoed}");
    }
    let echoed =
        result(&server, "echo_parameters", json!({"segment": "s", "flavour": "a; flavour=b\r\nx-trace: c"}));
    assert_eq!(echoed["flavour"], "a%3B%20flavour=b%0D%0Ax-trace:%20c");
    let echoed = result(&server, "echo_parameters", json!({"segment": "s", "x-trace": "../a?b#c&d"}));
    assert_eq!(echoed["x_trace"], "../a?b#c&d");

    for (input, code, words) in [
        (json!({"segment": ".."}), "invalid_input", "cannot be `.` or `..`"),
        (json!({"segment": "../account"}), "invalid_input", "cannot be `.` or `..`"),
        (json!({"segment": ""}), "invalid_input", "cannot be empty"),
        (json!({"segment": "a/b"}), "denied", "cause is a value in the path"),
        (json!({"segment": "a\r\nx-trace: b"}), "denied", "cause is a value in the path"),
        (json!({"segment": "a%2Fb"}), "denied", "cause is a value in the path"),
        (json!({"segment": "..."}), "denied", "cause is a value in the path"),
        (json!({"segment": "a\\b"}), "denied", "cause is a value in the path"),
        (json!({"segment": "s", "x-trace": "a\r\ncookie: flavour=b"}), "invalid_input", "x-trace"),
    ] {
        let outcome = server.call("shop_echo_parameters", input).expect(code);
        assert_has(&outcome.text(), &[words]);
        assert!(items(&outcome.receipt()["requests"]).iter().all(|it| it["status"].is_null()), "{outcome:?}");
    }
}

#[test]
fn a_delete_waits_for_a_person() {
    let (site, service) = shop();
    let server = site.serve();
    std::thread::scope(|threads| {
        let call = threads.spawn(|| server.call("shop_delete_item", json!({"item_id": 1})));
        let approval = waiting(&site, 1).remove(0);
        assert_eq!([&approval["tool"], &service.get("/items/1")["name"]], ["shop_delete_item", "Lamp"]);
        approve(&site, &approval);
        assert_has(&call.join().unwrap().expect("ok").text(), &["succeeded with status 204"]);
    });
    server.call("shop_get_item", json!({"item_id": 1})).expect("tool_error");
}

#[test]
fn the_api_key_is_proposed_as_a_secret_and_masked() {
    let (site, service) = shop();
    let secret = json!({"origin": service.origin, "header": "x-api-key", "value": "${SHOP_KEY}"});
    assert_eq!(table(&site, "shop")["secrets"], json!([secret]));
    let server = site.serve();
    assert_eq!(
        result(&server, "get_account", json!({})),
        json!({"account": "tester", "key": "*".repeat(KEY.len())})
    );
    assert_is_not_written(&site, &server, KEY);

    let keyless = add(&site, &service.source, "other", &[]).expect(2);
    assert_has(&keyless.stdout, &["An API key, for the security scheme `APIKeyHeader`"]);
    assert_has(&keyless.stderr, &["needs --secret"]);
    let refused =
        Finished::of(site.command().env("SHOP_KEY", "another-key").args(["call", "shop_get_account"]))
            .expect(1);
    assert_has(&(refused.stdout + &refused.stderr), &["status 401", "the operator's to set"]);
}
