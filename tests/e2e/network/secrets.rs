//! The host holds a secret, and the guest never does.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::authority::Authority;
use super::origin::{Origin, Peer, Request};
use super::support::*;
use crate::harness::Site;

const TOKEN: &str = "sk/7Hq2zebra+Lm9=Xw4";
const IN_QUERY: &str = "sk%2F7Hq2zebra%2BLm9%3DXw4";
/// A part of the token that no encoding of a URL or of JSON changes.
const CORE: &str = "zebra";
const BEARER: &str = "header = 'authorization', value = 'Bearer ${TOKEN}'";
const QUERY: &str = "query = 'api_key', value = '${TOKEN}'";

fn echo(request: &Request, peer: &mut Peer) -> io::Result<()> {
    match request.path() {
        "/bytewise" => {
            peer.start_chunks()?;
            request.head.as_bytes().chunks(1).try_for_each(|byte| peer.chunk(byte))?;
            peer.send(format!("0\r\nx-late: {TOKEN}\r\n\r\n"))
        }
        "/head" => peer.send(format!(
            "HTTP/1.1 200 {TOKEN}\r\nx-echo: <{TOKEN}>\r\nx-echo: {IN_QUERY}\r\ncontent-length: 0\r\n\r\n"
        )),
        "/cut" => peer.start_chunks().and(peer.chunk(&TOKEN.as_bytes()[..15])).and(peer.hang_up()),
        "/garbled" => peer.send(&request.head),
        "/gzip" => peer.reply(200, "content-encoding: gzip\r\n", "x"),
        "/gzip-chunks" => peer.send("HTTP/1.1 200 OK\r\ntransfer-encoding: gzip, chunked\r\n\r\n0\r\n\r\n"),
        "/unauthorized" => peer.reply(401, "", &request.head),
        "/token" => peer.reply(200, "", &format!("bad key {TOKEN} for admin")),
        "/redirect" => {
            peer.reply(307, &format!("location: {}\r\n", request.target().split_once('?').unwrap().1), "")
        }
        _ => peer.reply(200, "", &request.head),
    }
}

/// `api` has the secrets. `other` and `plain` are only granted.
struct Setup {
    api: Origin,
    other: Origin,
    plain: Origin,
    site: Site,
}

fn setup(secrets: &[&str]) -> Setup {
    let authority = Authority::new("ours");
    let [api, other] = [(); 2].map(|()| Origin::tls("127.0.0.1", authority.issue("127.0.0.1"), echo));
    let plain = Origin::plain(echo);
    let grants = granting(&[&api, &other, &plain]);
    let secrets: String =
        secrets.iter().map(|rest| format!("{{ origin = '{}', {rest} }},", api.url)).collect();
    let plugins = plugin("twin", &grants) + &plugin("net", &format!("{grants}secrets = [{secrets}]"));
    let site = site_of(&format!("ca_file = 'ca.pem'\n{plugins}")).env("TOKEN", TOKEN);
    site.write("ca.pem", authority.pem());
    Setup { api, other, plain, site }
}

#[test]
fn a_secret_takes_the_place_of_the_guests_own_value() {
    let Setup { api, site, .. } = setup(&[BEARER, QUERY, "header = 'x-api-key', value = '${TOKEN}'"]);
    let headers = [["Authorization", "mine"], ["authorization", "mine"], ["x_api_key", "mine"], ["x-a", "b"]];
    let path = "/?api_key=mine&a=%20+b&api%5Fkey=mine&API_KEY=mine&api_key#mine";
    site.serve().call("net_raw", raw(&api, json!({"path": path, "headers": headers}))).expect("ok");

    let request = api.last();
    assert_eq!(request.target(), format!("/?a=%20+b&api_key={IN_QUERY}"));
    assert_eq!(request.header("authorization"), [format!("Bearer {TOKEN}")]);
    assert_eq!((request.header("x-api-key"), request.header("x-a")), (vec![TOKEN], vec!["b"]));
    assert!(!request.head.contains("mine"), "{}", request.head);
}

#[test]
fn a_secret_goes_to_no_other_origin_even_by_redirect_and_with_no_other_plugin() {
    let Setup { api, other, plain, site } = setup(&[BEARER, QUERY]);
    let server = site.serve();
    for origin in [&other, &plain] {
        fetch(&server, origin.at("/")).expect("ok");
        // The origin's `location` repeats the query, with the secret in it.
        fetch(&server, api.at(&format!("/redirect?{}/?", origin.url))).expect("ok");
        assert_eq!(
            origin.lines(),
            ["GET /".into(), format!("GET /?&api_key={}", "*".repeat(IN_QUERY.len()))]
        );
        assert!(origin.requests().iter().all(|request| request.header("authorization").is_empty()));
    }
    assert!(api.last().head.contains(CORE));
    server.call("twin_fetch", json!({"url": api.url})).expect("ok");
    assert!(!api.last().head.contains(CORE));
}

#[test]
fn a_secret_that_the_plugin_did_not_declare_is_not_sent() {
    let Setup { plain, site, .. } = setup(&[]);
    site.paste(&format!("secrets = [{{ origin = '{}', {BEARER} }}]", plain.url));
    fetch(&site.serve(), plain.at("/")).expect("ok");
    assert_eq!(plain.last().header("authorization"), [""; 0]);
}

#[test]
fn an_echoed_secret_is_masked_before_it_reaches_the_guests_memory() {
    let Setup { api, other, site, .. } = setup(&[BEARER, QUERY]);
    let server = site.serve();
    let read = |origin, path| server.call("net_raw", raw(origin, json!({"path": path})));
    let stars = |text: &str| "*".repeat(text.len());

    for path in ["/whole", "/bytewise"] {
        let (seen, bearer) = (read(&api, path).seen(), format!("Bearer {TOKEN}"));
        let sent = api.last().head;
        assert!(sent.contains(&bearer) && sent.contains(IN_QUERY));
        assert_eq!(seen.body, sent.replace(&bearer, &stars(&bearer)).replace(IN_QUERY, &stars(IN_QUERY)));
        assert!(!seen.head.contains(CORE), "{}", seen.head);
    }
    let masked = format!("x-echo: <{}>\nx-echo: {}\ncontent-length: 0\n", stars(TOKEN), stars(IN_QUERY));
    assert_eq!(read(&api, "/head").seen().head, masked);
    assert_eq!(read(&other, "/token").seen().body, format!("bad key {} for admin", stars(TOKEN)));
    read(&api, "/cut").fails("tool_error", "after []");
}

#[test]
fn the_password_inside_basic_credentials_is_masked_too() {
    for pair in [format!("admin:{TOKEN}"), format!("{TOKEN}:")] {
        let secret = format!("header = 'authorization', value = 'Basic {}'", STANDARD.encode(pair));
        let Setup { api, site, .. } = setup(&[&secret]);
        let seen = fetch(&site.serve(), api.at("/token")).seen();
        assert_eq!(seen.body, format!("bad key {} for admin", "*".repeat(TOKEN.len())));
    }
}

#[test]
fn a_guest_cannot_ask_for_an_echo_that_the_mask_would_miss() {
    let Setup { api, other, site, .. } = setup(&[BEARER]);
    let server = site.serve();
    let names = ["accept-encoding", "accept_encoding", "accept-charset", "range", "if-range", "te"];
    let headers = names.map(|name| [name, "sly"]);
    for origin in [&api, &other] {
        server.call("net_raw", raw(origin, json!({"headers": headers}))).expect("ok");
    }
    assert_eq!(api.last().header("accept-encoding"), ["identity"]);
    assert_eq!([&api, &other].map(|origin| origin.last().head.matches("sly").count()), [0, names.len()]);

    for path in ["/gzip", "/gzip-chunks"] {
        fetch(&server, api.at(path)).fails("denied", "the response is compressed");
    }
    assert_eq!(fetch(&server, other.at("/gzip")).seen().body, "x");
}

#[test]
fn no_result_receipt_error_log_or_report_holds_a_secret() {
    let Setup { api, site, .. } = setup(&[BEARER, QUERY]);
    let site = site.env("TOOLCELL_LOG", "trace");
    let server = site.serve();
    let mut shown = server.call("net_settings", json!({})).expect("ok").0.to_string();
    for (path, code) in [
        ("/whole", "ok"),
        ("/garbled", "tool_error"),
        ("/cut", "tool_error"),
        ("/unauthorized", "tool_error"),
        ("/gzip", "denied"),
        (&format!("/redirect?{}/", api.url.replace("https", "http")), "denied"),
    ] {
        shown += &fetch(&server, api.at(path)).expect(code).0.to_string();
        assert!(api.last().head.contains(TOKEN));
    }
    server.wait_for_log("the origin is not granted");
    shown += &server.log();
    for arguments in [&["check"][..], &["check", "--json"], &["tools", "--json"]] {
        let finished = site.run(arguments).expect(0);
        shown += &(finished.stdout + &finished.stderr);
    }
    assert!(!shown.contains(CORE), "{shown}");
}

#[test]
fn a_missing_or_empty_variable_is_named() {
    let Setup { site, .. } = setup(&["query = 'k', value = '${NOTES_TOKEN}'"]);
    let error = site.run(&["check"]).expect(2).stderr;
    assert!(error.contains("NOTES_TOKEN is not set"), "{error}");
    let error = site.env("NOTES_TOKEN", "").run(&["check"]).expect(2).stderr;
    assert!(error.contains("NOTES_TOKEN is set but empty"), "{error}");
}
