//! Idempotency keys: each user's are their own, and a replay sheds no mark.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toolcell_store::{Location, Namespace, NamespaceKind, Owner, ScopedJournal, WriteBatch, Written};

use super::door::{Answered, Door, Prepared, Who, stage};
use super::{MEMORY, NO_WAITING, READ_AND_SEND, read_note, write_note};
use crate::gateway::Api;
use crate::harness::{Server, Site};
use crate::network::origin::Origin;

fn is_replayed(answered: &Answered) -> bool {
    answered.header("idempotent-replayed") == "true"
}

/// Whether a request to a new sink, in the conversation of `who`, is held.
fn is_held(site: &Site, server: &Server, who: Who) -> bool {
    let sink = Origin::plain(|_, peer| peer.reply(200, "", "taken"));
    let answered = Door::Tool.call(site, server, who, "net_fetch", &json!({"url": sink.url}));
    assert_eq!(answered.json()["error"]["code"] == "approval_required", sink.requests().is_empty());
    sink.requests().is_empty()
}

#[test]
fn on_each_door_no_user_gets_the_reply_to_anothers_key() {
    let stage = stage(MEMORY);
    let server = stage.site.serve();
    let everyone = [Who::user("user-1"), Who::user("user-2"), Who::user("user-1").of("two"), Who::NOBODY];
    for (n, who) in everyone.into_iter().enumerate() {
        Door::Tool.call(&stage.site, &server, who, "memory", &write_note(&format!("note {n}")));
    }
    for door in Door::keyed() {
        let send = |who| {
            let request = door.prepare(&server, who, "memory", &read_note());
            request.with("idempotency-key", format!("{door:?}")).send(&server)
        };
        let first = everyone.map(send);
        for (n, (who, first)) in everyone.into_iter().zip(first).enumerate() {
            let (first, again) = (first.has(&format!("note {n}")), send(who));
            assert_eq!((is_replayed(&first), is_replayed(&again)), (false, true), "{door:?} {who:?}");
            assert!(again.conversation().starts_with("conv_"));
            assert_eq!((again.conversation(), &again.text), (first.conversation(), &first.text));
        }
    }
}

#[test]
fn a_key_is_refused_in_another_conversation() {
    let stage = stage(MEMORY);
    let (server, who) = (stage.site.serve(), Who::user("user-1"));
    Door::Tool.call(&stage.site, &server, who, "memory", &write_note("the plans"));
    for door in Door::keyed() {
        for (n, first) in [who.within("c-1"), who].into_iter().enumerate() {
            let send = |who| {
                let request = door.prepare(&server, who, "memory", &read_note());
                request.with("idempotency-key", format!("{door:?} {n}")).send(&server)
            };
            let first = send(first).has("the plans");
            assert_eq!(send(who.within("c-2")).has("another conversation").lacks("the plans").status, 422);
            let again = send(who.within(first.conversation()));
            assert_eq!((is_replayed(&again), again.conversation()), (true, first.conversation()));
        }
    }
}

#[test]
fn a_replay_raises_its_marks_in_the_conversation_that_gets_it() {
    let stage = stage(&format!("{NO_WAITING}{READ_AND_SEND}"));
    let site = &stage.site;
    site.write("data/secret", "the plans");
    let names: Vec<_> = Door::keyed().into_iter().map(|door| (door, format!("{door:?}"))).collect();
    let send = |server: &Server, door: Door, who| {
        let request = door.prepare(server, who, "files_view", &json!({"path": "/data/secret"}));
        request.with("idempotency-key", "k").send(server).has("the plans")
    };
    let server = site.serve();
    for (door, name) in &names {
        send(&server, *door, Who::user(name).within(name));
    }
    drop(server);
    let server = site.serve();
    let replays: Vec<_> = names.iter().map(|(door, name)| send(&server, *door, Who::user(name))).collect();
    // The marks are stored before the reply is given, so they outlast a kill.
    drop(server);
    let server = site.serve();
    for ((door, name), replay) in names.iter().zip(replays) {
        assert!(is_replayed(&replay));
        // A model request is placed by its history, and any other in the user's own conversation.
        assert_eq!(replay.conversation() == name, matches!(door, Door::Model(_) | Door::ModelBody(_)));
        assert!(is_held(site, &server, Who::user(name).within(replay.conversation())), "{door:?}");
    }
}

#[test]
fn a_replay_of_a_call_that_read_nothing_raises_no_mark() {
    let stage = stage(&format!("{NO_WAITING}{READ_AND_SEND}[plugins.datetime]\nsource = 'builtin:datetime'"));
    let (server, who) = (stage.site.serve(), Who::user("user-1"));
    let send = |who| {
        Door::Tool.prepare(&server, who, "datetime", &json!({})).with("idempotency-key", "k").send(&server)
    };
    send(who.within("c-1"));
    assert!(is_replayed(&send(who)));
    assert!(!is_held(&stage.site, &server, who));
}

/// Stores a reply to `request` as the first release did: under the caller alone, with no conversation and no marks.
fn store_as_released(site: &Site, request: &Prepared, key: &str, reply: &Value) {
    let fingerprint = format!("{:x}", Sha256::digest(format!("{} {}", request.path, request.body)));
    let head = json!({"fingerprint": fingerprint, "status": 200, "content_type": "application/json"});
    let entries = vec![(format!("{:x}", Sha256::digest(key)), format!("{head}\n{reply}").into_bytes())];
    let (owner, keep) = (Owner { caller: "one".into(), user: None }, std::time::Duration::from_secs(3600));
    let namespace = Namespace { kind: NamespaceKind::Replies, owner, quota: 1 << 20, keep };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let store =
            Location { state: &site.path(".toolcell"), url: None, ca_file: None }.open().await.unwrap();
        let (journal, batch) =
            (ScopedJournal { store, namespace }, WriteBatch { entries, ..WriteBatch::default() });
        assert!(matches!(journal.write(batch).await.unwrap(), Written::Done));
    });
}

#[test]
fn a_released_reply_to_a_body_that_names_a_user_is_replayed_to_that_user_only_and_raises_both_marks() {
    let stage = stage(&format!("{NO_WAITING}{MEMORY}{READ_AND_SEND}"));
    let (site, server) = (&stage.site, stage.site.serve());
    let request = |name| {
        let request = Door::ModelBody(Api::Chat).prepare(&server, Who::user(name), "memory", &read_note());
        request.with("idempotency-key", "k")
    };
    store_as_released(site, &request("user-1"), "k", &json!({"kept": "long ago"}));
    let replay = request("user-1").send(&server).has("long ago");
    assert!(is_held(site, &server, Who::user("user-1").within(replay.conversation())));
    for other in [request("user-2"), request("user-1").with("toolcell-user", "user-3")] {
        assert_eq!(other.send(&server).lacks("long ago").status, 200);
    }
}
