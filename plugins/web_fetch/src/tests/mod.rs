mod bodies;
mod content;
mod engines;
mod markdown;
mod paging;
mod scope;

use toolcell_sdk::serde_json::{Value, json};
use toolcell_sdk::testing::{self, HttpResponse, serve_http};
use toolcell_sdk::{ErrorKind, Result};

use crate::web_fetch;

const URL: &str = "https://site.test/docs/page";

fn call(input: Value, parameters: Value) -> Result<String> {
    testing::call_with_parameters::<web_fetch>(input, parameters).map(|output| output.to_text())
}

fn typed(media_type: &str, body: impl Into<Vec<u8>>) -> HttpResponse {
    HttpResponse::new(200).header("content-type", media_type).body(body)
}

fn serve(response: HttpResponse) {
    serve_http(move |_| Ok(response.clone()));
}

/// The result without its heading.
fn read(response: HttpResponse) -> Result<String> {
    serve(response);
    call(json!({"url": URL}), json!({})).map(|text| text.split_once("\n\n").unwrap().1.into())
}

fn markdown(html: &str) -> String {
    read(typed("text/html; charset=utf-8", html)).unwrap()
}

#[track_caller]
fn fails(outcome: Result<String>, words: &str) -> ErrorKind {
    let error = outcome.unwrap_err();
    assert!(error.message().contains(words), "expected {words:?} in: {error}");
    error.kind()
}
