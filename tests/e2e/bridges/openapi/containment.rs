//! A service that stalls, floods or redirects costs one call or one command, and nothing more.

use serde_json::json;

use crate::bridges::servers::{add, site};
use crate::bridges::unreliable::{EVENTS, Fault, JSON, Unreliable};
use crate::gateway::assert_has;
use crate::harness::{Finished, Site};
use crate::network::origin::Origin;

const TOKEN: &str = "the-token-of-the-shop-service";

fn start() -> Unreliable {
    Unreliable::start(|path, _| {
        let paths = json!({"/item": {"get": {"operationId": "read"}, "post": {"operationId": "write"}}});
        let document = json!({"openapi": "3.1.0", "info": {"title": "Shop"}, "paths": paths});
        (if path == "/openapi.json" { document } else { json!({"id": 1}) }, true)
    })
}

/// The secret names its origin, so that the request for the document has it too.
fn add_as(site: &Site, service: &Unreliable, name: &str) -> Finished {
    let (source, origin) = (format!("openapi:{}", service.origin.at("/openapi.json")), &service.origin.url);
    add(site, &source, name, &["--secret", &format!("{origin}=TOKEN"), "--safe-to-send", origin])
}

fn added(service: &Unreliable) -> Site {
    let site = site("").env("TOKEN", TOKEN);
    add_as(&site, service, "shop").expect(0);
    site
}

#[test]
fn a_service_that_stalls_is_cut_off_at_the_timeout() {
    let service = start();
    let site = added(&service);
    site.paste("limits = { timeout = '1s' }");
    let (server, lock) = (site.serve(), site.read("toolcell.lock"));
    for fault in [Fault::NoHeaders, Fault::NoBody(EVENTS)] {
        service.during(fault.clone(), || server.call("shop_read", json!({})).expect("timeout"));
        let update = service.during(fault, || site.run(&["update", "shop", "--yes"]).expect(1));
        assert_has(&update.stderr, &["ran out of time"]);
    }
    assert_eq!(site.read("toolcell.lock"), lock);
}

#[test]
fn a_service_that_floods_is_cut_off_under_the_default_limits() {
    let service = start();
    let site = added(&service);
    let (server, config) = (site.serve(), site.read("toolcell.toml"));
    for fault in [Fault::Endless(JSON, "[".to_owned()), Fault::Endless(EVENTS, "data: {}\n\n".to_owned())] {
        let outcome = service.during(fault.clone(), || server.call("shop_write", json!({})));
        assert_has(&outcome.expect("tool_error").text(), &["over 16 MiB", "do not repeat it"]);
        let adding = service.during(fault, || add_as(&site, &service, "other"));
        assert_has(&adding.expect(1).stderr, &["http_bytes"]);
    }
    assert_eq!(site.read("toolcell.toml"), config);
    server.call("shop_read", json!({})).expect("ok");
}

#[test]
fn a_redirect_out_of_the_grant_takes_no_request_and_no_secret_there() {
    let (service, other) = (start(), Origin::plain(|_, peer| peer.reply(200, "", "")));
    let site = added(&service);
    let server = site.serve();
    let call = |tool: &str, fault: &Fault| service.during(fault.clone(), || server.call(tool, json!({})));
    for status in [302, 307] {
        let fault = Fault::Redirect(status, other.at("/item"));
        call("shop_read", &fault).expect("denied");
        assert_has(&call("shop_write", &fault).expect("tool_error").text(), &["was not followed"]);
        let adding = service.during(fault, || add_as(&site, &service, "other"));
        assert_has(&adding.expect(1).stderr, &[&other.url, "the origin is not granted"]);
    }
    assert_eq!(service.origin.last().header("authorization"), [format!("Bearer {TOKEN}")]);
    assert_eq!(other.connections(), 0);

    for tool in ["shop_read", "shop_write"] {
        call(tool, &Fault::Redirect(307, "/admin".to_owned())).expect("denied");
        let circling = call(tool, &Fault::Redirect(307, "/item".to_owned()));
        assert_has(&circling.expect("tool_error").text(), &["too many times"]);
    }
    assert!(service.origin.requests().iter().all(|request| request.path() != "/admin"));
}
