//! `budget` and `user_budget`. The vendor counts three tokens of output for each round.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::support::*;
use crate::bridges::servers::call_with;
use crate::gateway::{Api, Client, Stage, assert_has, call};
use crate::harness::{Server, Site, keep_clear_of_midnight, wait_until};

const KEY: (&str, &str) = ("x-api-key", "the-key-of-the-app");

fn caller(budgets: &str) -> String {
    keep_clear_of_midnight();
    format!(
        "[admin]\ntoken = 'the-token-of-the-operator'\n[callers.app]\nkey = '{}'\ntools = ['*']\n{budgets}\n",
        KEY.1
    )
}

fn client(server: &Server, user: &str) -> Client {
    Client::new(server, Api::Chat, false).with_header(KEY.0, KEY.1).with_header("toolcell-user", user)
}

/// A plan whose every round costs 100 tokens.
fn rounds(count: usize) -> Value {
    let round = |n| json!({"tokens": 97, "calls": [call("echo", &format!("round {n}"))]});
    (1..count).map(round).chain([json!({"tokens": 97, "text": "The answer."})]).collect()
}

fn spending(site: &Site, flags: &[&str]) -> Vec<Value> {
    let printed = site.run(&[&["audit", "--spending", "--json"], flags].concat()).expect(0).stdout;
    printed.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn total(site: &Site) -> u64 {
    let rows = spending(site, &[]);
    rows.iter()
        .flat_map(|row| [&row["input_tokens"], &row["output_tokens"]])
        .map(|it| it.as_u64().unwrap())
        .sum()
}

#[test]
fn past_a_budget_the_answer_is_429_also_after_a_restart() {
    let stage = Stage::new(&caller("budget = '300/day'"));
    assert_eq!(client(&stage.site.serve(), "user-1").say(rounds(3)).text(), "The answer.");
    let server = stage.site.serve();
    for client in Client::all(&server) {
        let answer = client.with_header(KEY.0, KEY.1).write(rounds(1)).send();
        let answer = answer.fails(429, "this caller's budget of 300 tokens per day is spent. Try again in ");
        let until = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
            + answer.header("retry-after").parse::<u64>().unwrap();
        assert!(until % 86_400 < 120 && answer.header("x-should-retry") == "false", "{answer:?}");
    }
    assert_eq!(stage.vendor.bodies().len(), 3);
    call_with(&server, &[KEY], "echo", json!({"text": "Tools that ask no model still run."})).expect("ok");
    edit(&stage.site, "300/day", "301/month");
    server.wait_for_log("reloaded");
    client(&server, "user-1").say(rounds(1));
}

#[test]
fn each_user_has_a_budget_and_naming_none_is_no_way_around_it() {
    let stage = Stage::new(&caller("user_budget = '100/day'"));
    let server = stage.site.serve();
    let unnamed = Client::new(&server, Api::Chat, false).with_header(KEY.0, KEY.1);
    for mut client in [client(&server, "user-1"), unnamed.clone().with("user", "user-2".into()), unnamed] {
        client.say(rounds(1));
        client.write(rounds(1)).send().fails(429, "this user's budget of 100 tokens per day");
    }
    let spent = |user: Value| json!({"caller": "app", "input_tokens": 97, "output_tokens": 3, "user": user});
    assert_eq!(
        spending(&stage.site, &["--caller", "app"]),
        [Value::Null, "user-1".into(), "user-2".into()].map(spent)
    );
    assert_eq!(spending(&stage.site, &["--user", "user-2", "--since", "1m"]), [spent("user-2".into())]);
    assert_eq!(spending(&stage.site, &["--until", "2h"]), [Value::Null; 0]);
    assert_has(&stage.site.run(&["forget", "--user", "user-1"]).expect(0).stdout, &["Hours of spending: 1"]);
    assert_eq!((spending(&stage.site, &["--user", "user-1"]).len(), total(&stage.site)), (0, 300));
}

#[test]
fn a_loop_that_runs_out_ends_in_a_valid_answer_and_its_conversation_goes_on() {
    let stage = Stage::one_api_each("", &caller("user_budget = '150/day'"));
    let (server, mut clients) = (stage.site.serve(), Vec::new());
    for (n, (client, _)) in Client::pairs(&server).into_iter().enumerate() {
        let mut client = client.with_header(KEY.0, KEY.1).with_header("toolcell-user", &format!("user-{n}"));
        let answer = client.say(rounds(5));
        assert_has(&answer.text(), &["The model was stopped", "budget of 150 tokens per day is spent"]);
        assert_eq!(
            (answer.ending(), answer.output_tokens(), stage.vendor.take_bodies().len()),
            ("done", &json!(6), 2)
        );
        let usage = &answer.body["usage"];
        assert!(usage["prompt_tokens"] != 0 && usage["input_tokens"] != 0, "{usage}");
        if client.api == Api::Responses {
            let mut chained = client.clone().with("previous_response_id", answer.body["id"].clone());
            chained.history.clear();
            clients.push(chained);
        }
        clients.push(client);
    }
    let format = json!({"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "object", "properties": {}}}});
    let mut structured =
        client(&server, "structured").with("model", "chat-only".into()).with("response_format", format);
    assert_eq!(structured.say(rounds(5)).ending(), "cut off");
    edit(&stage.site, "150/day", "1_000_000/day");
    server.wait_for_log("reloaded");
    for mut client in clients {
        assert_has(&client.say(json!([{"recite": true}])).text(), &["round 1", "round 2"]);
    }
}

#[test]
fn what_a_plugin_spends_counts_and_shows_in_its_receipt_and_the_metrics() {
    let advisor = "[plugins.advisor]\nsource = 'builtin:advisor'\nmodels = ['model']\n";
    let stage = Stage::new(&(caller("budget = '200/day'") + advisor));
    let server = stage.site.serve();
    let ask = || call_with(&server, &[KEY], "advisor", json!({"prompt": rounds(1).to_string()}));
    client(&server, "user-1").say(rounds(1));
    assert_eq!(ask().expect("ok").receipt()["model_tokens"], json!({"input": 97, "output": 3}));
    assert_has(&ask().text(), &["this caller's budget of 200 tokens per day is spent"]);
    client(&server, "user-1").write(rounds(1)).send().fails(429, "is spent");
    assert_eq!(stage.vendor.bodies().len(), 2);
    let metrics =
        crate::observing::scrape::fetch(&server, &[("authorization", "Bearer the-token-of-the-operator")]).2;
    assert_has(
        &metrics.replace('"', ""),
        &[
            "toolcell_model_tokens_total{caller=app,source=gateway,direction=input} 97\n",
            "toolcell_model_tokens_total{caller=app,source=plugin,direction=output} 3\n",
            "toolcell_budget_refusals_total{caller=app} 2\n",
            "toolcell_budget_tokens{caller=app} 200\n",
            "toolcell_budget_spent_tokens{caller=app} 200\n",
        ],
    );
    assert_has(
        &stage.site.run(&["audit", "--spending"]).stdout,
        &["app ", " 200 tokens ", " 194 in ", " 6 out"],
    );
}

#[test]
fn a_client_that_leaves_before_the_usage_comes_still_spends() {
    let stage = Stage::new(&caller("budget = '1000/day'"));
    let server = stage.site.serve();
    let mut leaving = client(&server, "user-1").with("stream", true.into());
    drop(leaving.write(json!([{"text": "Begun.", "hold": true, "padding": "a".repeat(4000)}])).open());
    wait_until("its tokens are counted", || total(&stage.site) > 1000);
    stage.vendor.set_released(true);
    client(&server, "user-2").write(rounds(1)).send().fails(429, "is spent");
}

#[test]
fn a_client_that_leaves_spends_the_input_that_the_upstream_has_reported() {
    let stage = Stage::new(&caller("budget = '1000/day'"));
    let server = stage.site.serve();
    let mut leaving = Client::new(&server, Api::Anthropic, true).with_header(KEY.0, KEY.1);
    let mut stream = leaving
        .write(json!([{"text": "Begun.", "hold": true, "tokens": 150_000}]))
        .open()
        .into_body()
        .into_reader();
    let mut seen = String::new();
    while !seen.contains("content_block") {
        let mut byte = [0];
        std::io::Read::read_exact(&mut stream, &mut byte).unwrap();
        seen.push(byte[0].into());
    }
    drop(stream);
    wait_until("its tokens are counted", || total(&stage.site) >= 150_000);
    stage.vendor.set_released(true);
}

#[test]
fn a_try_that_the_upstream_refuses_costs_nothing_and_callers_without_a_budget_are_counted_too() {
    let stage = Stage::new(&caller(""));
    let mut server = stage.site.serve();
    let mut plan = rounds(2);
    plan[1]["fail"] = json!([529, "event", "drop"]);
    client(&server, "user-1").with("stream", true.into()).say(plan);
    server.terminate();
    server.wait_for_exit();
    assert_eq!((total(&stage.site), stage.vendor.bodies().len()), (200, 5));
}

#[test]
fn two_replicas_overspend_by_no_more_than_the_rounds_in_flight() {
    const CLIENTS: usize = 6;
    let stage = Stage::new(&caller("budget = '5_000/day'"));
    let cluster = crate::replicas::share(&stage.site);
    let replicas = [stage.site.serve(), stage.site.serve()];
    std::thread::scope(|scope| {
        for (n, server) in replicas.iter().cycle().take(CLIENTS).enumerate() {
            let client = client(server, &format!("user-{n}"));
            scope.spawn(move || {
                let mut answers = (0..30).map(|_| client.clone().write(rounds(3)).send());
                answers.find(|it| it.status != 200).unwrap().fails(429, "is spent");
            });
        }
    });
    let asked = stage.vendor.bodies().len();
    assert!((50..50 + CLIENTS).contains(&asked), "{asked} rounds");
    assert_eq!(total(&stage.site), 100 * asked as u64);

    edit(&stage.site, "5_000/day", "1_000_000/day");
    replicas[0].wait_for_log("reloaded");
    let config: toml::Table = stage.site.read("toolcell.toml").parse().unwrap();
    cluster.sql(config["database"].as_str().unwrap(), "ALTER TABLE spending RENAME TO broken");
    client(&replicas[0], "user-1").write(rounds(1)).send().fails(503, "cannot read this caller's budget");
}
