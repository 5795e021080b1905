//! What every `Conversations` must do.

use std::collections::HashSet;
use std::time::Duration;

use toolcell_store::{Raise, StoredMarks};

use super::{HOUR, digests, lookalikes, marks, raise, user};
use crate::support::{Database, on_every_database, owner, race};

on_every_database!(
    each_owner_has_one_current_conversation_until_it_is_idle,
    replicas_that_ask_at_once_get_the_same_conversation,
    marks_belong_to_a_callers_conversation_and_keep_their_first_cause,
    marks_that_are_raised_at_once_are_all_kept,
    a_caller_has_only_max_conversations,
    each_owner_keeps_the_newest_digests_of_each_conversation,
    a_callers_oldest_digests_make_room,
    old_conversations_expire_but_for_lasting_marks,
    any_write_renews_a_conversation,
    a_current_conversation_does_not_expire
);

/// Moves every time in `column` of `table` back.
fn age(database: &impl Database, table: &str, column: &str, minutes: u32) {
    database.sql(&format!("UPDATE {table} SET {column} = {column} - {minutes} * 60000"));
}

fn age_writes(database: &impl Database, minutes: u32) {
    ["marks", "known"].into_iter().for_each(|table| age(database, table, "written_at", minutes));
}

fn untrusted() -> StoredMarks {
    marks(Some("cause"), None)
}

async fn each_owner_has_one_current_conversation_until_it_is_idle(database: &impl Database) {
    let store = database.connect_all().await;
    for (fresh, idle_minutes, expected) in
        [("a", 0, "a"), ("b", 40, "a"), ("c", 40, "a"), ("d", 61, "d"), ("e", 0, "d")]
    {
        age(database, "current_conversations", "used_at", idle_minutes);
        for (n, owner) in lookalikes().iter().enumerate() {
            let id = store.current_conversation(owner, &format!("{fresh}{n}"), HOUR).await.unwrap();
            assert_eq!(id, format!("{expected}{n}"));
        }
    }
}

async fn replicas_that_ask_at_once_get_the_same_conversation(database: &impl Database) {
    for _ in ["a new owner", "an idle one"] {
        let ids = race(database, 16, 4, |n, store| async move {
            store.current_conversation(&user("user-1"), &n.to_string(), HOUR).await.unwrap()
        });
        assert_eq!(HashSet::<_>::from_iter(ids.await).len(), 1);
        age(database, "current_conversations", "used_at", 61);
    }
}

async fn marks_belong_to_a_callers_conversation_and_keep_their_first_cause(database: &impl Database) {
    let (store, other, odd) = (database.connect_all().await, database.connect_all().await, "é\0\u{1}0");
    for (owner, raised, expected) in [
        (user("user-1"), marks(None, None), marks(None, None)),
        (user("user-1"), marks(Some(odd), None), marks(Some(odd), None)),
        (user("user-2"), marks(Some("later"), Some("p")), marks(Some(odd), Some("p"))),
        (owner("c", None), marks(None, Some("later")), marks(Some(odd), Some("p"))),
        (user("user-1"), marks(None, None), marks(Some(odd), Some("p"))),
    ] {
        assert!(store.raise_marks(Raise { is_durable: true, ..raise(&owner, "x", raised) }).await.unwrap());
        assert_eq!(other.marks("c", "x").await.unwrap(), expected);
    }
    for (caller, conversation) in [("d", "x"), ("c", "X"), ("", "cx"), ("", "c/x"), ("cx", "")] {
        assert_eq!(store.marks(caller, conversation).await.unwrap(), StoredMarks::default());
    }
}

async fn marks_that_are_raised_at_once_are_all_kept(database: &impl Database) {
    let raises = race(database, 20, 4, |n, store| async move {
        let raised = if n % 2 == 0 { marks(Some("u"), None) } else { marks(None, Some("p")) };
        let raise = Raise { max_conversations: 6, ..raise(&user("user-1"), &(n / 2).to_string(), raised) };
        (n / 2, store.raise_marks(raise).await.unwrap())
    });
    let (raises, store) = (raises.await, database.connect_all().await);
    assert_eq!(raises.iter().filter(|(_, had_room)| *had_room).count(), 12);
    for (n, had_room) in raises {
        let expected = if had_room { marks(Some("u"), Some("p")) } else { marks(None, None) };
        assert_eq!(store.marks("c", &n.to_string()).await.unwrap(), expected);
    }
}

async fn a_caller_has_only_max_conversations(database: &impl Database) {
    let store = database.connect_all().await;
    let has_room = async |owner, id, raised| {
        store.raise_marks(Raise { max_conversations: 2, ..raise(&owner, id, raised) }).await.unwrap()
    };
    assert!(has_room(user("user-1"), "clean", marks(None, None)).await);
    assert!(
        has_room(user("user-1"), "a", untrusted()).await && has_room(user("user-2"), "b", untrusted()).await
    );
    assert!(!has_room(user("user-3"), "c", untrusted()).await);
    assert_eq!(store.marks("c", "c").await.unwrap(), StoredMarks::default());
    assert!(has_room(user("user-3"), "a", marks(None, Some("p"))).await);
    assert!(has_room(owner("d", None), "c", untrusted()).await);
    store.expire_conversations(Duration::ZERO, HOUR).await.unwrap();
    for (id, expected) in [("c", true), ("d", true), ("e", false)] {
        assert_eq!(has_room(user("user-3"), id, untrusted()).await, expected);
    }
}

async fn each_owner_keeps_the_newest_digests_of_each_conversation(database: &impl Database) {
    let (store, first) = (database.connect_all().await, user("user-1"));
    for (n, owner) in (0..).zip(lookalikes()) {
        store.learn(&owner, "x", Vec::new()).await.unwrap();
        assert!(store.known(&owner, "x").await.unwrap().is_empty());
        store.learn(&owner, "x", digests([n])).await.unwrap();
        assert_eq!(store.known(&owner, "x").await.unwrap(), digests([n]));
        assert!(store.known(&owner, "y").await.unwrap().is_empty());
    }
    store.learn(&first, "x", digests(0..1500)).await.unwrap();
    store.learn(&first, "x", digests([2000, 500, 2000, 2001])).await.unwrap();
    assert_eq!(store.known(&first, "x").await.unwrap(), digests((503..1500).chain([500, 2000, 2001])));
    for bad in ["0".repeat(33), "0".repeat(31) + ","] {
        assert!(store.learn(&first, "x", vec![bad]).await.unwrap_err().to_string().contains("32 hex digits"));
    }
    race(database, 12, 4, |n, store| async move {
        store.learn(&user("user-1"), "y", digests([n.into()])).await.unwrap()
    })
    .await;
    assert_eq!(store.known(&first, "y").await.unwrap().len(), 12);
}

async fn a_callers_oldest_digests_make_room(database: &impl Database) {
    let (store, other) = (database.connect_all().await, owner("d", None));
    store.learn(&other, "x", digests([0])).await.unwrap();
    // This leaves room for two lists of one digest. The newest list is always kept.
    database.sql(&format!("INSERT INTO conversation_usage VALUES ('c', 0, {})", (256 << 20) - 2 * 288));
    for n in 0..5 {
        age_writes(database, 1);
        store.learn(&user(&n.to_string()), "x", digests([0])).await.unwrap();
    }
    for n in 0..5 {
        assert_eq!(store.known(&user(&n.to_string()), "x").await.unwrap().len(), usize::from(n >= 2), "{n}");
    }
    assert_eq!(store.known(&other, "x").await.unwrap().len(), 1);
}

async fn old_conversations_expire_but_for_lasting_marks(database: &impl Database) {
    let (store, first) = (database.connect_all().await, user("user-1"));
    for id in (0..300).map(|n| n.to_string()) {
        store.raise_marks(raise(&first, &id, untrusted())).await.unwrap();
        store.learn(&first, &id, digests([0])).await.unwrap();
    }
    for is_lasting in [true, false] {
        store.raise_marks(Raise { is_lasting, ..raise(&first, "0", untrusted()) }).await.unwrap();
    }
    store.learn(&owner("d", None), "unmarked", digests([0])).await.unwrap();
    age_writes(database, 61);
    store.expire_conversations(HOUR, HOUR).await.unwrap();
    assert_eq!(store.marks("c", "0").await.unwrap(), marks(Some(""), None));
    let sums = ["sum(marked) FROM conversation_usage", "sum(known_size) FROM conversation_usage"];
    let left = [sums, ["count(*) FROM marks", "count(*) FROM known"]];
    assert_eq!(left.map(|both| both.map(|it| database.sql(&format!("SELECT {it}")).unwrap())), [[1, 0]; 2]);

    // A mark that has lost its cause takes the next one, which expires in turn.
    store.raise_marks(raise(&first, "0", marks(Some("next"), Some("p")))).await.unwrap();
    assert_eq!(store.marks("c", "0").await.unwrap(), marks(Some("next"), Some("p")));
    store.expire_conversations(Duration::ZERO, HOUR).await.unwrap();
    assert_eq!(store.marks("c", "0").await.unwrap(), marks(Some(""), Some("")));
}

async fn any_write_renews_a_conversation(database: &impl Database) {
    let (store, first) = (database.connect_all().await, user("user-1"));
    for id in ["raised", "learnt", "left"] {
        store.raise_marks(raise(&first, id, untrusted())).await.unwrap();
        store.learn(&first, id, digests([0])).await.unwrap();
    }
    age_writes(database, 40);
    store.raise_marks(raise(&first, "raised", untrusted())).await.unwrap();
    store.learn(&user("user-2"), "learnt", digests([1])).await.unwrap();
    age_writes(database, 40);
    store.expire_conversations(HOUR, HOUR).await.unwrap();
    for (id, is_kept) in [("raised", true), ("learnt", true), ("left", false)] {
        assert_eq!(store.marks("c", id).await.unwrap() == untrusted(), is_kept, "{id}");
        assert_eq!(store.known(&first, id).await.unwrap().len(), usize::from(is_kept), "{id}");
    }
}

async fn a_current_conversation_does_not_expire(database: &impl Database) {
    let (store, first) = (database.connect_all().await, user("user-1"));
    let id = store.current_conversation(&first, "x", HOUR).await.unwrap();
    store.raise_marks(raise(&first, &id, untrusted())).await.unwrap();
    store.learn(&first, &id, digests([0])).await.unwrap();
    for (idle, is_kept) in [(HOUR, true), (Duration::ZERO, false)] {
        store.expire_conversations(Duration::ZERO, idle).await.unwrap();
        assert_eq!(store.marks("c", &id).await.unwrap() == untrusted(), is_kept);
        assert_eq!(store.known(&first, &id).await.unwrap().len(), usize::from(is_kept));
        assert_eq!(store.current_conversation(&first, "y", HOUR).await.unwrap() == id, is_kept);
    }
}
