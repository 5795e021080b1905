//! What every `Erasure` must do.

use std::sync::Arc;

use toolcell_store::{
    Approval, Cursor, Erased, Filter, NamespaceKind, Owner, Record, Spent, Store, WriteBatch,
};

use super::audit::record;
use super::{HOUR, bucket, digests, journal_of, lookalikes, marks, noise, raise, user};
use crate::approvals::approval;
use crate::journal::{self, batch};
use crate::sqlite::File;
use crate::support::*;

on_every_database!(
    all_of_one_user_is_erased_and_nothing_of_any_other_owner,
    any_one_kind_of_data_shows_whose_user_it_is,
    marks_stay_up_without_the_erased_users_cause,
    erasing_frees_what_the_user_counted_for
);

const KINDS: [NamespaceKind; 3] =
    [NamespaceKind::Conversations, NamespaceKind::Claims, NamespaceKind::Replies];

/// The number of kinds of data that [`store_one_kind`] knows.
pub(super) const DATA_KINDS: usize = 12;

/// Stores `tag` in one of the places where an owner can have anything.
pub(super) async fn store_one_kind(store: &Arc<dyn Store>, owner: &Owner, tag: &str, kind: usize) {
    let own = |name: &str| format!("{name} {tag}");
    match kind {
        0 | 1 => {
            let bucket = bucket(["p", "q"][kind], owner, u64::MAX);
            (store.clone() as Storage).write(&bucket, vec![put(tag, tag)]).await.unwrap();
        }
        2..=4 => {
            let batch = WriteBatch { entries: vec![(tag.into(), tag.into())], ..WriteBatch::default() };
            journal::put(&journal_of(store.clone(), owner, 999).with_kind(KINDS[kind - 2]), batch).await;
        }
        5 => _ = store.append([record(tag, owner, Some(tag))].into(), false).await.unwrap(),
        6 => assert!(store.raise_marks(raise(owner, &own("first"), marks(Some(tag), None))).await.unwrap()),
        7 => assert!(store.raise_marks(raise(owner, &own("second"), marks(None, Some(tag)))).await.unwrap()),
        8 => store.learn(owner, &own("first"), digests([7])).await.unwrap(),
        9 => _ = store.current_conversation(owner, tag, HOUR).await.unwrap(),
        10 => {
            let (caller, user) = (owner.caller.to_string(), owner.user.as_deref().map(Into::into));
            store.add_spending(vec![(1, Spent { caller, user, input: 2, output: 3 })]).await.unwrap();
        }
        _ => {
            let asked =
                Approval { user: owner.user.as_deref().map(Into::into), ..approval(tag, &owner.caller) };
            store.ask(tag.into(), asked, 99).await.unwrap().unwrap();
        }
    }
}

/// Whether each kind of data that [`store_one_kind`] stored is there.
pub(super) async fn kinds_stored(store: &Arc<dyn Store>, owner: &Owner, tag: &str) -> Vec<bool> {
    let (mut found, [first, second]) = (Vec::new(), ["first", "second"].map(|name| format!("{name} {tag}")));
    for plugin in ["p", "q"] {
        found.push(
            value(&(store.clone() as Storage), &bucket(plugin, owner, 0), tag).await == Some(tag.into()),
        );
    }
    for kind in KINDS {
        let journal = journal_of(store.clone(), owner, 999).with_kind(kind);
        found.push(journal.read_bytes(tag).await.unwrap() == Some(tag.into()));
    }
    let user = owner.user.as_deref().map(Into::into);
    let filter = Filter { user, conversation: Some(tag.into()), ..Filter::default() };
    found.extend([
        store.records(&filter, Cursor::After(0), 9).await.unwrap().len() == 1,
        store.marks(&owner.caller, &first).await.unwrap() == marks(Some(tag), None),
        store.marks(&owner.caller, &second).await.unwrap() == marks(None, Some(tag)),
        store.known(owner, &first).await.unwrap() == digests([7]),
        store.current_conversation(owner, "another", HOUR).await.unwrap() == tag,
        store.spent(owner, [0, 0]).await.unwrap()[1] == 5,
        store.approval(tag).await.unwrap().is_some(),
    ]);
    found
}

async fn all_of_one_user_is_erased_and_nothing_of_any_other_owner(database: &impl Database) {
    let (eraser, store) = (database.connect_eraser().await, database.connect_all().await);
    let owners: Vec<_> =
        lookalikes().into_iter().zip(0..).map(|(owner, n)| (owner, format!("{n}"))).collect();
    for (owner, tag) in &owners {
        for kind in 0..DATA_KINDS {
            store_one_kind(&store, owner, tag, kind).await;
        }
    }
    assert_eq!(Vec::from_iter(eraser.callers_with("u").await.unwrap()), ["c", "d"]);
    let erased = [user("u"), user("%"), user("\u{1}"), user(&noise(1024)), owner("", Some("c"))];
    for Owner { caller, user } in &erased {
        let (name, all) = (
            user.as_ref().unwrap(),
            Erased {
                keys: 2,
                journal_entries: 3,
                approvals: 1,
                records: 1,
                conversations: 3,
                hours_of_spending: 1,
            },
        );
        assert_eq!(eraser.erase(caller, name).await.unwrap(), all);
        assert!(!eraser.callers_with(name).await.unwrap().contains(&**caller));
        assert_eq!(eraser.erase(caller, name).await.unwrap(), Erased::default());
    }
    eraser.scrub().await.unwrap();
    for (owner, tag) in &owners {
        assert_eq!(
            kinds_stored(&store, owner, tag).await,
            [!erased.contains(owner); DATA_KINDS],
            "{owner:?}"
        );
    }
}

async fn any_one_kind_of_data_shows_whose_user_it_is(database: &impl Database) {
    let (eraser, store) = (database.connect_eraser().await, database.connect_all().await);
    for (kind, caller) in (0..DATA_KINDS).flat_map(|kind| [(kind, ""), (kind, "keys")]) {
        store_one_kind(&store, &owner(caller, Some("user-1")), "tag", kind).await;
        assert_eq!(Vec::from_iter(eraser.callers_with("user-1").await.unwrap()), [caller], "{kind}");
        assert!(eraser.callers_with("user-2").await.unwrap().is_empty());
        assert_ne!(eraser.erase(caller, "user-1").await.unwrap(), Erased::default(), "{kind}");
    }
}

async fn marks_stay_up_without_the_erased_users_cause(database: &impl Database) {
    let store = database.connect_eraser().await;
    store.raise_marks(raise(&user("user-1"), "shared", marks(Some("first"), None))).await.unwrap();
    store.raise_marks(raise(&user("user-2"), "shared", marks(Some("second"), Some("second")))).await.unwrap();
    store.erase("c", "user-1").await.unwrap();
    assert_eq!(store.marks("c", "shared").await.unwrap(), marks(Some(""), Some("second")));
    store.raise_marks(raise(&user("user-2"), "shared", marks(Some("again"), None))).await.unwrap();
    store.erase("c", "user-2").await.unwrap();
    assert_eq!(store.marks("c", "shared").await.unwrap(), marks(Some(""), Some("")));
}

async fn erasing_frees_what_the_user_counted_for(database: &impl Database) {
    let (eraser, storage) = (database.connect_eraser().await, database.connect().await);
    let ([first, second], names) = (["user-1", "user-2"].map(user), || (0..600).map(|n| n.to_string()));
    let [large, small] = [&first, &second].map(|owner| journal_of(eraser.clone(), owner, 999));
    storage.write(&bucket("p", &first, 1), names().map(|key| put(key, "")).collect()).await.unwrap();
    let entries = names().map(|key| (key, Vec::new())).collect();
    journal::put(&large, WriteBatch { entries, ..WriteBatch::default() }).await;
    journal::put(&small, batch("a")).await;
    let kept = record("kept", &second, None);
    let started = names().map(|id| record(id, &first, None)).chain([kept.clone()]);
    let ids = eraser.append(started.collect(), false).await.unwrap();
    for id in names().take(300) {
        eraser.learn(&first, &id, digests([0])).await.unwrap();
    }
    let all = Erased {
        keys: 600,
        journal_entries: 600,
        approvals: 0,
        records: 600,
        conversations: 300,
        hours_of_spending: 0,
    };
    assert_eq!(eraser.erase("c", "user-1").await.unwrap(), all);

    // A call that was running does not bring its record back.
    let ended = Record { id: Some(ids[0]), receipt: Some("{}".into()), ..record(0, &first, None) };
    eraser.append([ended].into(), false).await.unwrap();
    let sums = [
        "size) FROM audit_shares",
        "size) FROM audit",
        "size) FROM journal_usage",
        "known_size) FROM conversation_usage",
    ];
    let size = kept.size() as i64;
    assert_eq!(sums.map(|it| database.sql(&format!("SELECT sum({it}")).unwrap()), [size, size, 1000, 0]);
    storage.write(&bucket("p", &second, 1), vec![put("k", "")]).await.unwrap();
    assert!(storage.write(&bucket("p", &first, 1), vec![put("k", "")]).await.is_err());
}

#[tokio::test]
async fn no_byte_of_an_erased_user_stays_in_sqlites_files() {
    let (file, name) = (File::new(), "erased-user");
    let (serving, storage) = (file.connect_all().await, file.connect().await);
    let owners = [(user(name), "erased-text"), (user("kept-user"), "kept-text")];
    // Values of many sizes, mixed with another user's, are overwritten and deleted, so that rows move between pages.
    for round in 0..4 {
        for part in 0..8 {
            for (owner, text) in &owners {
                let change = |n: usize| match (n + round) % 5 {
                    0 => delete(format!("{text} {part} {n}")),
                    _ => put(format!("{text} {part} {n}"), text.repeat((n * 37 + round * 211) % 600)),
                };
                storage.write(&bucket("p", owner, 9), (0..20).map(change).collect()).await.unwrap();
            }
        }
    }
    for kind in 0..DATA_KINDS {
        store_one_kind(&serving, &owners[0].0, owners[0].1, kind).await;
    }
    let is_in_files = |text: &str| {
        let mut files =
            std::fs::read_dir(file.path().parent().unwrap()).unwrap().map(|it| it.unwrap().path());
        // Closing a file ends this process's locks on it, so another process reads it.
        files.any(|path| {
            std::process::Command::new("grep").args(["-qaF", text]).arg(path).status().unwrap().success()
        })
    };
    assert!(is_in_files(name) && is_in_files("erased-text"));
    let eraser = file.connect_eraser().await;
    eraser.erase("c", name).await.unwrap();
    eraser.scrub().await.unwrap();
    assert!(!is_in_files("erased-") && is_in_files("kept-text"));
    assert_eq!(keys(&storage, &bucket("p", &owners[1].0, 9)).await.len(), 8 * 16);
}
