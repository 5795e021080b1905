//! The requests, bytes and time that one call may use.

use std::io;
use std::time::Duration;

use serde_json::json;

use super::origin::{Origin, Peer, Request};
use super::support::*;
use crate::harness::wait_until;

fn awkward(request: &Request, peer: &mut Peer) -> io::Result<()> {
    let pause = || std::thread::sleep(Duration::from_millis(10));
    match request.path() {
        "/silent" => peer.stay_silent(),
        "/stalled" => peer.start_chunks().and_then(|()| peer.stay_silent()),
        "/drip" => peer.start_chunks().and_then(|()| {
            loop {
                peer.chunk(b"x")?;
                pause();
            }
        }),
        "/drip-head" => peer.send("HTTP/1.1 200 OK\r\nx: ").and_then(|()| {
            loop {
                peer.send("x")?;
                pause();
            }
        }),
        "/continue" => loop {
            peer.send("HTTP/1.1 100 Continue\r\n\r\n")?;
            pause();
        },
        "/endless" => peer.start_chunks().and_then(|()| {
            loop {
                peer.chunk(&[b'x'; 300])?;
            }
        }),
        "/long-header" => peer.reply(200, &format!("x: {}\r\n", "x".repeat(256 << 10)), ""),
        "/many-headers" => peer.reply(200, &"x: x\r\n".repeat(1000), ""),
        "/short" => peer.send("HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nhalf").and(peer.hang_up()),
        "/hang-up" => peer.hang_up(),
        "/not-http" => peer.send("SSH-2.0\r\n\r\n"),
        _ => peer.reply(200, "", &"x".repeat(100)),
    }
}

#[test]
fn requests_are_counted_for_each_call() {
    let origin = Origin::plain(hello);
    let site = site(&(granting(&[&origin]) + "limits = { http_requests = 3 }"));
    let server = site.serve();
    server.call("net_fetch", json!({"url": origin.url, "times": 4})).fails("denied", "all the requests");
    assert_eq!(origin.requests().len(), 3);
    server.call("net_fetch", json!({"url": origin.url, "times": 3})).expect("ok");
}

#[test]
fn a_finished_request_leaves_nothing_in_the_calls_resource_table() {
    let origin = Origin::plain(hello);
    let site = site(&(granting(&[&origin]) + "limits = { http_requests = 600 }"));
    // More than the table holds.
    let input = raw(&origin, json!({"method": "PUT", "upload": "whole", "times": 600}));
    site.serve().call("net_raw", input).expect("ok");
    assert_eq!(origin.requests().len(), 600);
}

#[test]
fn bytes_are_summed_over_both_directions_and_all_requests_of_a_call() {
    let origin = Origin::plain(awkward);
    let site = site(&(granting(&[&origin]) + "limits = { http_bytes = 1000 }"));
    let server = site.serve();
    let post = |upload, times| {
        server
            .call("net_fetch", json!({"url": origin.url, "method": "POST", "upload": upload, "times": times}))
    };
    post(400, 2).expect("ok");
    post(401, 2).fails("denied", "the response is over the limit");
    post(1001, 1).fails("denied", "its body is over the limit");
}

#[test]
fn an_endless_body_in_either_direction_ends_at_the_byte_limit() {
    let origin = Origin::plain(awkward);
    let site = site(&(granting(&[&origin]) + "limits = { http_bytes = '100KiB' }"));
    let server = site.serve();
    fetch(&server, origin.at("/endless")).fails("denied", "the response is over the limit");
    let upload = raw(&origin, json!({"method": "PUT", "upload": "endless"}));
    server.call("net_raw", upload).fails("denied", "HttpRequestBodySize");
    origin.wait_until_all_are_closed();
    assert!(origin.requests().iter().all(|request| request.body.len() <= 100 << 10));
}

#[test]
fn a_slow_origin_ends_at_the_calls_timeout_whatever_the_guest_asks_for() {
    let origin = Origin::plain(awkward);
    let site = site(&(granting(&[&origin]) + "limits = { timeout = '300ms' }"));
    let server = site.serve();
    for path in ["/silent", "/stalled", "/drip", "/drip-head", "/continue"] {
        let ms = u64::MAX;
        let fields = json!({"path": path, "connect_ms": ms, "first_byte_ms": ms, "between_bytes_ms": ms});
        server.call("net_raw", raw(&origin, fields)).expect("timeout");
    }
    origin.wait_until_all_are_closed();
}

#[test]
fn a_guest_can_set_shorter_timeouts_and_is_told_which_one_passed() {
    let origin = Origin::plain(awkward);
    // It accepts connections and never answers a handshake.
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = mute.local_addr().unwrap().to_string();
    let site =
        site(&format!("http = ['{}', 'https://{address}']\nlimits = {{ timeout = '9s' }}", origin.url));
    let server = site.serve();
    for (fields, words) in [
        (json!({"tls": true, "authority": address, "connect_ms": 50}), "ConnectionTimeout"),
        (json!({"path": "/silent", "first_byte_ms": 50}), "HttpResponseTimeout"),
        (json!({"path": "/stalled", "between_bytes_ms": 50}), "ConnectionReadTimeout"),
    ] {
        server.call("net_raw", raw(&origin, fields)).fails("tool_error", words);
    }
    server
        .call("net_fetch", json!({"url": origin.at("/drip"), "timeout_ms": 100}))
        .fails("tool_error", "timed out");
    origin.wait_until_all_are_closed();
}

#[test]
fn a_client_that_goes_away_ends_its_calls_request() {
    let origin = Origin::plain(awkward);
    let site = site(&(granting(&[&origin]) + "limits = { timeout = '1h' }"));
    let server = site.serve();
    let client = server.begin_call("net_fetch", json!({"url": origin.at("/drip")}));
    wait_until("the request arrives", || origin.lines() == ["GET /drip"]);
    drop(client);
    origin.wait_until_all_are_closed();
}

#[test]
fn a_broken_response_is_an_error_that_says_how() {
    let origin = Origin::plain(awkward);
    let site = site(&granting(&[&origin]));
    let server = site.serve();
    for (path, words) in [
        ("/long-header", "headers are too large"),
        ("/many-headers", "headers are too large"),
        ("/short", "ended before the response did"),
        ("/hang-up", "ended before the response did"),
        ("/not-http", "did not answer in valid HTTP"),
    ] {
        fetch(&server, origin.at(path)).fails("tool_error", words);
    }
}

#[test]
fn a_flood_of_request_headers_fails_before_it_is_sent() {
    let origin = Origin::plain(hello);
    let site = site(&granting(&[&origin]));
    let server = site.serve();
    let with = |count| {
        let headers: Vec<_> = (0..count).map(|index| [format!("x-{index}"), "x".repeat(1000)]).collect();
        server.call("net_fetch", json!({"url": origin.url, "headers": headers}))
    };
    with(70).expect("crashed");
    assert_eq!(origin.connections(), 0);
    with(50).expect("ok");
}
