//! The shapes are those of `exa-py` 2.30, `parallel-web` 1.3 and `firecrawl-py` 4.55.

use serde_json::{Value, json};

use super::{fetch_with, table};
use crate::gateway::{Stage, assert_has};
use crate::harness::Site;
use crate::network::origin::Origin;

const ENGINES: [&str; 3] = ["exa", "parallel", "firecrawl"];
const KEY: &str = "the-engines-key";

fn credential(engine: &str, key: &str) -> (&'static str, String) {
    if engine == "firecrawl" { ("authorization", format!("Bearer {key}")) } else { ("x-api-key", key.into()) }
}

/// The path and the body that ask `engine` for `url`.
fn expected(engine: &str, url: &str) -> (&'static str, Value) {
    match engine {
        "exa" => ("/contents", json!({"urls": [url], "text": true})),
        "parallel" => ("/v1/extract", json!({"urls": [url], "advanced_settings": {"full_content": true}})),
        _ => ("/v2/scrape", json!({"url": url, "formats": ["markdown"], "onlyMainContent": true})),
    }
}

fn failure(engine: &str, message: &str) -> Value {
    match engine {
        "exa" => json!({"requestId": "r", "error": message}),
        "parallel" => json!({"type": "error", "error": {"ref_id": "r", "message": message}}),
        _ => json!({"success": false, "error": message}),
    }
}

fn success(engine: &str, url: &str) -> Value {
    match (engine, url.rsplit('/').next().unwrap()) {
        ("exa", "empty") => json!({"results": [], "statuses": []}),
        ("exa", "gone") => json!({"results": [], "statuses": [
            {"id": url, "status": "error", "error": {"tag": "CRAWL_NOT_FOUND", "httpStatusCode": 404}}]}),
        ("exa", _) => json!({"results": [{"id": url, "url": url, "title": "Tides", "text": "By exa"}],
            "statuses": [{"id": url, "status": "success"}]}),
        ("parallel", "empty") => json!({"extract_id": "e", "session_id": "s", "results": [], "errors": []}),
        ("parallel", "gone") => json!({"extract_id": "e", "session_id": "s", "results": [],
            "errors": [{"url": url, "error_type": "http_error", "http_status_code": 404, "content": null}]}),
        ("parallel", _) => json!({"extract_id": "e", "session_id": "s", "errors": [],
            "results": [{"url": url, "title": "Tides", "excerpts": ["By"], "full_content": "By parallel"}]}),
        (_, "empty") => json!({"success": true, "data": {}}),
        (_, page) => json!({"success": true, "data": {"markdown": "By firecrawl", "metadata":
            {"title": "Tides", "sourceURL": url, "statusCode": if page == "gone" { 404 } else { 200 }}}}),
    }
}

/// Answers by the last segment of the page's URL, and with 400 to any other shape of request.
fn stand_in(engine: &'static str) -> Origin {
    Origin::plain(move |request, peer| {
        let body: Value = serde_json::from_slice(&peer.body()?).unwrap_or_default();
        let url = body["url"].as_str().or(body["urls"][0].as_str()).unwrap_or_default();
        let (header, value) = credential(engine, KEY);
        let (status, headers, reply) = if request.header(header) != [&value] {
            (401, "", failure(engine, "Invalid key"))
        } else if request.method() != "POST"
            || request.header("content-type") != ["application/json"]
            || (request.target(), body.clone()) != expected(engine, url)
        {
            (400, "", failure(engine, "Wrong shape"))
        } else if url.ends_with("/busy") {
            (429, "retry-after: 12\r\n", failure(engine, "Slow down"))
        } else {
            (200, "", success(engine, url))
        };
        peer.answer(status, &format!("content-type: application/json\r\n{headers}"), &reply.to_string())
    })
}

/// `origins` are those of [`ENGINES`], and then any others to grant.
fn config(origins: &[Origin], key: &str) -> String {
    let (mut settings, mut secrets) = (format!("engines = '{}'", ENGINES.join(", ")), String::new());
    for (engine, origin) in ENGINES.iter().zip(origins) {
        let (header, value) = credential(engine, key);
        settings += &format!(", {engine}_url = '{}'", origin.url);
        secrets += &format!("{{ origin = '{}', header = '{header}', value = '{value}' }},", origin.url);
    }
    format!(
        "{}config = {{ {settings} }}\nsecrets = [{secrets}]\n",
        table(&origins.iter().collect::<Vec<_>>())
    )
}

#[test]
fn each_engine_gives_a_page_or_says_why_not() {
    let origins = ENGINES.map(stand_in);
    let stage = Stage::bare(&config(&origins, KEY));
    let server = stage.site.serve();
    for engine in ENGINES {
        let fetch =
            |page| fetch_with(&server, json!({"engine": engine}), &format!("https://site.test/{page}"));
        assert_has(
            &fetch("tides"),
            &["Title: Tides", "URL: https://site.test/tides", &format!("By {engine}")],
        );
        assert_has(&fetch("empty"), &["has no content for this URL"]);
        assert_has(&fetch("gone"), &["status 404", "no such page"]);
        assert_has(&fetch("busy"), &["status 429 (Slow down). Try again in 12 s."]);
    }
    assert_has(&fetch_with(&server, json!({}), "https://site.test/tides"), &["By exa"]);
}

#[test]
fn a_wrong_key_is_for_the_operator_to_mend() {
    let origins = ENGINES.map(stand_in);
    let stage = Stage::bare(&config(&origins, "another-key"));
    let server = stage.site.serve();
    for engine in ENGINES {
        let text = fetch_with(&server, json!({"engine": engine}), "https://site.test/");
        assert_has(&text, &["status 401 (Invalid key). Ask the operator to check its key."]);
    }
}

#[test]
fn a_direct_fetch_never_carries_an_engines_key() {
    let mut origins = Vec::from(ENGINES.map(stand_in));
    let location = format!("location: {}\r\n", origins[0].at("/account"));
    origins.push(Origin::plain(move |_, peer| peer.reply(307, &location, "")));
    let site = Site::new(&config(&origins, KEY).replace("engines = '", "engines = 'direct, "));
    let server = site.serve();
    for origin in &origins {
        let outcome = server.call("web_fetch", json!({"url": origin.at("/account")})).expect("denied");
        assert_has(&outcome.text(), &["engine's API"]);
    }
    assert_eq!(origins.iter().map(Origin::connections).collect::<Vec<_>>(), [0, 0, 0, 1]);
}
