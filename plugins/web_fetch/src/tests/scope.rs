use toolcell_sdk::serde_json::{Value, json};
use toolcell_sdk::testing::{HttpResponse, serve_http, set_config};
use toolcell_sdk::{ErrorKind, Result};

use super::{URL, call, fails, markdown, serve, typed};

/// Asks for `target` itself, then by way of a redirect, then by way of a page that forwards.
fn routes(target: &str, parameters: &Value) -> [Result<String>; 3] {
    let location = target.to_owned();
    serve_http(move |request| {
        Ok(match request.url.as_str() {
            "https://start.test/redirect" => HttpResponse::new(302).header("location", &location),
            "https://start.test/refresh" => {
                typed("text/html", format!("<meta http-equiv=refresh content='0; URL={location}'>"))
            }
            _ => typed("text/plain", "arrived"),
        })
    });
    [target, "https://start.test/redirect", "https://start.test/refresh"]
        .map(|url| call(json!({"url": url}), parameters.clone()))
}

#[track_caller]
fn assert_refused(target: &str, parameters: &Value, words: &str) {
    for outcome in routes(target, parameters) {
        assert_eq!(fails(outcome, words), ErrorKind::Denied);
    }
}

#[track_caller]
fn assert_reached(target: &str, parameters: &Value) {
    for outcome in routes(target, parameters) {
        assert!(outcome.unwrap().ends_with("arrived"));
    }
}

#[test]
fn a_blocked_domain_is_refused_in_every_spelling() {
    let parameters =
        json!({"blocked_domains": ["Bad.Test.", "bücher.test", "*.xn--caf-dma.test", "192.0.2.1"]});
    for host in ["bad.test", "a.b.BAD.test.:8443", "xn--bcher-kva.test", "CAFÉ.test", "0xc0.0.2.1"] {
        assert_refused(&format!("http://{host}/"), &parameters, "blocks");
    }
    assert_reached("https://notbad.test/", &parameters);
}

#[test]
fn only_allowed_domains_are_reached_and_blocking_wins() {
    let parameters = json!({"allowed_domains": ["start.test", "ok.test"], "blocked_domains": ["no.ok.test"]});
    assert_reached("https://www.ok.test./", &parameters);
    assert_refused("https://ok.test.other.test/", &parameters, "one of these: start.test, ok.test.");
    assert_refused("https://took.test/", &parameters, "does not allow");
    assert_refused("https://no.ok.test/", &parameters, "blocks");
    assert_reached(URL, &json!({"allowed_domains": []}));
}

#[test]
fn an_entry_that_is_no_domain_stops_the_call() {
    fails(call(json!({"url": URL}), json!({"blocked_domains": ["1.2.3.999"]})), "not a domain");
}

#[test]
fn no_engines_address_is_fetched_directly() {
    set_config("exa_url", "https://proxy.test:8443/exa");
    for target in
        ["https://proxy.test.:8443/other", "https://API.exa.ai:443/", "https://api.firecrawl.dev/v2"]
    {
        assert_refused(target, &json!({}), "engine's API");
    }
    assert_reached("https://proxy.test/", &json!({}));
}

#[test]
fn only_plain_http_urls_are_read() {
    let long = format!("{URL}?{}", "q".repeat(9000));
    for (target, words) in
        [("ftp://a.test/", "not http"), ("https://me@a.test/", "user name"), (&long, "too long")]
    {
        for outcome in routes(target, &json!({})) {
            fails(outcome, words);
        }
    }
}

#[test]
fn a_url_without_a_scheme_is_https() {
    serve(typed("text/plain", "text"));
    assert!(
        call(json!({"url": "site.test/a"}), json!({})).unwrap().starts_with("URL: https://site.test/a\n")
    );
    fails(call(json!({"url": "/docs/a"}), json!({})), "Give one like");
}

#[test]
fn a_redirect_loop_ends() {
    serve(HttpResponse::new(301).header("location", "again"));
    fails(call(json!({"url": URL}), json!({})), "more than 10 times");
}

#[test]
fn a_page_that_only_reloads_or_has_its_own_text_is_read() {
    assert_eq!(markdown("<meta http-equiv=refresh content='0;url=page'>Wait"), "Wait");
    assert_eq!(markdown("<meta http-equiv=refresh content='60;url=out'>Hi"), "Hi");
    assert_eq!(
        markdown(&format!("<meta http-equiv=refresh content='0;url=out'>{}", "x".repeat(600))).len(),
        600
    );
}

#[test]
fn a_host_and_port_are_not_taken_for_a_scheme() {
    serve(typed("text/plain", "text"));
    for (given, scheme) in
        [("site.test:8443/a", "https"), ("localhost:3000/?a", "http"), ("[::1]:3000/", "http")]
    {
        let text = call(json!({"url": given}), json!({})).unwrap();
        assert!(text.starts_with(&format!("URL: {scheme}://{given}\n")), "{text}");
    }
}
