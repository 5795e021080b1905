mod choice;
mod domains;
mod engines;
mod failures;
mod results;

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::{Value, json};
use toolcell_sdk::testing::{self, HttpRequest, HttpResponse};
use toolcell_sdk::{Content, Output, Result};

use crate::web_search;

type Requests = Rc<RefCell<Vec<HttpRequest>>>;

/// Lists `engines`, and gives every request the same answer.
fn serve(engines: &str, response: HttpResponse) -> Requests {
    testing::set_config("engines", engines);
    testing::set_config("searxng_url", "https://searx.test");
    let requests = Requests::default();
    let seen = Rc::clone(&requests);
    testing::serve_http(move |request| {
        seen.borrow_mut().push(request);
        Ok(response.clone())
    });
    requests
}

/// Every engine but Firecrawl has its pages under `results`.
fn serve_pages(engines: &str, pages: Value) -> Requests {
    serve(
        engines,
        HttpResponse::new(200).json(&json!({"results": pages, "success": true, "data": {"web": pages}})),
    )
}

fn serve_urls(urls: &[&str]) -> Requests {
    serve_pages("exa", urls.iter().map(|url| json!({"url": url})).collect())
}

fn call(input: Value, parameters: Value) -> Result<Output> {
    testing::call_with_parameters::<web_search>(input, parameters)
}

fn search(parameters: Value) -> Result<Output> {
    call(json!({"query": "tides"}), parameters)
}

fn sources(output: &Output) -> Vec<&str> {
    let sources = output.content().iter().filter_map(|content| match content {
        Content::SearchResult { source, .. } => Some(source.as_str()),
        _ => None,
    });
    sources.collect()
}

fn last_body(requests: &Requests) -> Value {
    serde_json::from_slice(&requests.borrow().last().unwrap().body).unwrap()
}

fn last_url(requests: &Requests) -> String {
    requests.borrow().last().unwrap().url.clone()
}

#[track_caller]
fn assert_fails(outcome: Result<Output>, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.message().contains(words), "{words:?} is not in: {error}");
    assert!(error.usage().is_empty());
}
