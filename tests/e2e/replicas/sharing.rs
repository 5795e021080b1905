//! Two replicas behind nginx act as one host.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::sync::Mutex;

use serde_json::{Value, json};

use super::balancer::Balancer;
use super::share;
use crate::doors::support::{RAW, mark, wait_for_mark, with_board};
use crate::gateway::{Api, Client, Stage, assert_has, call, runs};
use crate::harness::{Outcome, Site, wait_until};
use crate::operating::{records, waiting};

#[test]
fn a_conversation_begun_on_one_replica_goes_on_on_the_other() {
    let stage = Stage::new("");
    let _database = share(&stage.site);
    let (one, two) = (stage.site.serve(), stage.site.serve());
    let nginx = Balancer::start(&stage.site, [&one, &two]);
    for client in Client::all(&one) {
        let (name, mut client) = (client.name(), Client { address: nginx.address, ..client });
        let mixed = json!({"think": true, "calls": [call("net_count", &name), call("ask", "a")]});
        let asked =
            client.say(json!([{"think": true, "calls": [call("echo", "hidden")]}, mixed, {"recite": true}]));
        let answer = client.write_results(&asked).send().ok();
        assert_ne!(asked.header("replica"), answer.header("replica"));
        assert_eq!(answer.header("toolcell-history"), "restored=1, missing=0, thinking-dropped=0");
        assert_has(&answer.text(), &["hidden", "\n1\n", "theirs"]);
        assert_eq!(runs(&one, &name), 1);
    }

    let mut client = Client { address: nginx.address, ..Client::new(&one, Api::Chat, true) };
    let held = client.write(json!([{"text": "H", "hold": true}])).open();
    let mut lines = BufReader::new(held.into_body().into_reader()).lines();
    assert!(lines.any(|line| line.unwrap().contains(r#""H""#)), "nginx passes a stream on before it ends");
    stage.vendor.set_released(true);
}

#[test]
fn an_approval_asked_for_on_one_replica_is_given_and_used_on_the_other() {
    const TOKEN: &str = "the-operators-token";
    let site = with_board(&format!("{RAW}approval = ['act']\n[admin]\ntoken = '{TOKEN}'"));
    let _database = share(&site);
    let (one, two) = (site.serve(), site.serve());
    let nginx = Balancer::start(&site, [&one, &two]);
    let act = |word: &str| nginx.post("/v1/tools/raw_act", &[], &json!({"mark": word})).unwrap();
    let approve = || {
        let path = format!("/admin/approvals/{}/approve", waiting(&site, 1)[0]["id"].as_str().unwrap());
        nginx.post(&path, &[("authorization", &format!("Bearer {TOKEN}"))], &json!({})).unwrap()
    };
    std::thread::scope(|threads| {
        let waits = threads.spawn(|| act("waited"));
        let (decided, ran) = (approve(), waits.join().unwrap());
        assert_ne!(decided.replica, ran.replica);
        Outcome(ran.body).expect("ok");
    });

    let _cut_off = one.begin_call("raw_act", json!({"mark": "moved"}));
    waiting(&site, 1);
    drop(one);
    approve();
    Outcome(act("moved").body).expect("ok");
    assert_eq!(site.read("data/board"), "waited moved ");
}

#[test]
fn an_idempotency_key_holds_across_replicas() {
    let site = with_board(&format!("{RAW}limits = {{ timeout = '1h' }}"));
    let _database = share(&site);
    let (one, two) = (site.serve(), site.serve());
    let nginx = Balancer::start(&site, [&one, &two]);
    let input = json!({"mark": "begun", "wait_for": "go"});
    let send = || nginx.post("/v1/tools/raw_act", &[("idempotency-key", "k")], &input).unwrap();
    let mut replies = std::thread::scope(|threads| {
        let requests = [(); 4].map(|()| threads.spawn(send));
        wait_for_mark(&site, "begun");
        mark(&site, "go");
        Vec::from(requests.map(|request| request.join().unwrap()))
    });
    replies.extend([send(), send()]);
    assert_ne!(replies[4].replica, replies[5].replica);
    assert!(replies.iter().all(|reply| reply.body == replies[0].body && reply.body["is_error"] == false));
    assert_eq!(site.read("data/board"), "begun go ");
}

#[test]
fn killing_a_replica_under_load_loses_no_acknowledged_write() {
    let site = Site::new("[plugins.net]\nsource = '${GUESTS}/net.wasm'\nkv = true");
    let _database = share(&site);
    let (one, two) = (site.serve(), site.serve());
    let nginx = Balancer::start(&site, [&one, &two]);
    let (killed, acknowledged) = (one.address.to_string(), Mutex::new(Vec::new()));
    let count = || acknowledged.lock().unwrap().len();
    let write = |client| {
        for key in (0..1000).map(|n| format!("{client}-{n}")).take_while(|_| count() < 400) {
            let reply = nginx.post("/v1/tools/net_set", &[], &json!({"key": key, "value": "v"}));
            let reply = reply.filter(|reply| reply.body["is_error"] == false);
            acknowledged.lock().unwrap().extend(reply.map(|reply| (key, reply)));
        }
    };
    std::thread::scope(|threads| {
        for client in 0..8 {
            threads.spawn(move || write(client));
        }
        wait_until("there is load", || count() > 100);
        drop(one);
    });
    let stored: HashSet<String> = serde_json::from_str(&two.call("net_keys", json!({})).text()).unwrap();
    let recorded: Vec<Value> = records(&site, &["--tool", "net_set"]);
    let calls: HashSet<_> = recorded.iter().map(|record| &record["call_id"]).collect();
    let acknowledged = acknowledged.into_inner().unwrap();
    assert!(acknowledged.len() >= 400 && acknowledged.iter().any(|(_, reply)| reply.replica == killed));
    for (key, reply) in acknowledged {
        assert!(stored.contains(&key) && calls.contains(&reply.body["receipt"]["call_id"]), "{key} is lost");
    }
    assert!(calls.len() == recorded.len() && calls.len() >= stored.len());
}

#[test]
fn add_looks_for_a_removed_plugins_storage_in_the_shared_database() {
    let site = Site::new("");
    let database = share(&site);
    let add = |grant| site.run(&["add", "${GUESTS}/net.wasm", "--grant", grant]);
    add("all").expect(0);
    site.run(&["call", "net_count", r#"{"key": "n"}"#]).expect(0);
    site.run(&["remove", "net"]).expect(0);
    assert_has(&add("all").expect(2).stderr, &["an earlier plugin `net` left storage"]);
    database.stop();
    assert_has(&add("all").expect(2).stderr, &["may have left storage"]);
    add("none").expect(0);
}
