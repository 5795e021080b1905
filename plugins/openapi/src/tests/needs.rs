use serde_json::json;
use toolcell_sdk::Need;
use toolcell_sdk::testing::set_config;

use super::*;

/// A need has no other way to be compared.
fn assert_needs(found: &Found, expected: &[Need]) {
    assert_eq!(format!("{:#?}", found.needs), format!("{expected:#?}"));
}

fn http(method: &str, paths: &[&str]) -> Need {
    Need::http(SERVER, format!("The {method} operations")).methods([method]).paths(paths.iter().copied())
}

#[test]
fn the_needs_are_the_picked_operations_and_the_document() {
    let marked = json!({"tags": ["t"], "parameters": [{"name": "p", "in": "path", "x-multi-segment": true}]});
    let picked = json!({"tags": ["t"]});
    let mut document = document(json!({
        "/pets/{pet-id}.json": {"get": picked, "delete": picked, "put": {}},
        "/files/{p}": {"get": marked},
        "/broken": {"post": {"tags": ["t"], "requestBody": {"$ref": "other.json"}}},
    }));
    document["servers"] = json!([{"url": "https://api.test/v1/"}]);
    set_config("document", "https://docs.test/latest?key=hidden");
    set_config("tags", "t");
    serve(vec![HttpResponse::new(302).header("location", "/2.json"), HttpResponse::new(200).json(&document)]);
    let own = Need::http("https://docs.test", "The OpenAPI document")
        .methods(["GET"])
        .paths(["/2.json", "/latest"]);
    let pet = "/v1/pets/{pet_id}.json";
    let expected = [own, http("DELETE", &[pet]), http("GET", &["/v1/files/*", pet])];
    assert_needs(&OpenApi::discover(Request::default()).unwrap(), &expected);
}

#[test]
fn a_path_key_cannot_widen_the_grant_or_read_the_environment() {
    let get = json!({"get": {}});
    let long = format!("/{}", "x".repeat(300));
    let paths = json!({"/a/*": get, "/b?c=*": get, "/d#/*": get, "/e/{*}": get, "/${HOME}": get, long: get});
    let found = discover(&document(paths));
    assert_needs(&found, &[http("GET", &["/%24{HOME}", "/a/%2A", "/b", "/d", "/e/{_}"])]);
    assert!(found.skipped[0].1.contains("256 bytes"));
}

#[test]
fn each_scheme_proposes_its_secret_and_hides_its_parameter() {
    let key = |location: &str| json!({"type": "apiKey", "in": location, "name": "Key"});
    let secret = |what: &str| Need::secret(SERVER, format!("{what}, for the security scheme `s`"));
    let bearer = |what: &str| secret(what).in_header("authorization", "Bearer ");
    let basic = secret("USER:PASSWORD in base64").in_header("authorization", "Basic ");
    for (scheme, need, offered) in [
        (key("header"), secret("An API key").in_header("key", ""), &["query", "cookie"][..]),
        (key("query"), secret("An API key").in_query("Key"), &["header", "cookie"]),
        (key("cookie"), secret("A cookie's value").in_header("cookie", "Key="), &["header", "query"]),
        (
            json!({"type": "http", "scheme": "Bearer"}),
            bearer("A bearer token"),
            &["header", "query", "cookie"],
        ),
        (json!({"type": "http", "scheme": "basic"}), basic, &["header", "query", "cookie"]),
        (json!({"type": "oauth2"}), bearer("An OAuth access token"), &["header", "query", "cookie"]),
    ] {
        let parameters =
            ["header", "query", "cookie"].map(|it| json!({"name": "Key", "in": it, "description": it}));
        let mut document = document(json!({"/": {"get": {"parameters": parameters}}}));
        document["security"] = json!([{"s": []}]);
        document["components"] = json!({"securitySchemes": {"s": scheme}});
        let found = discover(&document);
        assert_needs(&found, &[http("GET", &["/"]), need]);
        let properties = schema(&found.tools[0])["properties"].take();
        let places: Vec<_> = properties.as_object().unwrap().values().map(|it| &it["description"]).collect();
        assert_eq!(json!(places), json!(offered));
    }
}

#[test]
fn a_secret_is_optional_only_if_every_operation_that_takes_it_works_without() {
    let key = Need::secret(SERVER, "An API key, for the security scheme `key`").in_query("k");
    let schemes = json!({
        "basic": {"type": "http", "scheme": "basic"},
        "key": {"type": "apiKey", "in": "query", "name": "k"},
        "tls": {"type": "mutualTLS"},
    });
    for (second, expected) in [(json!([]), key.clone().optional()), (json!([{"tls": []}, {"key": []}]), key)]
    {
        let first = json!([{"basic": []}, {"key": []}, {}]);
        let mut document = document(json!({"/a": {"get": {}}, "/b": {"get": {"security": second}}}));
        (document["security"], document["components"]) = (first, json!({"securitySchemes": schemes}));
        assert_needs(&discover(&document), &[http("GET", &["/a", "/b"]), expected]);
    }
}
