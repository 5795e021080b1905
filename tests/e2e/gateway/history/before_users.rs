//! Records from before each user had a journal go on for the user that their requests named, and for nobody else.
//!
//! The binary of commit `8377268` wrote the journal in `before_users.json`, given the requests beside it and a scripted
//! upstream. Do not write it again with a later one.

use serde_json::{Value, json};

use crate::gateway::conversations::{BOTH, NONE, counts_seen, marks_of, set_system};
use crate::gateway::vendor::items;
use crate::gateway::{Api, Client, Stage, assert_has};
use crate::harness::Server;

fn released() -> Value {
    serde_json::from_str(include_str!("before_users.json")).unwrap()
}

fn serve(stage: &Stage) -> Server<'_> {
    serve_with(stage, &released()["journal"])
}

/// Starts a host whose journal has these rows of caller, key and value.
pub(super) fn serve_with<'a>(stage: &'a Stage, journal: &Value) -> Server<'a> {
    let server = stage.site.serve();
    let database = rusqlite::Connection::open(stage.site.path(".toolcell/toolcell.db")).unwrap();
    for row in items(journal) {
        let [caller, key, value] = [0, 1, 2].map(|at| row[at].as_str().unwrap());
        let entry = "INSERT INTO journal (caller, key, value) VALUES (?, ?, ?)";
        database.execute(entry, (caller, key, value.as_bytes())).unwrap();
        let used = "INSERT INTO journal_use VALUES (last_insert_rowid(), ?, unixepoch() * 1000, 1000)";
        database.execute(used, [caller]).unwrap();
    }
    server
}

fn client_of(server: &Server, api: Api, request: &str) -> Client {
    let mut settings = released()[request].take();
    let history = settings.as_object_mut().unwrap().shift_remove(api.history_key()).unwrap();
    Client { settings, history: items(&history).to_vec(), ..Client::new(server, api, false) }
}

#[test]
fn an_earlier_releases_records_are_restored_only_for_the_user_in_their_key() {
    let stage = Stage::new("");
    let server = serve(&stage);
    let owner = client_of(&server, Api::Responses, "named");
    let by_reference = |client: &Client| {
        let mut client = client.clone();
        client.history[1] = json!({"type": "item_reference", "id": client.history[1]["id"]});
        client
    };
    let others = [
        owner.clone().with("user", json!("user-2")),
        owner.clone().with_header("toolcell-user", "user-2"),
        owner.clone().with("user", json!(null)).with_header("toolcell-user", "user-1"),
    ];
    for other in others {
        assert_eq!(counts_seen(&other), [0; 0]);
        by_reference(&other).send().fails(400, "not found");
        other.with("previous_response_id", json!("resp_old1")).send().fails(400, "not found");
    }
    // The second count is of the call that waited, which runs once.
    for client in [owner.clone(), by_reference(&owner), owner.with_header("toolcell-user", "user-1")] {
        assert_eq!(counts_seen(&client), [1, 1]);
    }
}

#[test]
fn a_named_users_retry_resumes_an_earlier_releases_attempt() {
    let stage = Stage::new("");
    let server = serve(&stage);
    let mut retry = client_of(&server, Api::Chat, "unfinished").with_header("idempotency-key", "unfinished");
    assert_has(&retry.send().ok().text(), &["\n1\n"]);
    assert_eq!(stage.vendor.take_bodies().len(), 1, "the first round was asked for again");
    retry.headers.clear();
    assert_eq!(marks_of(&stage, &retry), BOTH);
}

#[test]
fn an_earlier_releases_record_raises_both_marks_and_is_not_mixed_up_with_a_new_look_alike() {
    let stage = Stage::new("");
    let server = serve(&stage);
    let selectors = json!([{"type": "toolcell:datetime"}, {"type": "toolcell:net"}]);
    let old = client_of(&server, Api::Chat, "unnamed").with("tools", selectors);
    assert_eq!((counts_seen(&old), marks_of(&stage, &old)), (vec![1], BOTH.to_owned()));
    Client { history: old.history[..1].to_vec(), ..old.clone() }.send().ok();
    assert_eq!(counts_seen(&old), [0; 0]);
}

#[test]
fn an_earlier_releases_record_is_not_taken_for_a_look_alike_that_hides_nothing() {
    let stage = Stage::new("");
    let server = serve(&stage);
    let selectors = json!([{"type": "toolcell:datetime"}, {"type": "toolcell:net"}]);
    let old = client_of(&server, Api::Chat, "unnamed").with("tools", selectors);
    // Under another system prompt, the same exchange has another key in the earlier release.
    let [mut plain, mut unrecorded] = [old.clone(), old.clone()];
    plain.history.truncate(1);
    set_system(&mut plain, "Use no tools.");
    assert_eq!(plain.with("model", json!("hasty")).send().ok().text(), "Noted.");

    // Only the record tells these two apart: a history that has none passes for the plain reply.
    set_system(&mut unrecorded, "Be brief.");
    assert_eq!((counts_seen(&unrecorded), marks_of(&stage, &unrecorded)), (vec![], NONE.to_owned()));
    assert_eq!((counts_seen(&old), marks_of(&stage, &old)), (vec![1], BOTH.to_owned()));
}
