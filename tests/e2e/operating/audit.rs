//! Every call leaves a record.

use std::collections::HashSet;
use std::io::Read;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{amend, call_as, records};
use crate::doors::mcp::Mcp;
use crate::doors::support::*;
use crate::harness::{Site, wait_until};

fn digest(input: &Value) -> String {
    format!("sha256:{:x}", Sha256::digest(input.to_string()))
}

#[test]
fn every_call_is_recorded_by_the_time_its_process_ends_and_can_be_filtered() {
    let site = Site::new(&format!("{ECHO}{RAW}[callers.a]\nkey = 'a'\ntools = ['*']"));
    let (mut server, input) = (site.serve(), json!({"text": "private words"}));
    let first = call_as(&server, "a", "echo", input.clone());
    call_as(&server, "a", "echo", json!({})).expect("invalid_input");
    Mcp::with_key(&server, "a").call("echo", input.clone());
    server.terminate();
    server.wait_for_exit();
    site.run(&["call", "raw_act"]).expect(0);

    let all = records(&site, &[]);
    let brief = |record: &Value| {
        format!("{} {} {}", record["caller"], record["tool"], record["outcome"]).replace('"', "")
    };
    assert_eq!(
        all.iter().map(brief).collect::<Vec<_>>(),
        ["a echo ok", "a echo invalid_input", "a echo ok", " raw_act ok"]
    );
    assert_eq!((&all[0]["receipt"], &all[0]["input_digest"]), (first.receipt(), &json!(digest(&input))));
    assert!(!json!(all).to_string().contains("private"));

    let call_id = first.receipt()["call_id"].as_str().unwrap();
    for (filters, expected) in [
        (&["--caller", ""][..], &all[3..]),
        (&["--plugin", "echo", "--limit", "2"], &all[1..3]),
        (&["--outcome", "INVALID_INPUT"], &all[1..2]),
        (&["--call", call_id], &all[..1]),
        (&["--since", "1h", "--until", all[3]["time"].as_str().unwrap()], &all[..3]),
        (&["--until", "2020-01-01"], &[]),
    ] {
        assert_eq!(records(&site, filters), expected, "{filters:?}");
    }
    assert_has(&site.run(&["audit"]).expect(0).stdout, call_id);
    assert_has(&site.run(&["audit", "--since", "soon"]).expect(2).stderr, "an age such as 2h");
}

#[test]
fn input_is_kept_on_request_and_the_oldest_records_make_room() {
    let site = Site::new(&format!("{ECHO}[audit]\ninput = true\nsize = '1MiB'\n"));
    let server = site.serve();
    let input = |n: usize| json!({"text": format!("{n}\u{202e}{}", "x".repeat(300_000))});
    (0..5).for_each(|n| drop(server.call("echo", input(n))));
    let inputs = || records(&site, &[]).iter().map(|record| record["input"].clone()).collect::<Vec<_>>();
    wait_until("the audit is pruned", || inputs() == [input(2), input(3), input(4)]);
    assert!(site.run(&["audit", "--json"]).stdout.is_ascii());
    amend(&site, &server, "size = '1MiB'", "keep = '1ms'");
    wait_until("the audit is empty", || inputs().is_empty());
}

#[test]
fn a_call_with_side_effects_is_recorded_before_it_runs_and_when_its_client_goes() {
    let site = with_board(&format!("{RAW}limits = {{ timeout = '1h' }}"));
    let server = site.serve();
    // It claims to be read-only, and has a directory to write in.
    let running = server.begin_call("raw_say", json!({"mark": "begun", "wait_for": "never"}));
    wait_for_mark(&site, "begun");
    assert_eq!(records(&site, &["--outcome", "started"]).len(), 1);
    drop(running);
    wait_until("its end is recorded", || records(&site, &["--outcome", "cancelled"]).len() == 1);
    assert_eq!(records(&site, &[]).len(), 1);
}

#[test]
fn after_a_kill_under_load_every_side_effect_is_in_the_audit() {
    let site = with_board(RAW);
    for round in 0..3 {
        let server = site.serve();
        let address = server.address;
        std::thread::scope(|threads| {
            for client in 0..8 {
                threads.spawn(move || {
                    for n in 0.. {
                        let input = json!({"mark": format!("{round}-{client}-{n}")});
                        let sent = crate::harness::begin_call_at(address, "raw_act", &input);
                        if !sent
                            .and_then(|mut reply| reply.read_to_end(&mut Vec::new()))
                            .is_ok_and(|read| read > 0)
                        {
                            return;
                        }
                    }
                });
            }
            wait_until("there is load", || site.read("data/board").split(' ').count() > 150 * (round + 1));
            drop(server);
        });
    }
    let recorded: HashSet<_> =
        records(&site, &[]).iter().map(|record| record["input_digest"].clone()).collect();
    for word in site.read("data/board").split_whitespace() {
        assert!(recorded.contains(&json!(digest(&json!({"mark": word})))), "{word} ran, and has no record");
    }
    assert!(!records(&site, &["--outcome", "started"]).is_empty());
}
