use std::sync::mpsc::{Receiver, channel};

use toolcell_sdk::testing::{HttpRequest, HttpResponse, serve_http};
use toolcell_sdk::{ErrorKind, http};

const START: &str = "https://a.test/docs/start?key=hidden";

/// Redirects to each location in turn, then answers 200. Gives the requests that arrive.
fn redirect(status: u16, locations: &[&'static str]) -> Receiver<HttpRequest> {
    let (sender, receiver) = channel();
    let mut redirects: Vec<_> =
        locations.iter().rev().map(|to| HttpResponse::new(status).header("Location", to)).collect();
    serve_http(move |request| {
        sender.send(request)?;
        Ok(redirects.pop().unwrap_or(HttpResponse::new(200)))
    });
    receiver
}

#[test]
fn each_location_is_relative_to_the_hop_before() {
    let requests = redirect(302, &["next", "//b.test/x/y", "../z?q=1"]);
    assert_eq!(http::get(START).send().unwrap().url(), "https://b.test/z?q=1");
    assert_eq!(
        requests.try_iter().map(|request| request.url).collect::<Vec<_>>(),
        [START, "https://a.test/docs/next", "https://b.test/x/y", "https://b.test/z?q=1"]
    );
}

#[test]
fn see_other_and_a_moved_post_become_a_bare_get() {
    for (status, method) in [(301, "POST"), (302, "POST"), (303, "POST"), (303, "PUT")] {
        let requests = redirect(status, &["/next"]);
        http::request(method, START).json(&1).send().unwrap();
        let last = requests.try_iter().last().unwrap();
        assert_eq!((last.method.as_str(), last.body.len()), ("GET", 0), "{status} {method}");
        assert_eq!((last.header("content-type"), last.header("content-length")), (None, None));
    }
}

#[test]
fn other_redirects_keep_the_method_and_the_body() {
    for (status, method) in [(307, "POST"), (308, "POST"), (301, "PUT"), (302, "DELETE"), (303, "HEAD")] {
        let requests = redirect(status, &["/next"]);
        http::request(method, START).body("abc").send().unwrap();
        let second = requests.try_iter().nth(1).unwrap();
        assert_eq!((second.method.as_str(), &second.body[..]), (method, &b"abc"[..]), "{status}");
        assert_eq!(second.header("content-length"), Some("3"));
    }
}

#[test]
fn credentials_are_dropped_for_good_when_the_origin_changes() {
    for elsewhere in ["https://b.test/", "http://a.test/", "https://a.test:8443/"] {
        let requests = redirect(307, &["https://a.test:443/same", elsewhere, START]);
        let request = http::get(START).header("Authorization", "a").header("Cookie", "c");
        request.header("Accept", "*/*").send().unwrap();
        let sent = |request: HttpRequest| {
            ["authorization", "cookie", "accept"].map(|name| request.header(name).is_some())
        };
        assert_eq!(
            requests.try_iter().map(sent).collect::<Vec<_>>(),
            [[true; 3], [true; 3], [false, false, true], [false, false, true]],
            "{elsewhere}"
        );
    }
}

#[test]
fn ten_redirects_are_followed_and_no_more() {
    let _requests = redirect(302, &["/again"; 10]);
    assert_eq!(http::get(START).send().unwrap().status(), 200);

    let requests = redirect(302, &["/again"; 11]);
    assert!(http::get(START).send().unwrap_err().message().contains("too many times"));
    assert_eq!(requests.try_iter().count(), 11);
}

#[test]
fn with_a_limit_of_zero_the_redirect_is_the_response() {
    let _requests = redirect(301, &["/next"]);
    let response = http::get(START).redirects(0).send().unwrap();
    assert_eq!((response.status(), response.header("location")), (301, Some("/next")));
}

#[test]
fn it_takes_both_a_redirect_status_and_a_location() {
    for answer in [HttpResponse::new(302), HttpResponse::new(201).header("location", "/new")] {
        serve_http(move |_| Ok(answer.clone()));
        assert_eq!(http::get(START).send().unwrap().url(), START);
    }
}

#[test]
fn an_unusable_location_fails_without_another_request() {
    for location in ["ftp://b.test/", "https://me:word@b.test/", "https://["] {
        let requests = redirect(302, &[location]);
        assert_eq!(http::get(START).send().unwrap_err().kind(), ErrorKind::Failed);
        assert_eq!(requests.try_iter().count(), 1);
    }
}
