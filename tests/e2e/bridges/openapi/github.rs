//! GitHub's description of its REST API: 13 MB, with over a thousand operations.

use std::fs;

use serde_json::{Value, json};

use crate::bridges::servers::{add, site};
use crate::gateway::vendor::items;
use crate::harness::{Server, Site, interpreter};
use crate::network::origin::Origin;

const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];
const PATH: &str = "/repos/{owner}/{repo}";

fn added(document: &[u8], api: &Origin) -> Site {
    let site = site("");
    site.write("github.json", document);
    add(&site, "openapi:github.json", "github", &["--setting", &format!("server={}", api.url)]).expect(0);
    site
}

/// The least of some calls. Each has its own hash seeds, which move its fuel by up to about 200.
fn fuel_of_a_call(server: &Server) -> u64 {
    let fuel = |_| {
        let outcome = server.call("github_repos_get", json!({"owner": "octo", "repo": "hello"})).expect("ok");
        assert_eq!(outcome.0["structured"], json!({"id": 1}));
        outcome.receipt()["fuel_used"].as_u64().unwrap()
    };
    (0..20).map(fuel).min().unwrap()
}

#[test]
fn it_loads_under_the_default_limits_and_a_call_costs_no_more_than_with_one_operation() {
    let packages = interpreter("typescript").get_current_dir().unwrap().join("node_modules");
    let text = fs::read(packages.join("@octokit/openapi/generated/api.github.com.json")).unwrap();
    let mut document: Value = serde_json::from_slice(&text).unwrap();
    let paths = document["paths"].as_object().unwrap().values();
    let operations = paths.flat_map(|path| METHODS.iter().filter_map(|method| path.get(method))).count();
    assert!(operations > 1000);

    let api = Origin::plain(|_, peer| peer.reply(200, "content-type: application/json\r\n", r#"{"id": 1}"#));
    let whole = added(&text, &api);
    // A host that starts later has only the pinned definitions to go by.
    whole.write("github.json", "");
    let server = whole.serve();
    let tools = items(&server.get("/v1/tools")).len();
    assert!(tools * 100 >= operations * 98 && tools <= operations, "{tools} of {operations}");
    let fuel = fuel_of_a_call(&server);
    assert_eq!(api.lines()[0], "GET /repos/octo/hello");

    document["paths"] = json!({PATH: {"get": document["paths"][PATH]["get"]}});
    let document = ["openapi", "info", "servers", "paths"]
        .map(|key| (key, document[key].clone()))
        .into_iter()
        .chain([("components", json!({"parameters": document["components"]["parameters"]}))])
        .collect::<Value>();
    let fuel_alone = fuel_of_a_call(&added(document.to_string().as_bytes(), &api).serve());
    println!("{tools} of {operations} operations; a call takes {fuel} fuel, and {fuel_alone} alone");
    // A cost that grew with the document would be at least one instruction for each operation.
    assert!(fuel < fuel_alone + tools as u64, "{fuel} against {fuel_alone}");
}
