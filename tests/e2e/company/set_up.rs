//! The config of `docs/company.md`, with loopback servers in place of its examples.

use serde_json::json;

use super::provider::{CLIENT_SECRET, Provider};
use super::proxy::Proxy;
use super::support::*;
use crate::gateway::vendor::KEY;
use crate::gateway::{self, Client, Stage, assert_has};
use crate::harness::{Site, wait_until};

const PAGE: &str = include_str!("../../../docs/company.md");

#[test]
fn the_page_leads_to_a_host_that_the_official_mcp_client_signs_in_to() {
    let (provider, proxy, api, mut stage) =
        (Provider::start(), Proxy::start(), Api::echoing(), Stage::bare(""));
    let config: String =
        PAGE.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let config = config
        .replace("https://login.example.com", &provider.issuer)
        .replace("https://api.anthropic.com", &stage.vendor.origin.url)
        .replace("https://tickets.example.com", &api.origin.url)
        .replace("https://wiki.example.com", &api.origin.url)
        .replace("client_id = \"toolcell\"", "client_id = \"service\"")
        .replace("public_url = \"https://tools.example.com\"", "ca_file = \"ca.pem\"")
        .replace("database = ", "# database = ");
    stage.site = Site::new(&config).with_bridges();
    let site = &stage.site;
    let document = |operation: &str| {
        let paths = json!({"/items": {"get": {"operationId": operation, "responses": {"200": {"description": "Items"}}}}});
        json!({"openapi": "3.1.0", "info": {"title": "a", "version": "1"}, "servers": [{"url": api.origin.url}], "paths": paths})
    };
    site.write("tickets.json", document("list").to_string());
    site.write("wiki.json", document("search").to_string());
    site.write("ca.pem", &api.ca);
    for (name, secret) in [
        ("anthropic", KEY),
        ("proxy", &proxy.url),
        ("token-key", &"k".repeat(64)),
        ("operator", &"o".repeat(64)),
        ("portal", &"p".repeat(64)),
        ("wiki", CLIENT_SECRET),
    ] {
        site.write(&format!("secrets/{name}"), format!("{secret}\n"));
    }
    let _cluster = crate::replicas::share(site);
    site.run(&["check"]).expect(0);
    let server = site.serve();
    edit(site, "https://tools.example.com/mcp", &format!("http://{}/mcp", server.address));
    server.wait_for_log("reloaded");

    assert_has(
        &provider.official_client_calls(&server, "wiki_search", json!({})),
        &["\"isError\":false", "/items"],
    );
    assert_eq!(provider.seen("grants"), ["authorization_code", "client_credentials"]);
    let portal = Client::new(&server, gateway::Api::Anthropic, false).with("model", "claude-sonnet".into());
    let portal = portal.with_header("x-api-key", &"p".repeat(64)).with_header("toolcell-user", "user-2");
    let plan = json!([{"calls": [["tickets_list", {}]]}, {"recite": true}]);
    assert_has(&portal.with_header("toolcell-secret-tickets", "the-users-own").say(plan).text(), &["/items"]);
    assert_eq!(api.tokens(), [provider.seen("issued").pop().unwrap(), "the-users-own".to_owned()]);
    assert_eq!(proxy.tunnels(), [api.origin.authority(); 2]);
    wait_until("the user's call is recorded", || {
        site.run(&["audit", "--caller", "staff"]).stdout.contains("user=user-1")
    });
    assert_has(&site.run(&["audit", "--spending", "--caller", "portal"]).expect(0).stdout, &["user=user-2"]);
}
