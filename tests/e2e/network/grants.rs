//! Which requests leave the host.

use serde_json::json;

use super::origin::Origin;
use super::support::*;

#[test]
fn without_a_grant_no_connection_is_made() {
    let origin = Origin::plain(hello);
    let site = site("");
    let outcome = site.serve().call("net_raw", raw(&origin, json!({}))).fails("denied", "HttpRequestDenied");
    assert_eq!(outcome.refusal()["target"], format!("GET {}/", origin.url));
    assert_eq!((origin.connections(), &outcome.receipt()["requests"]), (0, &json!([])));
}

#[test]
fn a_grant_opens_one_scheme_host_and_port_of_one_plugin() {
    let (granted, other) = (Origin::plain(hello), Origin::plain(hello));
    let site = site_of(&(plugin("net", &granting(&[&granted])) + &plugin("twin", "")));
    let server = site.serve();

    fetch(&server, other.at("/")).fails("denied", "the origin is not granted");
    fetch(&server, granted.at("/").replace("http:", "https:")).fails("denied", "the origin is not granted");
    server.call("twin_fetch", json!({"url": granted.url})).fails("denied", "the origin is not granted");
    assert_eq!((granted.connections(), other.connections()), (0, 0));

    let outcome = fetch(&server, granted.at("/a?b=c"));
    let made = json!([{"method": "GET", "url": granted.at("/a"), "status": 200}]);
    assert_eq!(outcome.receipt()["requests"], made);
    assert_eq!(outcome.seen().body, "hello");
    assert_eq!(granted.last().head, format!("GET /a?b=c HTTP/1.1\r\nhost: {}\r\n\r\n", granted.authority()));
}

#[test]
fn methods_and_paths_are_matched_in_the_form_that_is_sent() {
    let origin = Origin::plain(hello);
    let site =
        site(&format!("http = [{{ origin = '{}', methods = ['GET'], paths = ['/v1/*'] }}]", origin.url));
    let server = site.serve();
    let send = |method, path| server.call("net_raw", raw(&origin, json!({"method": method, "path": path})));

    send("DELETE", "/v1/a").fails("denied", "the method or path is not granted");
    for path in ["/admin", "/v1", "/V1/a", "/v1/../admin", "/v1/%2e%2E/admin", "/v1/..\\admin", "/?/v1/a"] {
        send("GET", path).fails("denied", "the method or path is not granted");
    }
    for path in ["/v1/..%2Fadmin", "/v1/%252e%252e/admin", "/v1/..;/admin"] {
        send("GET", path).fails("denied", "could read the path as another");
    }
    assert_eq!(origin.connections(), 0);

    for (method, path) in [("get", "/admin/../v1/./a"), ("GET", "/%761/b?to=/../c#d"), ("GET", "/v1/a%2fb")] {
        send(method, path).expect("ok");
    }
    assert_eq!(origin.lines(), ["GET /v1/a", "GET /v1/b?to=/../c", "GET /v1/a%2Fb"]);
}

#[test]
fn doubtful_methods_authorities_and_paths_never_leave() {
    let origin = Origin::plain(hello);
    let site = site(&granting(&[&origin]));
    let server = site.serve();
    let long = "a".repeat(17 << 10);
    for (fields, code, words) in [
        (json!({"method": "CONNECT"}), "denied", "never allowed"),
        (json!({"method": "trace"}), "denied", "never allowed"),
        (json!({"authority": format!("user@{}", origin.authority())}), "denied", "no user name"),
        (json!({"method": "GET / HTTP/1.1\r\n"}), "tool_error", "bad method"),
        (json!({"path": "/ HTTP/1.1\r\nx: y"}), "tool_error", "bad path"),
        (json!({"path": origin.at("/")}), "tool_error", "bad path"),
        (json!({"method": long}), "tool_error", "bad method"),
        (json!({"authority": long}), "tool_error", "bad authority"),
        (json!({"path": format!("/{long}")}), "tool_error", "bad path"),
    ] {
        server.call("net_raw", raw(&origin, fields)).fails(code, words);
    }
    assert_eq!(origin.connections(), 0);
}

#[test]
fn headers_that_reframe_or_reroute_a_request_are_forbidden() {
    let origin = Origin::plain(hello);
    let site = site(&granting(&[&origin]));
    let server = site.serve();
    let with = |name, value| server.call("net_raw", raw(&origin, json!({"headers": [[name, value]]})));
    for name in [
        "Host",
        "connection",
        "transfer-encoding",
        "Transfer_Encoding",
        "upgrade",
        "proxy-authorization",
        "X-HTTP-Method-Override",
        "x_http_method_override",
        "x-original-url",
        "x-forwarded-host",
        "forwarded",
    ] {
        with(name, "x").fails("tool_error", "Forbidden");
    }
    with("x-note", "a\r\nhost: b").fails("tool_error", "InvalidSyntax");
    with("content-length", "5").fails("tool_error", "HttpRequestBodySize");
    let through_sdk = json!({"url": origin.url, "headers": [["host", "x"]]});
    server.call("net_fetch", through_sdk).fails("tool_error", "does not accept its \"host\" header");
    assert_eq!(origin.connections(), 0);

    server
        .call(
            "net_raw",
            raw(
                &origin,
                json!({"method": "PUT", "upload": "with_trailers", "headers": [["trailer", "x-trailer"]]}),
            ),
        )
        .expect("ok");
    assert_eq!(origin.last().body, b"4\r\npart\r\n0\r\n\r\n");
}

#[test]
fn each_redirect_hop_is_a_new_decision() {
    let (friend, stranger) = (Origin::plain(hello), Origin::plain(hello));
    let start = Origin::plain(|request, peer| {
        let location = request.target().split_once('?').map_or("/open/loop", |(_, location)| location);
        peer.reply(302, &format!("location: {location}\r\n"), "")
    });
    let site =
        site(&format!("http = [{{ origin = '{}', paths = ['/open/*'] }}, '{}']", start.url, friend.url));
    let server = site.serve();
    let to = |location: &str| start.at(&format!("/open/?{location}"));

    let unfollowed = server.call("net_raw", raw(&start, json!({"path": format!("/open/?{}", friend.url)})));
    assert_eq!((unfollowed.seen().status, friend.connections()), (302, 0));

    let refused = fetch(&server, to(&stranger.url)).expect("denied");
    assert_eq!(refused.refusal()["target"], format!("GET {}/", stranger.url));
    assert_eq!(stranger.connections(), 0);
    fetch(&server, to("/closed")).fails("denied", "the method or path is not granted");
    assert!(start.requests().iter().all(|request| request.path() == "/open/"));

    let followed = fetch(&server, to(&friend.url));
    assert_eq!(followed.receipt()["requests"].as_array().unwrap().len(), 2);
    assert_eq!(followed.seen().body, "hello");
    fetch(&server, start.at("/open/loop")).fails("tool_error", "redirected too many times");
}

#[test]
fn a_grant_that_the_plugin_did_not_declare_has_no_effect() {
    let origin = Origin::plain(hello);
    let (by_name, secure) =
        (origin.url.replace("127.0.0.1", "localhost"), origin.url.replace("http", "https"));
    let site = site(&format!("http = ['{by_name}', '{secure}']"));
    let server = site.serve();
    for input in [json!({"url": by_name}), json!({"url": secure, "method": "DELETE"})] {
        let outcome = server.call("net_fetch", input).fails("denied", "does not declare");
        assert_eq!(outcome.refusal()["fix"], json!(null));
    }
    assert_eq!(origin.connections(), 0);

    let report = site.run(&["check"]).expect(0).stdout;
    assert!(report.contains(&format!("unused    requests to {by_name}")), "{report}");
    assert!(report.contains("in part   requests to GET,POST https://127.0.0.1:*"), "{report}");
    assert!(report.contains("it says: To remember\n            to grant it: kv = true"), "{report}");
}

#[test]
fn proxy_variables_are_ignored() {
    let (origin, proxy) = (Origin::plain(hello), Origin::plain(hello));
    let site = ["http_proxy", "HTTP_PROXY", "ALL_PROXY"]
        .iter()
        .fold(site(&granting(&[&origin])), |site, name| site.env(name, &proxy.url));
    fetch(&site.serve(), origin.at("/")).expect("ok");
    assert_eq!((origin.connections(), proxy.connections()), (1, 0));
}
