//! A retried request runs nothing again.

use std::io::Write;
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::doors::support::*;
use crate::gateway::{Client, Stage, call, runs};
use crate::harness::{Reply, Server};

const PATH: &str = "/v1/tools/raw_act";

fn post(server: &Server, path: &str, (caller, key): (&str, &str), body: &Value) -> Reply {
    server.request(
        "POST",
        path,
        &[("x-api-key", caller), ("idempotency-key", key)],
        body.to_string().as_bytes(),
    )
}

fn begin(server: &Server, key: &str, body: &Value) -> TcpStream {
    let (mut stream, body) = (TcpStream::connect(server.address).unwrap(), body.to_string());
    let head =
        format!("Host: {}\r\nIdempotency-Key: {key}\r\nContent-Length: {}", server.address, body.len());
    write!(stream, "POST {PATH} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
    stream
}

#[test]
fn a_retry_gets_the_first_reply_across_a_kill_and_only_from_its_own_caller() {
    let site = with_board(&format!(
        "{RAW}[callers.a]\nkey = 'a'\ntools = ['*']\n[callers.b]\nkey = 'b'\ntools = ['*']"
    ));
    let turn = response("anthropic", &[("raw_act", json!({"mark": "turn"}))]);
    let requests = [(PATH, "one", json!({"mark": "call"})), ("/v1/execute", "two", turn)];
    let send_all = |server: &Server, caller| {
        requests.each_ref().map(|(path, key, body)| post(server, path, (caller, key), body).ok())
    };
    let first = send_all(&site.serve(), "a");
    let server = site.serve();
    assert_eq!(send_all(&server, "a"), first);
    assert_eq!(site.read("data/board"), "call turn ");
    assert_ne!(send_all(&server, "b"), first);

    assert_refused(
        &post(&server, PATH, ("a", "one"), &json!({"mark": "other"})),
        422,
        "used for another request",
    );
    assert_refused(
        &post(&server, "/v1/tools/raw_say", ("a", "one"), &requests[0].2),
        422,
        "used for another request",
    );
    assert_refused(&post(&server, PATH, ("a", &"k".repeat(256)), &json!({})), 400, "1 to 255 bytes");
    assert_eq!(post(&server, PATH, ("nobody", "one"), &requests[0].2).status, 401);
    assert_eq!(site.read("data/board"), "call turn call turn ");
}

#[test]
fn a_retry_waits_for_a_first_request_whose_client_has_gone() {
    let site = with_board(&format!("{RAW}limits = {{ timeout = '1h' }}"));
    let (server, input) = (site.serve(), json!({"mark": "begun", "wait_for": "go"}));
    let first = begin(&server, "k", &input);
    wait_for_mark(&site, "begun");
    drop(first);
    std::thread::scope(|threads| {
        let retries = [(); 3].map(|()| threads.spawn(|| post(&server, PATH, ("", "k"), &input).ok()));
        mark(&site, "go");
        let replies = retries.map(|retry| retry.join().unwrap());
        assert!(
            replies.iter().all(|reply| *reply == replies[0] && reply["is_error"] == false),
            "{replies:?}"
        );
    });
    assert_eq!(site.read("data/board"), "begun go ");
}

#[test]
fn a_request_that_a_kill_interrupted_is_not_run_again() {
    let site = with_board(RAW);
    let (server, input) = (site.serve(), json!({"mark": "begun", "wait_for": "never"}));
    let _first = begin(&server, "k", &input);
    wait_for_mark(&site, "begun");
    drop(server);
    assert_refused(&post(&site.serve(), PATH, ("", "k"), &input), 409, "its tools may have run");
    assert_eq!(site.read("data/board"), "begun ");
}

#[test]
fn the_gateway_replays_a_success_and_asks_no_model() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut clients = Client::all(&server);
    for (client, key) in clients.iter_mut().zip(["1", "2", "3", "4", "5", "6"]) {
        client.headers.push(("idempotency-key", key));
        client.write(json!([{"calls": [call("net_count", "key")]}, {"recite": true}]));
    }
    let first: Vec<_> = clients.iter().map(|client| client.clone().send().ok().body).collect();
    drop(server);
    let server = stage.site.serve();
    for (mut client, first) in clients.into_iter().zip(first) {
        client.address = server.address;
        let again = client.send().ok();
        assert_eq!((again.header("idempotent-replayed"), &again.body), ("true", &first));
    }
    assert_eq!((stage.vendor.take_bodies().len(), runs(&server, "key")), (12, 6));
}
