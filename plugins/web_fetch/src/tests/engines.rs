use toolcell_sdk::serde_json::json;
use toolcell_sdk::testing::{HttpResponse, serve_http, set_config};
use toolcell_sdk::{Error, Result};

use super::{URL, call, fails, read, serve, typed};
use crate::document::MAX_BYTES;

fn fetch_with(engine: &str) -> Result<String> {
    call(json!({"url": URL}), json!({"engine": engine}))
}

#[test]
fn auto_is_the_first_listed_engine_or_else_direct() {
    serve_http(|request| Err(Error::new(request.url)));
    fails(fetch_with("auto"), URL);
    set_config("engines", "firecrawl, Exa,parallel");
    fails(fetch_with("auto"), "https://api.firecrawl.dev/v2/scrape");
    fails(fetch_with("exa"), "https://api.exa.ai/contents");
    fails(fetch_with("parallel"), "https://api.parallel.ai/v1/extract");
    fails(fetch_with("direct"), URL);
}

#[test]
fn an_engine_that_is_not_offered_names_those_that_are() {
    set_config("engines", "exa");
    for engine in ["native", "parallel"] {
        fails(fetch_with(engine), "one of these: auto, exa, direct.");
        assert!(fetch_with(engine).unwrap_err().usage().is_empty());
    }
}

#[test]
fn a_wrong_setting_is_named() {
    set_config("exa_url", "localhost:9");
    fails(fetch_with("auto"), "`exa_url`");
    set_config("engines", "exo");
    fails(fetch_with("auto"), "lists \"exo\"");
}

#[test]
fn domain_lists_hold_for_the_asked_and_the_reported_url() {
    set_config("engines", "exa parallel firecrawl");
    let moved = "https://moved.test/";
    serve(HttpResponse::new(200).json(&json!({
        "results": [{"url": moved, "text": "text", "full_content": "text"}],
        "success": true,
        "data": {"markdown": "text", "metadata": {"sourceURL": URL, "url": moved}},
    })));
    for engine in ["exa", "parallel", "firecrawl"] {
        assert_eq!(fetch_with(engine).unwrap(), format!("URL: {moved}\n\ntext"));
        let blocking =
            |domain| call(json!({"url": URL}), json!({"engine": engine, "blocked_domains": [domain]}));
        fails(blocking("site.test"), "is on site.test");
        fails(blocking("moved.test"), "leads to moved.test");
    }
}

#[test]
fn a_reply_that_is_not_the_engines_is_an_error() {
    for engine in ["exa", "parallel", "firecrawl"] {
        set_config("engines", engine);
        fails(read(typed("text/html", "<h1>Welcome")), "cannot be read");
        fails(read(HttpResponse::new(502).body("Bad gateway")), "Try again later");
        fails(read(HttpResponse::new(307).header("location", URL)), "check its address");
        fails(read(typed("application/json", vec![b' '; MAX_BYTES + 1])), "too large");
    }
}

#[test]
fn each_way_to_give_a_retry_time_is_read() {
    set_config("engines", "firecrawl");
    fails(read(HttpResponse::new(429).header("retry-after-ms", "1500")), "in 2 s");
    fails(read(HttpResponse::new(408).json(&json!({"details": {"retryAfterSeconds": 30}}))), "in 30 s");
}
