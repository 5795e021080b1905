//! Users, conversations and marks in the audit.

use toolcell_store::{Cursor, Filter, Owner, Record, StoredMarks};

use super::{lookalikes, marks, raise, user};
use crate::support::{Database, now, on_every_database, owner};

on_every_database!(
    records_are_found_by_user_and_by_conversation,
    a_start_brings_each_conversations_marks_and_the_end_records_them
);

pub(super) fn record(call_id: impl ToString, owner: &Owner, conversation: Option<&str>) -> Record {
    Record {
        time: now(),
        call_id: call_id.to_string(),
        caller: owner.caller.to_string(),
        user: owner.user.as_deref().map(Into::into),
        conversation: conversation.map(Into::into),
        ..Record::default()
    }
}

async fn records_are_found_by_user_and_by_conversation(database: &impl Database) {
    let (store, owners) = (database.connect_all().await, lookalikes());
    let in_own_conversation = |(n, owner): (usize, &Owner)| record(n, owner, owner.user.as_deref());
    let records: Vec<_> = owners.iter().enumerate().map(in_own_conversation).collect();
    let ids = store.append(records.clone().into(), false).await.unwrap();
    let records: Vec<_> =
        records.into_iter().zip(ids).map(|(it, id)| Record { id: Some(id), ..it }).collect();
    let find = async |filter| store.records(&filter, Cursor::After(0), 99).await.unwrap();
    assert_eq!(find(Filter::default()).await, records);
    for name in records.iter().map(|record| &record.user).filter(|name| name.is_some()) {
        let expected: Vec<_> = records.iter().filter(|record| record.user == *name).cloned().collect();
        assert_eq!(find(Filter { user: name.clone(), ..Filter::default() }).await, expected);
        assert_eq!(find(Filter { conversation: name.clone(), ..Filter::default() }).await, expected);
    }
}

async fn a_start_brings_each_conversations_marks_and_the_end_records_them(database: &impl Database) {
    let (store, other) = (database.connect_all().await, database.connect_all().await);
    let (both, one) = (marks(Some("u\0"), Some("p")), marks(None, Some("")));
    other.raise_marks(raise(&user("user-1"), "both", both.clone())).await.unwrap();
    other.raise_marks(raise(&user("user-1"), "one", one.clone())).await.unwrap();
    let records = [
        record(0, &user("user-1"), Some("clean")),
        record(1, &user("user-2"), Some("both")),
        record(2, &user("user-1"), None),
        record(3, &owner("d", Some("user-1")), Some("both")),
        record(4, &owner("c", None), Some("one")),
    ];
    let (ids, found): (Vec<_>, Vec<_>) =
        store.start(records.clone().into()).await.unwrap().into_iter().unzip();
    let none = StoredMarks::default;
    assert_eq!(found, [none(), both, none(), none(), one]);
    let end = |(n, (record, id)): (usize, (Record, i64))| Record {
        id: Some(id),
        receipt: Some("{}".into()),
        is_untrusted: n % 2 == 1,
        is_private: n > 2,
        ..record
    };
    let ended: Vec<_> = records.into_iter().zip(ids).enumerate().map(end).collect();
    store.append(ended.clone().into(), false).await.unwrap();
    assert_eq!(other.records(&Filter::default(), Cursor::After(0), 9).await.unwrap(), ended);
    assert!(store.start([].into()).await.unwrap().is_empty());
}

#[test]
fn a_record_that_was_saved_before_there_were_users_and_parents_parses() {
    let saved = r#"{"id":null,"time":1,"call_id":"a","caller":"c","plugin":"","digest":"","tool":"","outcome":"",
                    "input_digest":"","approval":null,"receipt":null,"input":null}"#;
    let expected = Record { time: 1, ..record("a", &owner("c", None), None) };
    assert_eq!(serde_json::from_str::<Record>(saved).unwrap(), expected);
}
