use super::*;

#[test]
fn only_allowed_domains_and_their_subdomains_pass() {
    serve_urls(&[
        "https://nota.test/",
        "https://a.test.other.test/",
        "https://a.test@other.test/",
        "https://other.test/a.test",
        "https://A.test:8443/",
        "https://docs.a.test./",
    ]);
    for entry in ["a.test", "*.A.test", ".a.test."] {
        let output = search(json!({"allowed_domains": [entry]})).unwrap();
        assert_eq!(sources(&output), ["https://a.test:8443/", "https://docs.a.test./"]);
    }
}

#[test]
fn exclusion_wins_however_the_host_is_spelt() {
    serve_urls(&[
        "https://ADS.a.test./",
        "https://x.%61ds.a.test/",
        "https://xn--bcher-kva.test/",
        "https://a.test/",
    ]);
    let lists = json!({"allowed_domains": ["test"], "excluded_domains": ["ads.a.test", "bücher.test"]});
    assert_eq!(sources(&search(lists).unwrap()), ["https://a.test/"]);
}

#[test]
fn the_model_can_narrow_the_callers_list_and_never_widen_it() {
    let requests = serve_urls(&["https://c.test/", "https://a.test/", "https://docs.a.test/"]);
    let lists = json!({"allowed_domains": ["a.test", "docs.b.test"], "excluded_domains": ["ads.a.test"]});
    let within = |domains: Value| call(json!({"query": "tides", "domains": domains}), lists.clone());

    let output = within(json!(["docs.a.test", "b.test", "c.test"])).unwrap();
    assert_eq!(sources(&output), ["https://docs.a.test/"]);
    assert_eq!(last_body(&requests)["includeDomains"], json!(["docs.a.test", "docs.b.test"]));
    assert_fails(within(json!(["c.test"])), "limited to a.test, docs.b.test.");
    assert_fails(within(json!(["ads.a.test"])), "no results from ads.a.test");
}

#[test]
fn an_entry_that_is_not_a_domain_is_refused() {
    serve_urls(&[]);
    call(json!({"query": "tides", "domains": [""]}), json!({})).map(drop).unwrap();
    assert_fails(call(json!({"query": "tides", "domains": ["None"]}), json!({})), "leave out `domains`");
    assert_fails(search(json!({"excluded_domains": [""]})), "`excluded_domains` holds");
    for entry in ["https://a.test", "a.test/docs", "a.test,b.test", "a..test", "a.test)"] {
        assert_fails(call(json!({"query": "tides", "domains": [entry]}), json!({})), "no scheme or path");
        assert_fails(search(json!({"excluded_domains": [entry]})), "`excluded_domains` holds");
    }
}

#[test]
fn the_model_is_told_when_the_lists_removed_everything() {
    serve_urls(&["https://b.test/"]);
    let text = search(json!({"allowed_domains": ["a.test"]})).unwrap().to_text();
    assert!(text.contains("found 1, but none") && text.contains("limited to a.test."), "{text}");
}
