use jiff::Timestamp;

use super::*;

/// Searches with both domain lists, a recency, and `more` parameters.
fn ask_everything(engine: &str, mut more: Value) -> Requests {
    let requests = serve_pages(engine, json!([]));
    more["allowed_domains"] = json!(["a.test", "gov"]);
    more["excluded_domains"] = json!(["ads.a.test"]);
    more["max_results"] = json!(7);
    more["max_characters"] = json!(900);
    _ = call(json!({"query": "tides & moon", "recency": "month"}), more).unwrap();
    requests
}

fn days_ago(time: &str) -> i64 {
    Timestamp::now().duration_since(time.parse().unwrap()).as_hours() / 24
}

#[test]
fn exa_gets_both_lists_and_the_size_of_each_kind_of_content() {
    let body = last_body(&ask_everything("exa", json!({"include_text": true})));
    let start = body["startPublishedDate"].as_str().unwrap();
    assert!((31..=32).contains(&days_ago(start)));
    let expected = json!({
        "query": "tides & moon", "numResults": 7, "startPublishedDate": start,
        "includeDomains": ["a.test", "gov"], "excludeDomains": ["ads.a.test"],
        "contents": {"highlights": {"maxCharacters": 900}, "text": {"maxCharacters": 900}},
    });
    assert_eq!(body, expected);
}

#[test]
fn exa_is_asked_for_no_content_that_would_go_unused() {
    let requests = serve_pages("exa", json!([]));
    _ = search(json!({"include_highlights": false})).unwrap();
    assert_eq!(last_body(&requests), json!({"query": "tides", "numResults": 5}));
}

#[test]
fn parallel_gets_one_list_with_a_dot_before_a_top_level_domain() {
    let settings = &last_body(&ask_everything("parallel", json!({})))["advanced_settings"];
    let date = settings["source_policy"]["after_date"].as_str().unwrap();
    assert!((31..=32).contains(&days_ago(&format!("{date}T00:00Z"))));
    let expected = json!({
        "max_results": 7, "excerpt_settings": {"max_chars_per_result": 900},
        "source_policy": {"include_domains": ["a.test", ".gov"], "after_date": date},
    });
    assert_eq!(*settings, expected);
}

#[test]
fn firecrawl_gets_one_list_and_scrapes_for_text() {
    let requests = ask_everything("firecrawl", json!({"include_text": true}));
    let expected = json!({
        "query": "tides & moon", "limit": 7, "includeDomains": ["a.test", "gov"], "tbs": "qdr:m",
        "highlights": true, "scrapeOptions": {"formats": ["markdown"]},
    });
    assert_eq!(last_url(&requests), "https://api.firecrawl.dev/v2/search");
    assert_eq!(last_body(&requests), expected);
}

#[test]
fn an_engine_that_takes_one_list_gets_the_exclusions_when_they_are_alone() {
    for (engine, pointer) in
        [("firecrawl", "/excludeDomains"), ("parallel", "/advanced_settings/source_policy/exclude_domains")]
    {
        let requests = serve_pages(engine, json!([]));
        _ = search(json!({"excluded_domains": ["b.test"]})).unwrap();
        assert_eq!(last_body(&requests).pointer(pointer), Some(&json!(["b.test"])));
    }
}

#[test]
fn a_page_that_firecrawl_scraped_is_known_by_its_metadata() {
    serve_pages(
        "firecrawl",
        json!([{"markdown": "# Tides", "metadata": {"sourceURL": "https://a.test/", "title": "A"}}]),
    );
    let output = search(json!({"include_text": true})).unwrap();
    assert_eq!(output.content(), [Content::search_result("https://a.test/", "A", ["# Tides"])]);
}

#[test]
fn tinyfish_counts_pages_from_zero() {
    assert_eq!(
        last_url(&ask_everything("tinyfish", json!({"language": "de", "page": 2}))),
        "https://api.search.tinyfish.ai/?query=tides+%26+moon&language=de&include_domains=a.test%2Cgov\
         &exclude_domains=ads.a.test&recency_minutes=44640&page=2"
    );
}

#[test]
fn searxng_counts_pages_from_one_and_gets_sites_in_the_query() {
    assert_eq!(
        last_url(&ask_everything("searxng", json!({"language": "de", "page": 2}))),
        "https://searx.test/search?q=tides+%26+moon+%28site%3Aa.test+OR+site%3Agov%29\
         &format=json&pageno=3&language=de&time_range=month"
    );
}

#[test]
fn searxng_takes_no_commands_from_the_query() {
    let requests = serve_pages("searxng", json!([]));
    _ = call(json!({"query": "css !important :fr <3", "domains": ["a.test"]}), json!({})).unwrap();
    let url = url::Url::parse(&last_url(&requests)).unwrap();
    assert_eq!(url.query_pairs().next().unwrap().1, r#"css "!important" ":fr" "<3" site:a.test"#);
}

#[test]
fn an_engines_notice_follows_the_last_result() {
    let (pages, notices) = (json!([{"url": "https://a.test/"}]), json!([{"message": "Dates were relaxed."}]));
    for (engine, reply) in [
        ("exa", json!({"results": pages, "notices": notices, "warnings": [{"message": "For the log."}]})),
        ("parallel", json!({"results": pages, "warnings": notices})),
        ("firecrawl", json!({"success": true, "data": {"web": pages}, "warning": "Dates were relaxed."})),
    ] {
        serve(engine, HttpResponse::new(200).json(&reply));
        let notice = "(The engine notes, about this whole search: Dates were relaxed.)";
        let expected = Content::search_result("https://a.test/", "a.test", [notice]);
        assert_eq!(search(json!({})).unwrap().content(), [expected]);
    }
    assert_eq!(testing::take_logs(), ["warn: exa: For the log."]);
}

#[test]
fn searxngs_failed_sources_are_shown_only_when_nothing_was_found() {
    for (pages, is_shown) in [(json!([]), true), (json!([{"url": "https://a.test/"}]), false)] {
        let reply = json!({"results": pages, "unresponsive_engines": [["brave", "CAPTCHA"]]});
        serve("searxng", HttpResponse::new(200).json(&reply));
        assert_eq!(format!("{:?}", search(json!({})).unwrap()).contains("brave: CAPTCHA"), is_shown);
        assert_eq!(testing::take_logs(), ["warn: searxng: no answer from brave: CAPTCHA"]);
    }
}
