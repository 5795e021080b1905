use std::io::Read;

use toolcell_sdk::serde_json::{Value, json};
use toolcell_sdk::testing::{HttpRequest, HttpResponse, serve_http};
use toolcell_sdk::{Error, ErrorKind, http};

const URL: &str = "https://a.test/path?key=hidden";

fn received(request: http::Request) -> HttpRequest {
    let (sender, receiver) = std::sync::mpsc::channel();
    serve_http(move |request| {
        sender.send(request)?;
        Ok(HttpResponse::new(204))
    });
    request.send().unwrap();
    receiver.try_recv().unwrap()
}

fn answered(response: HttpResponse) -> http::Response {
    serve_http(move |_| Ok(response.clone()));
    http::get(URL).send().unwrap()
}

#[test]
fn a_request_is_denied_until_a_handler_is_set() {
    assert_eq!(http::get(URL).send().unwrap_err().kind(), ErrorKind::Denied);
}

#[test]
fn a_handlers_error_is_that_of_the_request() {
    serve_http(|_| Err(Error::new("Down.")));
    assert_eq!(http::get(URL).send().unwrap_err(), Error::new("Down."));
}

#[test]
fn query_parameters_are_encoded_and_appended() {
    let request = received(http::get("https://a.test/?a=1#top").query("q", "x & é").query("page", 2));
    assert_eq!(request.url, "https://a.test/?a=1&q=x+%26+%C3%A9&page=2");
}

#[test]
fn json_sets_the_type_unless_it_is_given() {
    let request = received(http::post(URL).json(&json!({"a": 1})));
    assert_eq!(request.body, br#"{"a":1}"#);
    assert_eq!(request.header("Content-Type"), Some("application/json"));

    for request in [
        http::patch(URL).header("Content-Type", "x/y").json(&1),
        http::patch(URL).json(&1).header("Content-Type", "x/y"),
    ] {
        assert_eq!(received(request).header("content-type"), Some("x/y"));
    }
}

#[test]
fn the_stated_length_is_that_of_the_body() {
    for (request, length) in [
        (http::delete(URL).header("Content-Length", "9").body("é"), Some("2")),
        (http::request("put", URL), Some("0")),
        (http::get(URL), None),
    ] {
        assert_eq!(received(request).header("content-length"), length);
    }
}

#[test]
fn a_malformed_request_is_invalid_input_and_quotes_no_secret() {
    for request in [
        http::get("a.test/?key=hidden"),
        http::get("ftp://a.test/?key=hidden"),
        http::get("https://me:hidden@a.test/"),
        http::request("GET /", URL),
        http::get(URL).header("a b", "c"),
        http::get(URL).header("a", "hidden\r\nb: c").header("fine", "too"),
    ] {
        let error = request.send().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
        assert!(!error.message().contains("hidden"), "{error}");
    }
}

#[test]
fn headers_ignore_case_and_may_repeat() {
    let response = answered(HttpResponse::new(200).header("Link", "a").header("LINK", "b"));
    assert_eq!(response.header("LiNk"), Some("a"));
    assert_eq!(response.headers().collect::<Vec<_>>(), [("link", "a"), ("link", "b")]);
}

#[test]
fn text_replaces_what_is_not_utf8() {
    assert_eq!(answered(HttpResponse::new(200).body(*b"a\xFFb")).text().unwrap(), "a\u{FFFD}b");
}

#[test]
fn json_is_parsed_or_blamed_on_the_origin() {
    assert_eq!(answered(HttpResponse::new(200).json(&json!([1]))).json(), Ok(vec![1]));
    let error = answered(HttpResponse::new(200).body("<html>")).json::<Value>().unwrap_err();
    assert!(error.message().starts_with("The request to https://a.test failed"), "{error}");
}

#[test]
fn half_a_surrogate_pair_in_a_response_is_replaced() {
    let body = r#""\ude00 \\ud83d \ud83d\ude00 \ud83d""#;
    let expected = "\u{FFFD} \\ud83d 😀 \u{FFFD}".to_owned();
    assert_eq!(answered(HttpResponse::new(200).body(body)).json(), Ok(expected));
}

#[test]
fn a_body_can_be_read_in_parts() {
    let mut response = answered(HttpResponse::new(200).body("abcde").cut_short());
    let mut start = [0; 2];
    assert_eq!(response.read(&mut []).unwrap(), 0);
    response.read_exact(&mut start).unwrap();
    assert_eq!(&start, b"ab");
    assert_eq!(std::io::read_to_string(response.take(3)).unwrap(), "cde");
}

#[test]
fn a_body_cut_short_fails_on_every_later_read() {
    let mut response = answered(HttpResponse::new(200).body("abc").cut_short());
    assert!(response.read_to_end(&mut Vec::new()).is_err());
    let error = response.bytes().unwrap_err();
    assert!(error.message().contains("ended before the response did"), "{error}");
}

#[test]
fn only_a_status_from_400_is_an_error() {
    assert!(answered(HttpResponse::new(304)).error_for_status().is_ok());
    assert!(answered(HttpResponse::new(400)).error_for_status().is_err());
}

#[test]
fn a_rate_limit_says_how_long_to_wait() {
    let error = answered(HttpResponse::new(429).header("Retry-After", "7")).error_for_status().unwrap_err();
    assert_eq!(
        error.message(),
        "The request to https://a.test failed: the server answered with status 429. Try again in 7 s."
    );
}
