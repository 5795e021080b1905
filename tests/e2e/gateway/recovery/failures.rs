//! Upstreams that fail, and clients that retry or go away.

use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use crate::gateway::client::{assert_has, runs};
use crate::gateway::{Api, Client, Stage, call, streamed_text};
use crate::harness::wait_until;
use crate::network::origin::Origin;

#[test]
fn a_first_rounds_error_keeps_its_status_and_body_and_is_the_clients_to_retry() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let answer =
            client.write(json!([{"fail": [529], "name": client.name()}])).send().fails(529, "Overloaded");
        let headers =
            ["request-id", "retry-after-ms", "x-should-retry", "set-cookie"].map(|name| answer.header(name));
        assert_eq!(
            (headers, &answer.body["error"]["type"]),
            (["req_1", "1", "", ""], &json!("overloaded_error"))
        );
        assert_eq!(stage.vendor.take_bodies().len(), 1);
    }
}

#[test]
fn a_transient_failure_in_mid_loop_is_retried_by_the_host() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let fail = if client.streams() { json!(["event", 429, 500]) } else { json!(["drop", 429, 500]) };
        let answer = client.say(json!([{"text": "One.", "calls": [call("net_count", &client.name())]}, {"text": "Two.", "fail": fail}]));
        assert_eq!((answer.text().as_str(), answer.output_tokens()), ("One.\n\nTwo.", &json!(6)));
        assert_eq!((stage.vendor.take_bodies().len(), runs(&server, &client.name())), (5, 1));
    }
}

#[test]
fn a_lasting_failure_tells_the_sdk_not_to_retry_and_a_retry_anyway_runs_nothing_again() {
    let stage = Stage::new("retries = 1");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let count = json!({"think": true, "calls": [call("net_count", &client.name())]});
        client.write(json!([count, count, {"think": true, "recite": true, "fail": [529, 529, 400]}]));
        for (status, requests) in [(529, 4), (400, 1)] {
            let failed = client.send();
            assert_eq!(stage.vendor.take_bodies().len(), requests);
            if failed.events.is_empty() {
                assert_eq!(failed.fails(status, "Overloaded").header("x-should-retry"), "false");
            } else {
                failed.fails(200, "Overloaded");
            }
        }
        client.settings["stream"] = (!client.streams()).into();
        client.settings["stream_options"] = json!({"include_usage": true});
        let mut again = client.clone();
        assert_has(&client.send().ok().text(), &["\n1\n", "\n2\n"]);
        assert_has(
            client.say(json!([])).header("toolcell-history"),
            &["restored=1, missing=0, thinking-dropped=0"],
        );

        // The answer may have been lost on its way. Without the header, it is a new request.
        let mut retry = Client { headers: vec![("x-stainless-retry-count", "1")], ..again.clone() };
        assert_has(&retry.send().ok().text(), &["\n1\n", "\n2\n"]);
        assert_has(&again.send().ok().text(), &["\n3\n", "\n4\n"]);
        stage.vendor.take_bodies();
    }
}

#[test]
fn a_stream_that_fails_after_showing_text_ends_in_an_error_event() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for api in Api::ALL {
        for (failure, words) in
            [("late event", "Overloaded"), ("late drop", "the stream ended before the reply did")]
        {
            let mut client = Client::new(&server, api, true);
            let step = json!({"text": "Half of it.", "fail": [failure], "calls": [call("net_count", &format!("{api:?}"))]});
            let answer = client.write(json!([step])).send().fails(200, words);
            let last = answer.events.last().unwrap();
            assert!(
                if api == Api::Responses {
                    last["type"] == "response.failed"
                } else {
                    last["error"].is_object()
                },
                "{last}"
            );
            assert_eq!(stage.vendor.take_bodies().len(), 1);
        }
        assert_eq!(runs(&server, &format!("{api:?}")), 0);
    }
}

#[test]
fn a_silent_upstream_times_out() {
    let stage = Stage::new("timeout = '200ms'");
    let server = stage.site.serve();
    Client::new(&server, Api::Anthropic, false)
        .write(json!([{"fail": ["silence"]}]))
        .send()
        .fails(504, "within 200ms");
    stage.vendor.origin.wait_until_all_are_closed();
}

fn begin(client: &Client) -> TcpStream {
    let (mut stream, body) = (TcpStream::connect(client.address).unwrap(), client.body().to_string());
    write!(
        stream,
        "POST {} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n\r\n{body}",
        client.path(),
        body.len()
    )
    .unwrap();
    stream
}

#[test]
fn a_disconnect_ends_the_upstream_request() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let connection =
            begin(client.write(json!([{"calls": [call("echo", &client.name())]}, {"fail": ["silence"]}])));
        wait_until("the second round starts", || stage.vendor.bodies().len() == 2);
        drop(connection);
        stage.vendor.origin.wait_until_all_are_closed();
        assert_eq!(stage.vendor.take_bodies().len(), 2);
    }
}

#[test]
fn a_call_that_a_disconnect_or_a_kill_interrupted_is_not_run_again() {
    let slow = Origin::plain(|_, peer| peer.stay_silent());
    let stage =
        Stage::bare(&format!("[plugins.net]\nsource = '${{GUESTS}}/net.wasm'\nhttp = ['{}']", slow.url));
    let mut server = stage.site.serve();
    let cases = [(false, false), (true, false), (false, true), (true, true)];
    for (at, (is_killed, is_deferred)) in cases.into_iter().enumerate() {
        let mut client = Client::new(&server, Api::Anthropic, is_killed);
        let mut calls = vec![json!(["net_fetch", {"url": slow.at(&format!("/{at}"))}])];
        calls.extend(is_deferred.then(|| call("ask", "a")));
        client.write(json!([{"calls": calls}, {"recite": true}]));
        if is_deferred {
            let asked = client.send().ok();
            client.write_results(&asked);
        }
        let connection = begin(&client);
        wait_until("the tool runs", || slow.requests().len() == at + 1);
        if is_killed {
            drop(server);
            server = stage.site.serve();
        }
        drop(connection);
        slow.wait_until_all_are_closed();
        client.address = server.address;
        client.headers.extend((!is_killed).then_some(("x-stainless-retry-count", "1")));
        assert_has(&client.send().ok().text(), &["may or may not have taken effect"]);
        assert_eq!(slow.requests().len(), at + 1);
    }
}

#[test]
fn equal_requests_at_the_same_time_are_not_retries() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, true);
    client.write(json!([{"calls": [call("net_count", "twin")]}, {"text": "Held.", "hold": true}]));
    let _first = client.open();
    wait_until("the first is in its second round", || stage.vendor.bodies().len() == 2);
    let _second = client.open();
    wait_until("the second is too", || stage.vendor.bodies().len() == 4);
    assert_eq!(runs(&server, "twin"), 2);
    stage.vendor.set_released(true);
}

#[test]
fn a_declared_retry_waits_for_the_attempt_that_is_still_running() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, true);
    client.write(
        json!([{"text": "Held.", "hold": true, "calls": [call("net_count", "proxied")]}, {"recite": true}]),
    );
    let mut first = client.open();
    client.headers.push(("x-stainless-retry-count", "1"));
    // A retry that did not wait would have asked the model before its stream opened.
    let retry = client.open();
    assert_eq!(stage.vendor.bodies().len(), 1);
    stage.vendor.set_released(true);
    first.body_mut().read_to_string().unwrap();
    assert_has(&streamed_text(retry.into_body()), &["\n1\n"]);
    assert_eq!(runs(&server, "proxied"), 1);
}

#[test]
fn of_equal_requests_each_retry_goes_on_from_the_one_that_failed() {
    let stage = Stage::new("retries = 0");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Chat, false);
    client.write(json!([{"calls": [call("net_count", "equal")], "fail": [null, 529]}, {"recite": true}]));
    assert_has(&client.clone().send().ok().text(), &["\n1\n"]);
    client.send().fails(529, "Overloaded");
    client.headers.push(("x-stainless-retry-count", "1"));
    assert_has(&client.send().ok().text(), &["\n2\n"]);
}
