//! A server that stalls, floods or redirects costs one call or one command, and nothing more.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::{Value, json};

use crate::bridges::servers::{add, site};
use crate::bridges::unreliable::{EVENTS, Fault, JSON, Unreliable};
use crate::gateway::assert_has;
use crate::harness::{Site, wait_until};
use crate::network::origin::Origin;

const TOKEN: &str = "the-token-of-the-notes-server";

/// A stateless server with one tool. At `/pages`, its list has no end.
fn start() -> Unreliable {
    let pages = AtomicUsize::new(0);
    Unreliable::start(move |path, request| {
        let tool =
            |name: String| json!({"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": true}});
        let result = match request["method"].as_str().unwrap_or_default() {
            "server/discover" => json!({"supportedVersions": ["2026-07-28"]}),
            "tools/list" if path == "/pages" => {
                let page = pages.fetch_add(1, SeqCst);
                json!({"tools": [tool(format!("tool_{page}"))], "nextCursor": page.to_string()})
            }
            "tools/list" => json!({"tools": [tool("read".to_owned())]}),
            _ => json!({"content": [{"type": "text", "text": "Read."}]}),
        };
        (
            json!({"jsonrpc": "2.0", "id": request["id"], "result": result}),
            request["method"] != "server/discover",
        )
    })
}

fn source(service: &Unreliable, path: &str) -> String {
    format!("mcp:{}", service.origin.at(path))
}

fn added(service: &Unreliable) -> Site {
    let site = site("").env("TOKEN", TOKEN);
    let flags = ["--secret", "TOKEN", "--safe-to-send", &service.origin.url];
    add(&site, &source(service, "/mcp"), "notes", &flags).expect(0);
    site
}

fn event(message: Value) -> Fault {
    Fault::Endless(EVENTS, format!("data: {message}\n\n"))
}

#[test]
fn a_server_that_has_no_tools_yet_is_asked_again() {
    let lists = AtomicUsize::new(0);
    let service = Unreliable::start(move |_, request| {
        let is_ready = request["method"] == "tools/list" && lists.fetch_add(1, SeqCst) > 0;
        let tools = if is_ready { json!([{"name": "read"}]) } else { json!([]) };
        let result = json!({"supportedVersions": ["2026-07-28"], "tools": tools});
        (json!({"jsonrpc": "2.0", "id": request["id"], "result": result}), false)
    });
    let url = &service.origin.url;
    let site =
        site(&format!("[plugins.notes]\nsource = 'builtin:mcp'\nconfig.url = '{url}'\nhttp = ['{url}']"));
    let server = site.serve();
    wait_until("the tool is served", || server.get("/v1/tools")[0]["name"] == "notes_read");
}

#[test]
fn a_server_that_stalls_is_cut_off_at_the_timeout() {
    let service = start();
    let site = added(&service);
    site.paste("limits = { timeout = '1s' }");
    let (server, lock) = (site.serve(), site.read("toolcell.lock"));
    for fault in [Fault::NoHeaders, Fault::NoBody(JSON), Fault::NoBody(EVENTS)] {
        service.during(fault.clone(), || server.call("notes_read", json!({})).expect("timeout"));
        let update = service.during(fault, || site.run(&["update", "notes", "--yes"]).expect(1));
        assert_has(&update.stderr, &["ran out of time"]);
    }
    assert_eq!(site.read("toolcell.lock"), lock);
}

#[test]
fn a_server_that_floods_is_cut_off_under_the_default_limits() {
    let service = start();
    let site = added(&service);
    let (server, config) = (site.serve(), site.read("toolcell.toml"));
    let progress = json!({"progressToken": 1, "progress": 1});
    for (fault, words) in [
        (Fault::Endless(JSON, "[".to_owned()), "more than 16 MiB"),
        (Fault::Endless(EVENTS, "data: a".to_owned()), "more than 16 MiB"),
        (
            event(json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": progress})),
            "more than 16 MiB",
        ),
    ] {
        let outcome = service.during(fault.clone(), || server.call("notes_read", json!({})));
        assert_has(&outcome.expect("tool_error").text(), &[words]);
        let adding = service.during(fault, || add(&site, &source(&service, "/mcp"), "other", &[]));
        assert_has(&adding.expect(1).stderr, &[words]);
    }
    assert_has(
        &add(&site, &source(&service, "/pages"), "other", &[]).expect(1).stderr,
        &["more than 90 pages"],
    );
    assert_eq!(site.read("toolcell.toml"), config);
    assert_has(&server.call("notes_read", json!({})).expect("ok").text(), &["Read."]);
}

#[test]
fn a_redirect_to_another_origin_takes_no_request_and_no_secret_there() {
    let (service, other) = (start(), Origin::plain(|_, peer| peer.reply(200, "", "")));
    let site = added(&service);
    let server = site.serve();
    for status in [302, 307] {
        let fault = Fault::Redirect(status, other.at("/mcp"));
        let outcome = service.during(fault.clone(), || server.call("notes_read", json!({})));
        assert_has(&outcome.expect("tool_error").text(), &["was not followed", &other.url]);
        let adding =
            service.during(fault, || add(&site, &source(&service, "/mcp"), "other", &["--secret", "TOKEN"]));
        assert_has(&adding.expect(1).stderr, &["was not followed", &other.at("/mcp")]);
    }
    assert_eq!(service.origin.last().header("authorization"), [format!("Bearer {TOKEN}")]);
    assert_eq!(other.connections(), 0);

    let fault = Fault::Redirect(307, "/admin".to_owned());
    let outcome = service.during(fault, || server.call("notes_read", json!({})));
    assert_has(&outcome.text(), &["was not followed"]);
    assert!(service.origin.requests().iter().all(|request| request.path() == "/mcp"));
}
