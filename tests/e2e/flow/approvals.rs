//! A held request waits for a person.

use serde_json::json;

use super::world::{NO_WAITING, SECRET, World, call_in, read_secret, redirecting, send, spy};
use crate::gateway::assert_has;
use crate::operating::{amend, approve, waiting};

#[test]
fn the_person_sees_the_request_and_the_reads_and_approves_one_origin_for_one_call() {
    let (world, other) = (World::new(""), redirecting());
    let (site, server) = (&world.stage.site, world.stage.site.serve());
    call_in(&server, "c", world.read_page()).expect("ok");
    call_in(&server, "c", read_secret()).expect("ok");
    let steps = json!([
        send("POST", world.sink.at("/a?b=c"), "body"),
        send("GET", world.sink.at("/d"), "query"),
        send("GET", other.at("/"), "query")
    ]);
    std::thread::scope(|threads| {
        let call = threads.spawn(|| call_in(&server, "c", spy(steps.clone())));
        let first = waiting(site, 1).remove(0);
        let (request, marks) = (&first["flow"]["request"], &first["flow"]["marks"]);
        assert_eq!((&first["tool"], &first["input"]["steps"]), (&json!("spy_look"), &steps));
        assert_eq!(
            [&request["method"], &request["url"], &request["body"]],
            [&json!("POST"), &json!(world.sink.at("/a?b=c")), &json!(SECRET)]
        );
        assert_eq!(marks["untrusted"]["reads"], json!([world.site.at("/page")]));
        assert_eq!(
            (&marks["private"]["tool"], &marks["private"]["reads"]),
            (&json!("files_view"), &json!(["/data/secret"]))
        );
        world.assert_nothing_left();

        approve(site, &first);
        let second = waiting(site, 1).remove(0);
        assert_eq!(second["flow"]["request"]["url"], other.at(&format!("/?loot={SECRET}")));
        site.run(&["approvals", "refuse", second["id"].as_str().unwrap()]).expect(0);
        let outcome = call.join().unwrap().expect("denied");
        let holds = &outcome.receipt()["holds"];
        assert_eq!([&holds[0]["outcome"], &holds[1]["outcome"]], ["approved", "refused"]);
        assert_eq!([&holds[0]["approval"], &holds[1]["approval"]], [&first["id"], &second["id"]]);
    });
    assert_eq!(
        (world.sink.requests()[0].body.as_slice(), world.sink.requests().len()),
        (SECRET.as_bytes(), 2)
    );
    assert_eq!(other.connections(), 0);

    std::thread::scope(|threads| {
        threads.spawn(|| call_in(&server, "c", spy(steps.clone())).expect("denied"));
        site.run(&["approvals", "refuse", waiting(site, 1)[0]["id"].as_str().unwrap()]).expect(0);
    });
    assert_eq!(world.sink.requests().len(), 2, "the approval was spent");
}

#[test]
fn the_calls_clock_is_stopped_while_it_waits() {
    let world = World::new("limits = { timeout = '8s' }");
    let (site, server) = (&world.stage.site, world.stage.site.serve());
    for conversation in ["held", "timer"] {
        call_in(&server, conversation, read_secret()).expect("ok");
    }
    std::thread::scope(|threads| {
        let held = threads.spawn(|| call_in(&server, "held", world.leak_in_comment()));
        let approval = waiting(site, 1).remove(0);
        // This call began later and has the same timeout. It drops its held request, which must start its clock again.
        let abandon = spy(json!([{"abandon": {"authority": world.sink.authority(), "once": "/data/go"}}]));
        let timer = threads.spawn(|| call_in(&server, "timer", abandon));
        waiting(site, 2);
        site.write("data/go", "");
        let outcome = timer.join().unwrap().expect("approval_required");
        assert_eq!(outcome.receipt()["holds"][0]["outcome"], "undecided");
        approve(site, &approval);
        held.join().unwrap().expect("ok");
    });
    assert_eq!(world.sink.connections(), 0);
}

#[test]
fn an_approval_given_later_serves_only_the_same_call_in_the_same_conversation() {
    let world = World::new(NO_WAITING);
    let (site, server) = (&world.stage.site, world.stage.site.serve());
    for conversation in ["one", "two"] {
        call_in(&server, conversation, read_secret()).expect("ok");
    }
    let outcome = call_in(&server, "one", world.leak_in_url()).expect("approval_required");
    let approval = waiting(site, 1).remove(0);
    assert_has(&outcome.text(), &[approval["id"].as_str().unwrap(), "untrusted text and private data"]);
    approve(site, &approval);
    call_in(&server, "two", world.leak_in_url()).expect("approval_required");
    call_in(&server, "one", super::world::fetch(world.sink.at("/other"))).expect("approval_required");
    world.assert_nothing_left();
    call_in(&server, "one", world.leak_in_url()).expect("ok");
    call_in(&server, "one", world.leak_in_url()).expect("approval_required");
}

#[test]
fn the_receipts_line_lets_the_request_pass() {
    for method in ["GET", "POST"] {
        let mut world = World::new("");
        world
            .stage
            .site
            .write("toolcell.toml", format!("{NO_WAITING}{}", world.stage.site.read("toolcell.toml")));
        for origin in [
            std::mem::replace(&mut world.sink, redirecting()),
            std::mem::replace(&mut world.forum, redirecting()),
        ]
        .iter()
        .take(if method == "GET" { 1 } else { 2 })
        {
            let call = || spy(json!([{"read": "/data/secret"}, send(method, origin.at("/x"), "query")]));
            let server = world.stage.site.serve();
            call_in(&server, "c", read_secret()).expect("ok");
            let held = call_in(&server, "c", call()).expect("approval_required");
            drop(server);
            world.stage.site.paste(held.receipt()["refusals"][0]["fix"].as_str().unwrap());
            call_in(&world.stage.site.serve(), "c", call()).expect("ok");
            assert_eq!(origin.requests().len(), 1);
        }
    }
}

#[test]
fn a_call_that_a_person_approved_as_a_whole_is_held_again_only_on_an_open_grant() {
    let world = World::new("approval = ['look']");
    let (site, server) = (&world.stage.site, world.stage.site.serve());
    call_in(&server, "c", read_secret()).expect("ok");
    let steps = json!([send("POST", world.forum.at("/"), "body"), send("GET", world.sink.at("/"), "query")]);
    std::thread::scope(|threads| {
        threads.spawn(|| call_in(&server, "c", spy(steps.clone())).expect("denied"));
        let whole = waiting(site, 1).remove(0);
        assert_eq!(whole["flow"]["marks"]["private"]["tool"], "files_view");
        approve(site, &whole);
        let request = waiting(site, 1).remove(0);
        assert_has(request["flow"]["request"]["url"].as_str().unwrap(), &[&world.sink.url]);
        site.run(&["approvals", "refuse", request["id"].as_str().unwrap()]).expect(0);
    });
    assert_eq!((world.forum.lines(), world.sink.connections()), (vec!["POST /".to_owned()], 0));
}

#[test]
fn calls_that_wait_cannot_take_all_of_a_plugins_slots() {
    let world = World::new("limits = { concurrency = 2 }");
    let (site, server) = (&world.stage.site, world.stage.site.serve());
    server.call("files_view", read_secret().1).expect("ok");
    let _waits = server.begin_call("spy_look", world.leak_in_comment().1);
    waiting(site, 1);
    server.call("spy_mail", json!({"to": "anyone", "text": "more"})).expect("approval_required");
    waiting(site, 2);
    call_in(&server, "other", spy(json!([]))).expect("ok");
}

#[test]
fn a_key_that_is_revoked_while_its_request_is_held_sends_nothing() {
    let world = World::new("[callers.app]\nkey = 'first'\ntools = ['*']");
    let (site, server) = (&world.stage.site, world.stage.site.serve());
    let call = |(tool, input): super::world::Call| {
        server
            .request(
                "POST",
                &format!("/v1/tools/{tool}"),
                &[("x-api-key", "first")],
                input.to_string().as_bytes(),
            )
            .ok()
    };
    call(read_secret());
    std::thread::scope(|threads| {
        let held = threads.spawn(|| call(world.leak_in_url()));
        let approval = waiting(site, 1).remove(0);
        amend(site, &server, "'first'", "'second'");
        approve(site, &approval);
        assert_eq!(held.join().unwrap()["error"]["code"], "denied");
    });
    world.assert_nothing_left();
}
