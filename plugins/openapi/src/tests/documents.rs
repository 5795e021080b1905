use serde_json::json;
use toolcell_sdk::testing::set_config;

use super::*;

const YAML: &str = "\
openapi: 3.0.3
info: {title: Swagger Petstore v2, version: 1.10}
servers: [{url: 'https://api.test'}]
x-shared:
  first: &first {in: query, name: overridden, required: true}
  second: &second {in: header, schema: {enum: [no, on, '1', 0x10, +.5, ~, 2020-01-01, !!str 7]}}
paths:
  /pets:
    get:
      parameters:
        - name: mode
          <<: [*first, *second]
      responses:
        200: {description: Fine}
";

fn failure(content: impl Into<Vec<u8>>) -> String {
    discover_file(content).unwrap_err().message().to_owned()
}

#[test]
fn yaml_is_read_by_the_rules_of_version_1_2_however_it_was_saved() {
    let utf16 = format!("\u{feff}{YAML}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for content in [YAML.into(), format!("\u{feff}{}", YAML.replace('\n', "\r\n")).into_bytes(), utf16] {
        let found = discover_file(content).unwrap();
        assert_eq!((&*found.name, &*found.version), ("petstore", "1.10"));
        let options = json!(["no", "on", "1", 16, 0.5, null, "2020-01-01", "7"]);
        assert_eq!(schema(&found.tools[0])["properties"]["mode"]["enum"], options);
        assert_eq!(target(&found.tools[0], json!({"mode": "no"})), "/pets?mode=no");
    }
    let json = format!("\u{feff}{}", document(json!({"/a": {"get": {}}})));
    assert_eq!(names(&discover_file(json).unwrap()), ["get_a"]);
}

#[test]
fn yaml_aliases_cannot_expand_without_bound() {
    let level = |at: usize| format!("a{}: &a{0} [{}]\n", at + 1, format!("*a{at},").repeat(10));
    let yaml = format!("a0: &a0 {}\n{}", "x".repeat(40), (0..6).map(level).collect::<String>());
    assert!(failure(yaml).contains("aliases expand"));
    assert!(failure("a: &a [*a]").contains("not valid YAML"));
}

#[test]
fn what_is_no_openapi_document_is_refused_with_what_to_do() {
    for (content, advice) in [
        (r#"{"swagger": "2.0"}"#, "swagger2openapi"),
        ("swagger: 2.0", "swagger2openapi"),
        ("<!DOCTYPE html>", "web page"),
        ("", "give an OpenAPI 3.0 or 3.1"),
        ("{\"openapi\": ", "not valid JSON"),
        ("openapi: 3.1.0", "no operation"),
        (&"[".repeat(100_000), "not valid YAML"),
        (&"{\"a\":".repeat(100_000), "not valid JSON"),
    ] {
        assert!(failure(content).contains(advice), "{content:.40}: {}", failure(content));
    }
}

#[test]
fn a_relative_server_is_resolved_against_the_setting_at_each_call() {
    let mut document = document(json!({"/a": {"get": {}}}));
    document["servers"] = json!([]);
    assert!(failure(document.to_string()).contains("set `server`"));
    set_config("document", "https://one.test/spec/openapi.json?key=hidden");
    for (servers, expected) in [(json!([]), "/a"), (json!([{"url": "v1/"}]), "/spec/v1/a")] {
        document["servers"] = servers;
        let requests = serve(vec![HttpResponse::new(200).json(&document)]);
        let found = OpenApi::discover(Request::default()).unwrap();
        assert!(requests.take()[0].header("user-agent").is_some());
        assert!(!format!("{:?}", found.tools).contains(".test") && !format!("{found:?}").contains("hidden"));
        set_config("document", "https://two.test/spec/openapi.json?key=hidden");
        assert_eq!(sent(&found.tools[0], "{}").url, format!("https://two.test{expected}"));
    }
    serve(vec![HttpResponse::new(404)]);
    assert!(OpenApi::discover(Request::default()).unwrap_err().message().contains("status 404"));
}

#[test]
fn the_nearest_server_is_used_unless_the_setting_replaces_it() {
    let variables = json!({"zone": {"default": "eu"}, "v": {"enum": [2]}});
    let found = discover(&document(json!({
        "/a": {"get": {}},
        "/b": {
            "servers": [{"url": "https://{zone}.test/v{v}", "variables": variables}],
            "get": {},
            "put": {"servers": [{"url": "http://up.test"}, {"url": "https://up.test"}]},
            "post": {"servers": [{"url": "https://{tenant}.test"}]},
        },
    })));
    let urls = || found.tools.iter().map(|tool| sent(tool, "{}").url).collect::<Vec<_>>();
    assert_eq!(urls(), ["https://api.test/a", "https://eu.test/v2/b", "https://up.test/b"]);
    assert!(found.skipped[0].1.contains("variable with no default"));
    set_config("server", "http://own.test/x/?k=1");
    assert_eq!(urls(), ["http://own.test/x/a?k=1", "http://own.test/x/b?k=1", "http://own.test/x/b?k=1"]);
}

#[test]
fn operations_get_names_descriptions_and_hints() {
    let get = json!({"summary": "Reads.", "description": "All of it.", "deprecated": true});
    let item = json!({"get": get, "post": {"operationId": "pets/add"}, "put": {}, "delete": {}, "trace": {}});
    let mut document = document(json!({"/pets/{id}": item, "x-note": {"get": {}}}));
    document["info"]["title"] = "GitHub's official OpenAPI spec".into();
    let found = discover(&document);
    assert_eq!(names(&found), ["get_pets_by_id", "pets/add", "put_pets_by_id", "delete_pets_by_id"]);
    assert_eq!(found.tools[0].description, "Deprecated. Reads.\n\nAll of it.\n\nGET /pets/{id}");
    let hints: Vec<_> = found.tools.iter().map(|it| (it.read_only, it.idempotent, it.destructive)).collect();
    assert_eq!(
        hints,
        [(true, true, false), (false, false, false), (false, true, false), (false, true, true)]
    );
    assert_eq!((&*found.name, found.skipped.len()), ("github", 1));
}

#[test]
fn operations_are_picked_by_id_by_tool_name_and_by_tag() {
    let get = |id: &str, tag: &str| json!({"get": {"operationId": id, "tags": [tag]}});
    let paths =
        json!({"/a": get("pets/list-all", "x"), "/b": get("pets/get", "y"), "/c": get("Pets_get", "Z z")});
    let document = document(paths);
    for (operations, tags, expected) in [
        ("pets/get", "", &["pets/get"][..]),
        (" pets_list-all ,", "z z", &["pets/list-all", "Pets_get"]),
        ("pets/*", "x", &["pets/list-all", "pets/get"]),
    ] {
        set_config("operations", operations);
        set_config("tags", tags);
        assert_eq!(names(&discover(&document)), expected);
    }
    set_config("operations", "pets/get,pets/list");
    let message = failure(document.to_string());
    assert!(message.contains("`pets/list`") && message.contains("choices are pets/list-all, "), "{message}");
    set_config("operations", ",");
    assert!(failure(document.to_string()).contains("names nothing"));
}

#[test]
fn too_many_operations_ask_for_a_pick() {
    let paths = (0..4001).map(|at| (format!("/{at}"), json!({"get": {}}))).collect();
    assert!(failure(document(paths).to_string()).contains("pick some"));
}

#[test]
fn a_binding_of_the_first_release_still_runs() {
    let binding = r#"{"method":"POST","server":"https://api.test","path":"/a/{id}","later":1,
        "parameters":[{"name":"id","in":"path"},{"name":"q[]","in":"query","style":"pipeDelimited","explode":false}],
        "body":{"format":"form","media_type":"application/x-www-form-urlencoded","parts":{"n":{}}},
        "reserved":[[[1,"me"]]],"renames":{"q":"q[]"}}"#;
    let tool = FoundTool { binding: binding.into(), ..FoundTool::default() };
    let request = sent(&tool, json!({"id": 1, "q": [2, 3], "n": 4}));
    assert_eq!((&*request.url, &*request.body), ("https://api.test/a/1?q%5B%5D=2%7C3", &b"n=4"[..]));
}

#[test]
fn a_relative_server_is_not_resolved_against_a_url_that_the_document_has_left() {
    let moved = |server: &str| {
        let mut document = document(json!({"/one": {"get": {}}}));
        document["servers"] = json!([{"url": server}]);
        set_config("document", "https://api.test/old.json");
        let redirect = HttpResponse::new(301).header("location", "/v2/doc/new.json");
        serve(vec![redirect, HttpResponse::new(200).json(&document)]);
        OpenApi::discover(Request::default())
    };
    assert!(moved("..").unwrap_err().message().contains("give the URL that it moved to"));
    assert_eq!(target(&moved("/v2").unwrap().tools[0], json!({})), "/v2/one");
}
