use toolcell_sdk::Context;

use super::*;

fn passages(parameters: Value) -> Vec<String> {
    match &search(parameters).unwrap().content()[0] {
        Content::SearchResult { passages, .. } => passages.clone(),
        other => panic!("{other:?}"),
    }
}

fn serve_many() -> Requests {
    serve_pages("exa", (0..30).map(|n| json!({"url": format!("https://a.test/{n}")})).collect())
}

#[test]
fn a_result_has_a_title_on_one_line_or_else_its_host() {
    serve_pages(
        "exa",
        json!([
            {"url": "https://a.test/", "title": " Spring\n tides", "publishedDate": "2026-03-01T08:00:00Z"},
            {"url": "https://b.test/", "title": " ", "publishedDate": "Tue 3 Mar", "highlights": null},
        ]),
    );
    let expected = [
        Content::search_result("https://a.test/", "Spring tides", ["Published: 2026-03-01"]),
        Content::search_result("https://b.test/", "b.test", ["Published: Tue 3 Mar"]),
    ];
    assert_eq!(search(json!({})).unwrap().content(), expected);
}

#[test]
fn repeats_and_what_is_not_a_web_page_take_no_place() {
    serve_urls(&["https://a.test/", "https://a.test/#top", "ftp://a.test/", "nonsense", "https://a.test/?2"]);
    assert_eq!(
        sources(&search(json!({"max_results": 2})).unwrap()),
        ["https://a.test/", "https://a.test/?2"]
    );
}

#[test]
fn highlights_share_the_character_limit_and_a_cut_shows() {
    serve_pages("exa", json!([{"url": "https://a.test/", "highlights": ["潮汐", " ", "月の引力", "more"]}]));
    assert_eq!(passages(json!({"max_characters": 5})), ["潮汐", "月の…"]);
    assert_eq!(passages(json!({"max_characters": 6})), ["潮汐", "月の引力"]);
}

#[test]
fn the_context_size_sets_the_limit_unless_max_characters_does() {
    serve_pages("exa", json!([{"url": "https://a.test/", "highlights": ["x".repeat(9000)]}]));
    let length = |parameters| passages(parameters)[0].chars().count();
    assert_eq!(length(json!({})), 3000);
    assert_eq!(length(json!({"search_context_size": "low"})), 1000);
    assert_eq!(length(json!({"search_context_size": "high"})), 8000);
    assert_eq!(length(json!({"search_context_size": "low", "max_characters": 2000})), 2000);
}

#[test]
fn highlights_and_text_appear_only_when_wanted() {
    serve_pages("exa", json!([{"url": "https://a.test/", "highlights": ["best"], "text": "whole"}]));
    assert_eq!(passages(json!({})), ["best"]);
    assert_eq!(passages(json!({"include_text": true, "max_characters": 4})), ["best", "who…"]);
    assert!(passages(json!({"include_highlights": false})).is_empty());
}

#[test]
fn results_past_the_tenth_count_as_extra() {
    serve_many();
    for (parameters, results, extra) in
        [(json!({}), 5, 0), (json!({"max_results": 10}), 10, 0), (json!({"max_results": 13}), 13, 3)]
    {
        let expected = json!({
            "web_search_requests": 1, "web_search_results": results, "web_search_extra_results": extra,
        });
        assert_eq!(json!(search(parameters).unwrap().usage()), expected);
    }
}

#[test]
fn earlier_calls_use_up_the_requests_limits() {
    let requests = serve_many();
    let after = |counter: &str, amount| {
        let parameters = serde_json::from_value(json!({"max_total_results": 8, "max_uses": 2})).unwrap();
        web_search(
            "tides".into(),
            None,
            None,
            &Context::with_parameters(parameters).with_prior_usage(counter, amount),
        )
    };
    assert_fails(after("web_search_results", 8), "`max_total_results` is 8");
    assert_fails(after("web_search_requests", 2), "`max_uses` is 2");
    assert!(requests.borrow().is_empty());
    assert_eq!(sources(&after("web_search_requests", 1).unwrap()).len(), 5);
    assert_eq!(sources(&after("web_search_results", 5).unwrap()).len(), 3);
    assert_eq!(last_body(&requests)["numResults"], 3);
}

#[test]
fn an_empty_answer_suggests_dropping_the_recency() {
    serve_urls(&[]);
    let output = call(json!({"query": "tides", "recency": "day"}), json!({})).unwrap();
    assert_eq!(output.to_text(), "No results. Try fewer or different words, or leave out `recency`.");
}
