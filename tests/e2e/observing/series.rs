//! Neither clients nor reloads can make series without end.

use serde_json::json;

use super::TOOLS;
use super::scrape::{assert_samples, fetch, scrape, scrape_at};
use crate::harness::{Server, Site, wait_until};

#[test]
fn no_label_holds_a_clients_or_a_guests_text() {
    let site = Site::new(&format!("{TOOLS}dirs = [{{ host = 'data', guest = '/data', access = 'read' }}]\n"));
    let server = site.serve();
    for n in 0..3 {
        for path in ["/marker", "/v1/tools/marker", "/v1/tools/echo/marker", "/v1/execute?marker="] {
            assert_ne!(server.post(&format!("{path}{n}"), &json!({})).status, 200);
        }
        assert_eq!(server.request("GET", &format!("/v1/models/a/marker{n}"), &[], b"").status, 404);
        for path in ["/admin/marker", "/ui/marker"] {
            assert_eq!(server.request("GET", &format!("{path}{n}"), &[], b"").status, 404);
        }
        assert_eq!(server.request("GET", &format!("/admin/calls/{n}"), &[], b"").status, 401);
        assert_eq!(server.request("PUT", "/v1/execute", &[("idempotency-key", "")], b"").status, 405);
        server.call("probe_file", json!({"op": "create", "path": format!("marker{n}")})).expect("denied");
    }
    let samples = scrape_at(&server, "refusals_total{plugin=probe,tool=probe_file,kind=dirs}", 3.0);
    let expected = [
        ("http_requests_total{route=(other),status=404}", 6),
        ("http_requests_total{route=/v1/tools/{name},status=404}", 3),
        ("http_requests_total{route=/v1/models/{*model},status=404}", 3),
        ("http_requests_total{route=/v1/execute,status=400}", 3),
        ("http_requests_total{route=/v1/execute,status=405}", 3),
        ("http_requests_total{route=/admin/{*route},status=401}", 3),
        ("http_requests_total{route=/admin/{*route},status=404}", 3),
        ("http_requests_total{route=/ui/{*file},status=404}", 3),
    ];
    assert_samples(&samples, &expected);
    assert!(!fetch(&server, &[]).2.contains("marker"));
}

/// Serves 180 tools under new names, and calls each.
fn rename_and_call(site: &Site, server: &Server, generation: &str) {
    let table = |n| {
        format!(
            "[plugins.{generation}{n}]\nsource = '${{GUESTS}}/probe.wasm'\ntools = ['demand', 'file', 'sleep']\n"
        )
    };
    site.write("toolcell.toml", (0..60).map(table).collect::<String>());
    let mut names = Vec::new();
    wait_until("the new names are served", || {
        let tools = server.get("/v1/tools");
        names =
            tools.as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap().to_owned()).collect();
        names.iter().filter(|name| name.starts_with(generation)).count() == 180
    });
    for name in names {
        server.call(&name, json!({})).expect("invalid_input");
    }
}

#[test]
fn series_are_capped_across_reloads_that_rename_tools() {
    let site = Site::new(TOOLS);
    let server = site.serve();
    let tools = || scrape(&server).into_keys().filter(|it| it.starts_with("fuel_total")).collect::<Vec<_>>();
    rename_and_call(&site, &server, "a");
    rename_and_call(&site, &server, "b");
    rename_and_call(&site, &server, "c");
    // A scrape makes room, so wait for the counts without one. Observers see a batch before the store does.
    wait_until("all are recorded", || {
        site.run(&["audit", "--json", "--limit", "1000"]).stdout.lines().count() == 540
    });
    let samples = scrape(&server);
    assert_samples(&samples, &[("calls_total{plugin=(other),tool=(other),outcome=invalid_input}", 40)]);
    assert_eq!(samples.keys().filter(|it| it.starts_with("fuel_total")).count(), 501);

    assert_eq!(tools().len(), 141);
    assert!(!scrape(&server).keys().any(|it| it.contains("plugin=a") || it.contains("plugin=b")));
    server.call("c9_sleep", json!({})).expect("invalid_input");
    scrape_at(&server, "calls_total{plugin=c9,tool=c9_sleep,outcome=invalid_input}", 1.0);
}
