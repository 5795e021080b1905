//! Who gets through to `/admin`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{ADMIN, AGENT, KEY, TOKEN, link, read, with_token};
use crate::doors::support::{ECHO, assert_has, assert_refused, read_reply, send_raw};
use crate::harness::{Server, Site, wait_until};

const TOKEN_FILE: &str = ".toolcell/operator-token";
/// The digest of `abc`.
const DIGEST: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

const ROUTES: [(&str, &str); 10] = [
    ("GET", "/admin/plugins"),
    ("GET", "/admin/tools/echo"),
    ("POST", "/admin/tools/echo"),
    ("GET", "/admin/calls"),
    ("GET", "/admin/calls/1"),
    ("GET", "/admin/series"),
    ("GET", "/admin/approvals"),
    ("GET", "/admin/approvals/0"),
    ("POST", "/admin/approvals/0/approve"),
    ("POST", "/admin/approvals/0/refuse"),
];

fn opens(server: &Server, token: &str) -> bool {
    with_token(server, token, "GET", "/admin/plugins", "").status == 200
}

#[test]
fn every_admin_route_needs_the_operators_token_in_its_header() {
    let bearers = ["", KEY, &TOKEN[1..], &format!("{TOKEN}x")].map(|token| format!("Bearer {token}"));
    let cookie = format!("toolcell-token={TOKEN}");
    let others = [("x-api-key", KEY), ("x-api-key", TOKEN), ("cookie", &cookie), ("authorization", TOKEN)];
    for callers in ["", AGENT] {
        let site = Site::new(&format!("{ADMIN}{callers}{ECHO}"));
        let server = site.serve();
        for (method, path) in ROUTES {
            assert_refused(
                &server.request(method, &format!("{path}?token={TOKEN}"), &[], b""),
                401,
                "operator's token",
            );
            for header in bearers.iter().map(|value| ("authorization", &**value)).chain(others) {
                assert_refused(&server.request(method, path, &[header], b""), 401, "operator's token");
            }
            assert!(matches!(with_token(&server, TOKEN, method, path, "").status, 200 | 404), "{path}");
        }
    }
}

#[test]
fn an_agent_cannot_approve_its_own_call() {
    let site = Site::new(&format!("{ADMIN}{ECHO}approval = ['*']\n"));
    let server = site.serve();
    let waiting = server.begin_call("echo", json!({"text": "hello"}));
    wait_until("the call waits", || read(&server, "/admin/approvals")["awaited"] != json!([]));
    let pending = read(&server, "/admin/approvals");
    let approve = format!("/admin/approvals/{}/approve", pending["pending"][0].as_str().unwrap());
    assert_eq!(server.post(&approve, &json!({})).status, 401);
    assert_eq!(with_token(&server, TOKEN, "GET", &approve, "").status, 405);
    assert_eq!(read(&server, "/admin/approvals"), pending);

    with_token(&server, TOKEN, "POST", &approve, "").ok();
    assert_eq!(read_reply(waiting).ok()["is_error"], false);
    assert_refused(&with_token(&server, TOKEN, "POST", &approve, ""), 404, "decided or expired");
}

#[test]
fn the_token_is_no_callers_key() {
    let site = Site::new(&format!("{ADMIN}{AGENT}"));
    assert_eq!(with_token(&site.serve(), TOKEN, "GET", "/v1/tools", "").status, 401);
}

#[test]
fn a_token_that_is_weak_or_also_a_callers_key_is_refused() {
    for (config, cause) in [
        (format!("[admin]\ntoken = '{KEY}'\n{AGENT}"), "also the key of caller `agent`"),
        (
            format!("[admin]\ntoken_sha256 = '{DIGEST}'\n[callers.c]\nkey = 'abc'\ntools = []"),
            "also the key of caller `c`",
        ),
        ("[admin]\ntoken = 'hunter2'".to_owned(), "at least 16"),
        (format!("{ADMIN}token_sha256 = '{DIGEST}'"), "only one of"),
    ] {
        let printed = Site::cold(&config).run(&["check"]).expect(2).stderr;
        assert_has(&printed, cause);
        assert!([KEY, TOKEN, "hunter2"].iter().all(|secret| !printed.contains(secret)), "{printed}");
    }
}

#[test]
fn a_generated_token_is_private_and_lasts_until_its_file_is_deleted() {
    let site = Site::cold("");
    let first = link(&site, &site.serve());
    let (server, token) = (site.serve(), first.split_once("/ui#token=").unwrap().1);
    assert_eq!(link(&site, &server), format!("http://{}/ui#token={token}", server.address));
    assert_eq!(site.path(TOKEN_FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(opens(&server, token));

    fs::remove_file(site.path(TOKEN_FILE)).unwrap();
    assert!(!opens(&server, token));
    assert!(opens(&server, site.read(TOKEN_FILE).trim()));
}

#[test]
fn a_generated_token_that_others_can_read_or_an_agent_holds_opens_nothing() {
    let site = Site::cold("");
    let server = site.serve();
    let token = site.read(TOKEN_FILE).trim().to_owned();
    let start = || site.run(&["serve", "--listen", "127.0.0.1:0"]).expect(2).stderr;
    fs::set_permissions(site.path(TOKEN_FILE), Permissions::from_mode(0o644)).unwrap();
    assert!(!opens(&server, &token));
    assert_has(&start(), "other users have access");
    fs::set_permissions(site.path(TOKEN_FILE), Permissions::from_mode(0o600)).unwrap();

    site.write("toolcell.toml", AGENT.replace(KEY, &token));
    server.wait_for_log("reloaded");
    assert!(!opens(&server, &token));
    assert_has(&start(), "also the key of caller `agent`");

    site.write(TOKEN_FILE, "");
    assert!(!opens(&server, ""));
    assert_has(&start(), "does not hold a generated token");
}

#[test]
fn a_configured_token_is_never_printed_and_a_reload_replaces_it() {
    let site = Site::cold(ADMIN);
    let server = site.serve();
    assert!(opens(&server, TOKEN));
    site.replace("toolcell.toml", format!("[admin]\ntoken_sha256 = '{DIGEST}'"));
    wait_until("the new token opens", || opens(&server, "abc"));
    assert!(!opens(&server, TOKEN) && !opens(&server, DIGEST));
    assert!(!server.log().contains(TOKEN) && !site.path(TOKEN_FILE).exists());
}

#[test]
fn without_callers_another_sites_page_is_refused_even_with_the_token() {
    let site = Site::cold(ADMIN);
    let server = site.serve();
    for foreign in
        ["Host: example.com".to_owned(), format!("Host: {}\r\nOrigin: http://example.com", server.address)]
    {
        let request = format!(
            "GET /admin/plugins HTTP/1.1\r\n{foreign}\r\nAuthorization: Bearer {TOKEN}\r\nConnection: close\r\n\r\n"
        );
        assert_refused(&send_raw(&server, request.as_bytes()), 403, "does not name this machine");
    }
}
