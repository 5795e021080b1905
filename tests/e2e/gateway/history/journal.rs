//! Hidden rounds come back on later requests.

use serde_json::{Value, json};

use crate::gateway::client::{assert_has, names, runs};
use crate::gateway::vendor::items;
use crate::gateway::{Api, Client, Stage, call};

fn hiding(secret: &str) -> Value {
    json!([{"think": true, "calls": [call("echo", secret)]}, {"think": true, "text": "Noted."}])
}

fn recite() -> Value {
    json!([{"think": true, "recite": true}])
}

#[test]
fn a_conversation_outlives_a_killed_host_and_a_changed_plugin() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut clients = Client::all(&server);
    for client in &mut clients {
        client.say(hiding(&client.name()));
    }
    let before = stage.vendor.take_bodies();
    drop(server);
    let config = stage.site.read("toolcell.toml").replace("[plugins.echo]", "[plugins.renamed]");
    stage.site.write("toolcell.toml", config);
    let server = stage.site.serve();
    for (mut client, before) in clients.into_iter().zip(before.chunks(2)) {
        client.address = server.address;
        let answer = client.say(json!([{"calls": [call("echo", "again")]}, {"think": true, "recite": true}]));
        assert_has(&answer.text(), &[&client.name(), "There is no tool named `echo`"]);
        assert_eq!(answer.header("toolcell-history"), "restored=1, missing=0, thinking-dropped=0");
        let (after, key) = (&stage.vendor.take_bodies()[0], client.api.history_key());
        assert_eq!(after["tools"], before[1]["tools"]);
        assert!(
            after[key].to_string().starts_with(before[1][key].to_string().trim_end_matches(']')),
            "not byte for byte"
        );
    }
    Client::new(&server, Api::Chat, false).say(json!([]));
    assert!(names(&stage.vendor.take_bodies()[0]["tools"]).contains(&"renamed_echo"));
}

#[test]
fn a_reply_is_known_by_its_text_alone() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let plan = json!([{"think": true, "text": "One.", "calls": [call("echo", "kept")], "name": client.name()}, {"think": true, "text": "Two."}]);
        client.say(plan.clone());
        let user =
            json!({"content": [{"type": "text", "text": plan.to_string()}], "role": "user", "name": null});
        client.history = vec![user, json!({"role": "assistant", "content": "One.Two."})];
        assert_has(&client.say(recite()).text(), &["kept"]);
        let sent = stage.vendor.take_bodies().pop().unwrap().to_string();
        assert!(
            !sent.contains("signature") && !sent.contains("encrypted"),
            "the client had dropped the thinking"
        );
    }
}

#[test]
fn an_expired_reply_goes_on_without_thinking_and_its_waiting_calls_never_run() {
    let stage = Stage::new("[gateway]\njournal_keep = '1ms'");
    let server = stage.site.serve();
    for mut client in Client::all(&server) {
        let mixed = json!({"think": true, "calls": [call("net_count", "lost"), call("ask", "a")]});
        let asked = client.say(json!([{"think": true, "calls": [call("echo", "x")]}, mixed]));
        std::thread::sleep(std::time::Duration::from_millis(5));
        let answer = client.write_results(&asked).say(recite());
        let dropped = usize::from(client.api != Api::Chat);
        assert_eq!(
            answer.header("toolcell-history"),
            format!("restored=0, missing=1, thinking-dropped={dropped}")
        );
        assert_eq!(answer.text(), "Results: theirs");
        assert_has(&stage.vendor.take_bodies().pop().unwrap().to_string(), &["may never have run"]);
    }
    assert_eq!(runs(&server, "lost"), 0);
}

#[test]
fn a_named_users_new_system_prompt_keeps_the_results_and_drops_the_thinking() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Anthropic, false).with("system", json!("It is noon."));
    client.settings["metadata"] = json!({"user_id": "u1"});
    client.say(hiding("kept"));
    let answer = client.with("system", json!("It is one o'clock.")).say(recite());
    assert_has(&answer.text(), &["kept"]);
    assert_eq!(answer.header("toolcell-history"), "restored=1, missing=0, thinking-dropped=1");
}

#[test]
fn conversations_that_look_alike_do_not_get_each_others_results() {
    let stage =
        Stage::new("[callers.a]\nkey = 'key-a'\ntools = ['*']\n[callers.b]\nkey = 'key-b'\ntools = ['*']");
    let server = stage.site.serve();
    let mut first = Client::new(&server, Api::Anthropic, false).with("system", json!("For the first user."));
    first.headers.push(("x-api-key", "key-a"));
    let mut second = first.clone().with("system", json!("For the second user."));
    let plan = json!([{"calls": [call("net_count", "alike")]}, {"text": "Noted."}]);
    first.say(plan.clone());

    let other_caller = Client { headers: vec![("x-api-key", "key-b")], ..first.clone() };
    let with_parameters = json!([{"type": "toolcell:datetime", "parameters": {"timezones": ["UTC"]}}]);
    let others = [
        other_caller,
        first.clone().with("metadata", json!({"user_id": "other"})),
        first.clone().with("system", json!("For a third.")),
        first.clone().with("tools", with_parameters),
        first.clone().with("prompt", json!({"variables": {"user": "other"}})),
    ];
    for mut other in others {
        assert_eq!(other.say(recite()).text(), "Results: ");
    }
    second.say(plan);
    assert_has(&first.say(recite()).text(), &["\n1\n"]);
    assert_has(&second.say(recite()).text(), &["\n2\n"]);
}

#[test]
fn the_oldest_records_make_room_for_new_ones() {
    let stage = Stage::new("[gateway]\njournal_size = '1MiB'");
    let server = stage.site.serve();
    let mut clients = vec![Client::new(&server, Api::Anthropic, false); 5];
    for (at, client) in clients.iter_mut().enumerate() {
        client.say(json!([{"think": true, "calls": [["echo", {"text": at.to_string(), "times": 200_000}]]}]));
    }
    assert_has(clients[4].say(json!([])).header("toolcell-history"), &["restored=1"]);
    assert_has(clients[0].say(json!([])).header("toolcell-history"), &["missing=1"]);
}

#[test]
fn the_prompt_cache_hits_across_more_hidden_blocks_than_a_marker_looks_back() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let marked = |plan: Value| json!({"role": "user", "content": [{"type": "text", "text": plan.to_string(), "cache_control": {"type": "ephemeral"}}]});
    let mut client = Client::new(&server, Api::Anthropic, true);
    client.history.push(marked(Value::from(vec![json!({"calls": vec![call("echo", "x"); 5]}); 3])));
    client.send().ok();

    client.history[0]["content"][0].as_object_mut().unwrap().shift_remove("cache_control");
    client.history.push(marked(json!([])));
    // Four tools, the question, and three rounds of five calls and five results.
    assert_eq!(client.clone().send().ok().body["usage"]["cache_read_input_tokens"], 4 + 1 + 30);

    client.history[1]["content"][0]["cache_control"] = json!({"type": "ephemeral", "ttl": "1h"});
    client.send().ok();
    let sent = stage.vendor.take_bodies().pop().unwrap();
    assert_eq!(items(&sent["messages"])[7]["content"][0]["cache_control"]["ttl"], "1h");
}

#[test]
fn previous_response_id_goes_on_from_the_last_round() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    for streams in [false, true] {
        let mut client = Client::new(&server, Api::Responses, streams);
        let after = |client: &mut Client, answer: &crate::gateway::client::Answer| {
            client.settings["previous_response_id"] = answer.body["id"].clone();
            client.history.clear();
        };
        let first = client.say(hiding("first"));
        after(&mut client, &first);
        let mixed = json!({"think": true, "calls": [call("echo", "waited"), call("ask", "a")]});
        let second = client.say(json!([{"calls": [call("echo", "second")]}, mixed, {"calls": [call("echo", "x")], "stop": "length"}]));
        assert_eq!(second.body["previous_response_id"], first.body["id"]);
        after(&mut client, &second);
        let third = client.write_results(&second).send().ok();
        after(&mut client, &third);
        assert_has(&client.say(recite()).text(), &["first", "second", "waited", "theirs", "cut off"]);

        let unstored =
            Client::new(&server, Api::Responses, streams).with("store", json!(false)).say(json!([]));
        after(&mut client, &unstored);
        let refused = client.write(json!([])).send().fails(400, "not found");
        assert_eq!(refused.body["error"]["code"], "previous_response_not_found");
    }
}

#[test]
fn responses_items_may_come_back_as_references() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Responses, false);
    client.say(hiding("referred"));
    client.history[1..]
        .iter_mut()
        .for_each(|item| *item = json!({"type": "item_reference", "id": item["id"]}));
    assert_has(&client.say(recite()).text(), &["referred"]);
    client.history[1]["id"] = "anothers".into();
    client.send().fails(400, "'anothers' not found");
}

#[test]
fn counting_tokens_restores_the_history_and_runs_nothing() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Anthropic, false);
    let asked = client.say(json!([{"calls": [call("echo", "hidden")]}, {"calls": [call("net_count", "counted"), call("ask", "a")]}]));
    let count = server.post("/v1/messages/count_tokens?beta=true", &client.write_results(&asked).body()).ok();
    let sent = stage.vendor.take_bodies().pop().unwrap();
    assert_eq!((&count["input_tokens"], items(&sent["messages"]).len()), (&json!(sent.to_string().len()), 5));
    assert_eq!(stage.vendor.origin.last().target(), "/v1/messages/count_tokens?beta=true");
    assert_eq!(runs(&server, "counted"), 0);
}

#[test]
fn a_plain_reply_that_the_client_has_respaced_goes_upstream_as_the_model_wrote_it() {
    let stage = Stage::new("");
    let server = stage.site.serve();
    let mut client = Client::new(&server, Api::Anthropic, false);
    client.say(json!([{"text": "One, two."}]));
    client.say(json!([{"think": true, "text": "Three."}]));
    for text in ["One, two.", "One,\ntwo. "] {
        client.history[1]["content"] = text.into();
        let answer = client.clone().say(recite());
        assert_eq!(answer.header("toolcell-history"), "restored=2, missing=0, thinking-dropped=0");
    }
}

#[test]
fn a_plain_reply_does_not_wait_for_its_record_but_the_next_request_and_a_stop_do() {
    // A reply that is only being recorded must leave its place to the next request.
    let stage = Stage::new("[gateway]\nconcurrency = 1");
    let mut server = stage.site.serve();
    let mut client = Client::new(&server, Api::Anthropic, false);
    client.say(json!([{"text": "One."}]));
    let database = rusqlite::Connection::open(stage.site.path(".toolcell/toolcell.db")).unwrap();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    client.say(json!([{"text": "Two."}]));
    let answer = std::thread::scope(|scope| {
        let next = scope.spawn(|| client.say(json!([{"think": true, "text": "Three."}])));
        // Lets the request arrive while the record waits. The test also passes if it comes later.
        std::thread::sleep(std::time::Duration::from_millis(300));
        database.execute_batch("COMMIT").unwrap();
        next.join().unwrap()
    });
    assert_has(answer.header("toolcell-history"), &["restored=2, missing=0"]);

    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    client.say(json!([{"text": "Four."}]));
    server.terminate();
    server.wait_for_log("stopping");
    database.execute_batch("COMMIT").unwrap();
    server.wait_for_exit();
    let server = stage.site.serve();
    client.address = server.address;
    assert_has(client.say(recite()).header("toolcell-history"), &["restored=4, missing=0"]);
}

#[test]
fn a_first_reply_and_one_with_thinking_are_on_record_before_they_are_sent() {
    let stage = Stage::new("");
    let mut server = stage.site.serve();
    let mut client = Client::new(&server, Api::Anthropic, false);
    for (at, plan) in
        [json!([{"text": "One."}]), json!([{"think": true, "text": "Two."}])].into_iter().enumerate()
    {
        client.say(plan);
        drop(server);
        server = stage.site.serve();
        client.address = server.address;
        let answer = client.clone().say(json!([{"think": true, "text": format!("Probe {at}.")}]));
        assert_has(answer.header("toolcell-history"), &[&format!("restored={}, missing=0", at + 1)]);
    }
}
