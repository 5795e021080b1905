use super::*;

#[track_caller]
fn assert_advises(engine: &str, response: HttpResponse, words: &str) {
    let requests = serve(engine, response);
    assert_fails(search(json!({})), words);
    assert_eq!(requests.borrow().len(), 1);
}

#[test]
fn each_status_says_what_to_do_next() {
    for (status, words) in [
        (400, "plainer query"),
        (401, "check its key"),
        (402, "add credit"),
        (403, "what the key may do"),
        (404, "check `exa_url`"),
        (429, "in a minute"),
        (502, "status 502. Try again later"),
    ] {
        assert_advises("exa", HttpResponse::new(status).body("<html>"), words);
    }
    assert_advises("searxng", HttpResponse::new(403), "add `json` to `search.formats`");
}

#[test]
fn the_retry_time_is_read_in_each_of_its_forms() {
    for (name, value, words) in [
        ("retry-after", "30", "in 30 s"),
        ("retry-after", "1.2", "in 2 s"),
        ("retry-after-ms", "2500", "in 3 s"),
        ("retry-after", "Fri, 01 Jan 2027 00:00:00 GMT", "after Fri, 01 Jan 2027 00:00:00 GMT"),
        ("retry-after", "-1", "in a minute"),
        ("retry-after", "soon", "in a minute"),
    ] {
        assert_advises("parallel", HttpResponse::new(429).header(name, value), words);
    }
}

#[test]
fn a_redirect_is_not_followed() {
    assert_advises("searxng", HttpResponse::new(302).header("location", "https://b.test/"), "`searxng_url`");
}

#[test]
fn a_reply_without_results_is_not_taken_for_an_empty_one() {
    for engine in ["exa", "parallel", "firecrawl", "tinyfish", "searxng"] {
        for body in ["<html>", "{}", r#"{"success": false}"#] {
            assert_advises(engine, HttpResponse::new(200).body(body), "did not answer with search results");
        }
    }
}

#[test]
fn an_engines_complaint_is_kept_short() {
    let response = HttpResponse::new(400).json(&json!({"error": "x".repeat(5000)}));
    assert_advises("exa", response, &format!("({}…)", "x".repeat(299)));
}

#[test]
fn a_broken_body_does_not_hide_the_status() {
    assert_advises("exa", HttpResponse::new(401).cut_short(), "check its key");
    assert_advises("exa", HttpResponse::new(200).cut_short(), "connection ended");
}
