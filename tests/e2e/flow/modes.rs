//! The `[flow]` table.

use serde_json::json;

use super::world::{NO_WAITING, SECRET, World, call_in, read_secret, send, spy};
use crate::operating::{approve, waiting};

#[test]
fn each_mode_does_what_it_says() {
    for (mode, code, holds, sent) in [
        ("ask", "approval_required", json!(["undecided"]), 0),
        ("refuse", "denied", json!(["refused"]), 0),
        ("report", "ok", json!(["reported"]), 1),
        ("off", "ok", json!([]), 1),
    ] {
        let world = World::new(&format!("{NO_WAITING}[flow]\nmode = '{mode}'"));
        let server = world.stage.site.serve();
        call_in(&server, "c", read_secret()).expect("ok");
        let outcome = call_in(&server, "c", world.leak_in_url()).expect(code);
        let outcomes =
            outcome.receipt()["holds"].as_array().unwrap().iter().map(|hold| hold["outcome"].clone());
        assert_eq!(
            (outcomes.collect::<serde_json::Value>(), world.sink.requests().len()),
            (holds, sent),
            "{mode}"
        );
        waiting(&world.stage.site, usize::from(mode == "ask"));
        if mode == "report" {
            server.wait_for_log("would hold GET");
        }
    }
}

#[test]
fn strict_holds_every_write_and_every_effect_once_the_conversation_is_untrusted() {
    let world = World::new(&format!("{NO_WAITING}[flow]\nstrict = true"));
    let site = &world.stage.site;
    let safe = format!("{{ origin = '{}', safe_to_send = true }}]", world.forum.url);
    site.write(
        "toolcell.toml",
        site.read("toolcell.toml").replace(&format!("'{}']", world.forum.url), &safe),
    );
    let server = site.serve();
    let effects = [
        spy(json!([{"write": "/data/new"}])),
        spy(json!([{"keep": "key"}])),
        ("files_create", json!({"path": "/data/made", "file_text": "text"})),
        ("memory", json!({"command": "create", "path": "/memories/note", "file_text": "text"})),
        world.leak_in_comment(),
        world.leak_in_url(),
        spy(json!([{"remove": "/data/secret"}])),
    ];
    for (at, effect) in effects.iter().enumerate() {
        let conversation = format!("marked-{at}");
        call_in(&server, &conversation, world.read_page()).expect("ok");
        let held = call_in(&server, &conversation, effect.clone()).expect("approval_required");
        let refusal = &held.receipt()["refusals"][0];
        assert_eq!([&refusal["fix"], &refusal["fix_table"]], ["strict = false", "flow"]);
        assert_eq!(held.receipt()["writes"], json!([]));
    }
    assert_eq!(
        (std::fs::read_dir(site.path("data")).unwrap().count(), site.read("data/secret")),
        (1, SECRET.into())
    );
    world.assert_nothing_left();
    let reads = spy(
        json!([{"read": "/data/secret"}, {"recall": "key"}, send("GET", world.forum.at("/"), "nothing")]),
    );
    assert!(call_in(&server, "marked-0", reads).expect("ok").text().contains("[true,true,true]"));

    let write = waiting(site, effects.len()).remove(0);
    assert_eq!(write["flow"]["write"], "/data/new");
    approve(site, &write);
    call_in(&server, "marked-0", effects[0].clone()).expect("ok");
    assert_eq!(site.read("data/new"), SECRET);
    for (at, effect) in effects.into_iter().enumerate() {
        call_in(&server, &format!("unmarked-{at}"), effect).expect("ok");
    }
}

#[test]
fn past_max_conversations_a_result_that_would_mark_a_new_one_is_withheld() {
    let world = World::new("[flow]\nmax_conversations = 2");
    let server = world.stage.site.serve();
    for conversation in ["one", "two", "one"] {
        call_in(&server, conversation, read_secret()).expect("ok");
    }
    let withheld = call_in(&server, "three", read_secret()).expect("overloaded");
    assert!(withheld.text().contains("`max_conversations`") && !withheld.0.to_string().contains(SECRET));
}
