use super::*;

#[test]
fn auto_is_the_first_listed_engine_and_the_caller_may_choose_another() {
    let requests = serve_pages("Parallel, exa", json!([]));
    for (parameters, url) in [
        (json!({}), "https://api.parallel.ai/v1/search"),
        (json!({"engine": "auto"}), "https://api.parallel.ai/v1/search"),
        (json!({"engine": "exa"}), "https://api.exa.ai/search"),
    ] {
        _ = search(parameters).unwrap();
        assert_eq!(last_url(&requests), url);
    }
}

#[test]
fn native_and_unlisted_engines_are_refused_with_those_that_work() {
    let requests = serve_pages("exa,searxng", json!([]));
    for engine in ["native", "firecrawl"] {
        assert_fails(search(json!({"engine": engine})), "`engine` can be: auto, exa, searxng.");
    }
    assert!(requests.borrow().is_empty());
}

#[test]
fn a_parameter_that_the_engine_cannot_honour_is_refused() {
    let requests = serve_pages("exa, parallel, firecrawl, tinyfish, searxng", json!([]));
    for engine in ["exa", "parallel", "firecrawl"] {
        assert_fails(search(json!({"engine": engine, "language": "de"})), "`language`");
        assert_fails(search(json!({"engine": engine, "page": 1})), "set `engine` to: tinyfish, searxng.");
    }
    for engine in ["parallel", "tinyfish", "searxng"] {
        assert_fails(search(json!({"engine": engine, "include_text": true})), "to: exa, firecrawl.");
    }
    assert_fails(search(json!({"include_text": true, "page": 1})), "remove it.");
    assert!(requests.borrow().is_empty());
    assert!(search(json!({"engine": "parallel", "page": 0, "include_text": false})).is_ok());
}

#[test]
fn a_missing_or_misspelt_setting_is_named() {
    assert_fails(search(json!({})), "set `engines`");
    testing::set_config("engines", "exa, bing");
    assert_fails(search(json!({})), "replace \"bing\"");
    testing::set_config("engines", "searxng");
    assert_fails(search(json!({})), "set `searxng_url`");
    for address in
        ["searx.test", "ftp://a.test", "https://u:p@a.test", "https://a.test?x", "https://a.test#x"]
    {
        testing::set_config("searxng_url", address);
        assert_fails(search(json!({})), "set `searxng_url`");
    }
}

#[test]
fn an_address_may_have_a_path() {
    let requests = serve_pages("exa", json!([]));
    testing::set_config("exa_url", "https://proxy.test/exa/");
    _ = search(json!({})).unwrap();
    assert_eq!(last_url(&requests), "https://proxy.test/exa/search");
}

#[test]
fn a_blank_query_is_refused() {
    serve_pages("exa", json!([]));
    assert_fails(call(json!({"query": " \n"}), json!({})), "blank");
}
