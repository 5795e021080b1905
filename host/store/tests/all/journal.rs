//! What every `Journal` must do.

use std::sync::Arc;
use std::time::Duration;

use toolcell_store::{Journal, Shelf};

use crate::support::Database;

/// Makes a test of each function here, on the [`Database`] that `$database` creates.
macro_rules! suite {
    ($database:expr) => {
        crate::journal::suite!($database;
            records_are_replaced_kept_apart_and_survive_reopening,
            the_longest_unused_records_make_room,
            a_record_larger_than_the_quota_changes_nothing,
            old_records_are_absent_and_then_removed,
            only_one_of_many_claims_succeeds,
            of_many_who_saw_the_same_value_only_one_changes_it,
            concurrent_writes_and_reads_keep_to_the_quota,
            one_read_is_bounded
        );
    };
    ($database:expr; $($name:ident),*) => {$(
        #[tokio::test]
        async fn $name() {
            crate::journal::$name(&$database).await;
        }
    )*};
}
pub(crate) use suite;

/// Room for `entries` values of 744 bytes.
fn shelf(caller: &str, entries: u64) -> Shelf {
    Shelf { caller: caller.into(), quota: entries * 1000, keep: Duration::from_secs(3600) }
}

async fn put(journal: &Arc<dyn Journal>, shelf: &Shelf, keys: &str) {
    journal.write(shelf, keys.chars().map(|key| (key.into(), vec![key as u8; 744])).collect()).await.unwrap();
}

async fn held(journal: &Arc<dyn Journal>, shelf: &Shelf) -> String {
    let values = journal.read(shelf, ('a'..='z').map(String::from).collect()).await.unwrap();
    values.into_iter().flatten().map(|value| char::from(value[0])).collect()
}

pub(crate) async fn records_are_replaced_kept_apart_and_survive_reopening(database: &impl Database) {
    let journal = database.connect_journal().await;
    put(&journal, &shelf("one", 2), "abbbb").await;
    journal
        .write(&shelf("two", 2), vec![("a".into(), b"x".into()), ("a".into(), b"y".into())])
        .await
        .unwrap();
    let reopened = database.connect_journal().await;
    assert_eq!(
        [held(&reopened, &shelf("one", 2)).await, held(&reopened, &shelf("two", 2)).await],
        ["ab", "y"]
    );
}

pub(crate) async fn the_longest_unused_records_make_room(database: &impl Database) {
    let (journal, other) = (database.connect_journal().await, shelf("other", 1));
    // A read renews a record after a hundredth of `keep`.
    let small = Shelf { keep: Duration::from_secs(30), ..shelf("c", 3) };
    put(&journal, &other, "z").await;
    put(&journal, &small, "abc").await;
    tokio::time::sleep(Duration::from_millis(350)).await;
    journal.read(&small, vec!["a".into()]).await.unwrap();
    put(&journal, &small, "de").await;
    assert_eq!([held(&journal, &small).await, held(&journal, &other).await], ["ade", "z"]);
}

pub(crate) async fn a_record_larger_than_the_quota_changes_nothing(database: &impl Database) {
    let (journal, shelf) = (database.connect_journal().await, shelf("c", 2));
    put(&journal, &shelf, "ab").await;
    journal.write(&shelf, vec![("b".into(), vec![b'x'; 2000])]).await.unwrap();
    assert_eq!(held(&journal, &shelf).await, "ab");
}

pub(crate) async fn old_records_are_absent_and_then_removed(database: &impl Database) {
    let (journal, lasting) = (database.connect_journal().await, shelf("c", 2));
    let brief = Shelf { keep: Duration::from_millis(1), ..lasting.clone() };
    put(&journal, &lasting, "ab").await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    journal.expire(lasting.keep).await.unwrap();
    assert_eq!([held(&journal, &brief).await, held(&journal, &lasting).await], ["", "ab"]);
    journal.expire(brief.keep).await.unwrap();
    put(&journal, &lasting, "cd").await;
    assert_eq!(held(&journal, &lasting).await, "cd");
}

pub(crate) async fn only_one_of_many_claims_succeeds(database: &impl Database) {
    let mut claims = tokio::task::JoinSet::new();
    for value in b'a'..b'i' {
        let journal = database.connect_journal().await;
        claims.spawn(async move {
            journal.claim(&shelf("c", 9), "a".into(), vec![value]).await.unwrap().then_some(value)
        });
    }
    let winners: Vec<_> = claims.join_all().await.into_iter().flatten().collect();
    assert_eq!(held(&database.connect_journal().await, &shelf("c", 9)).await.as_bytes(), winners);
}

pub(crate) async fn one_read_is_bounded(database: &impl Database) {
    let (journal, shelf) = (database.connect_journal().await, shelf("c", 2000));
    journal.write(&shelf, vec![("a".into(), vec![0; 1 << 20])]).await.unwrap();
    let values = journal.read(&shelf, vec!["a".into(); 100]).await.unwrap();
    assert_eq!((values.len(), values.iter().flatten().count()), (100, 64));
}

pub(crate) async fn of_many_who_saw_the_same_value_only_one_changes_it(database: &impl Database) {
    let journals = [database.connect_journal().await, database.connect_journal().await];
    let mut seen = Vec::new();
    for values in [b'a'..b'i', b'i'..b'q'] {
        let mut writers = tokio::task::JoinSet::new();
        for (value, journal) in values.zip(journals.iter().cycle().cloned()) {
            let (seen, entries) =
                (("a".into(), seen.clone()), ["a", "b"].map(|key| (key.into(), vec![value])));
            writers.spawn(async move {
                journal
                    .write_unless_changed(&shelf("c", 9), seen, entries.into())
                    .await
                    .unwrap()
                    .then_some(value)
            });
        }
        seen = writers.join_all().await.into_iter().flatten().collect();
        assert_eq!(held(&journals[0], &shelf("c", 9)).await.as_bytes(), seen.repeat(2));
    }
}

pub(crate) async fn concurrent_writes_and_reads_keep_to_the_quota(database: &impl Database) {
    let journals = [database.connect_journal().await, database.connect_journal().await];
    let mut tasks = tokio::task::JoinSet::new();
    for (keys, journal) in
        ["abc", "cba", "def", "fda"].repeat(10).into_iter().zip(journals.iter().cycle().cloned())
    {
        tasks.spawn(async move {
            put(&journal, &shelf("c", 4), keys).await;
            // So brief that it renews what it finds.
            held(&journal, &Shelf { keep: Duration::from_millis(99), ..shelf("c", 4) }).await.len()
        });
    }
    assert!(tasks.join_all().await.into_iter().all(|count| count <= 4));
    assert_eq!(held(&journals[0], &shelf("c", 4)).await.len(), 4);
}
