//! What every `Audit` must do.

mod index;

use std::time::Duration;

use toolcell_store::{Audit, Cursor, Filter, Record, Sqlite};

use crate::support::{Database, now, on_every_database};

on_every_database!(
    a_started_record_is_finished_in_its_place,
    a_nested_call_names_its_parent_from_its_start_and_the_name_counts_in_its_size,
    records_are_filtered_and_paged_in_both_directions,
    any_text_is_recorded_and_found,
    a_batch_of_any_length_gives_each_record_its_id_and_keeps_its_receipt,
    records_are_finished_while_they_are_pruned,
    a_reader_that_follows_concurrent_writers_misses_nothing,
    the_oldest_records_go_by_age_and_by_size,
    a_caller_makes_room_only_among_its_own_records
);

fn record(n: i64) -> Record {
    let (call_id, caller) = (format!("{n:05}"), ["a", "b"][n as usize % 2].to_owned());
    Record { time: now() - 10_000 + n, call_id, caller, outcome: "ok".into(), ..Record::default() }
}

async fn numbers(audit: &dyn Audit, filter: Filter, from: Cursor, limit: usize) -> Vec<i64> {
    let records = audit.records(&filter, from, limit).await.unwrap();
    records.iter().map(|record| record.call_id.parse().unwrap()).collect()
}

async fn a_started_record_is_finished_in_its_place(database: &impl Database) {
    let audit = database.connect_all().await;
    let started =
        Record { outcome: "started".into(), input: Some(r#"{"a":"é\u0000"}"#.into()), ..record(0) };
    let id = audit.append([started.clone()].into(), true).await.unwrap()[0];
    let (receipt, error, approval) = (Some("{}".into()), Some("é\0".into()), Some("1".into()));
    let ended = Record { id: Some(id), outcome: "denied".into(), receipt, error, approval, ..started };
    let ids = audit.append([record(1), ended.clone()].into(), false).await.unwrap();
    assert!(ids[0] > id && ids[1] == id);
    let found = database.connect_all().await.records(&Filter::default(), Cursor::After(0), 9).await.unwrap();
    assert_eq!((found.len(), &found[0]), (2, &ended));
}

async fn a_nested_call_names_its_parent_from_its_start_and_the_name_counts_in_its_size(
    database: &impl Database,
) {
    let audit = database.connect_all().await;
    let nested = |n| Record { parent_id: (n % 3 > 0).then(|| format!("é\0{n}")), ..record(n) };
    assert_eq!(nested(1).size(), record(1).size() + 4);
    let mut records: Vec<_> = (0..21).map(|n| Record { outcome: "started".into(), ..nested(n) }).collect();
    let rows = audit.start(records.clone().into()).await.unwrap();
    records.iter_mut().zip(rows).for_each(|(record, (id, _))| record.id = Some(id));
    let stored = async || audit.records(&Filter::default(), Cursor::After(0), 99).await.unwrap();
    assert_eq!(stored().await, records);

    records.extend((21..42).map(nested));
    let batch = &mut records[10..];
    batch.iter_mut().for_each(|record| record.receipt = Some("{}".into()));
    let ids = audit.append(batch.to_vec().into(), false).await.unwrap();
    batch.iter_mut().zip(ids).for_each(|(record, id)| record.id = Some(id));
    assert_eq!(stored().await, records);
    let size = records.iter().map(Record::size).sum::<usize>() as i64;
    assert_eq!(database.sql("SELECT sum(size) FROM audit_shares"), Some(size));
}

async fn records_are_filtered_and_paged_in_both_directions(database: &impl Database) {
    let (audit, records): (_, Vec<_>) = (database.connect_all().await, (0..4500).map(record).collect());
    assert!(numbers(&*audit, Filter::default(), Cursor::Before(i64::MAX), 9).await.is_empty());
    let ids = audit.append(records.clone().into(), false).await.unwrap();
    let odd = || Filter { caller: Some("b".into()), ..Filter::default() };
    assert_eq!(numbers(&*audit, odd(), Cursor::After(ids[1]), 2).await, [3, 5]);
    assert_eq!(numbers(&*audit, odd(), Cursor::Before(ids[4499]), 2).await, [4497, 4495]);
    for from in [Cursor::After(0), Cursor::Before(i64::MAX)] {
        assert_eq!(numbers(&*audit, odd(), from, 9999).await.len(), 2250);
        assert_eq!(
            numbers(&*audit, Filter { call_id: Some("02222".into()), ..Filter::default() }, from, 9).await,
            [2222]
        );
        let (since, until) = (Some(records[7].time), Some(records[8].time));
        assert_eq!(numbers(&*audit, Filter { since, until, ..Filter::default() }, from, 9).await, [7]);
        let none = Some("x".to_owned());
        for filter in [
            Filter { plugin: none.clone(), ..odd() },
            Filter { tool: none.clone(), ..odd() },
            Filter { outcome: none, ..odd() },
        ] {
            assert!(numbers(&*audit, filter, from, 9).await.is_empty());
        }
    }
}

async fn the_oldest_records_go_by_age_and_by_size(database: &impl Database) {
    let (audit, day) = (database.connect_all().await, Duration::from_hours(24));
    let record = |n| Record { caller: "a".into(), ..record(n) };
    let old = Record { time: 1, ..record(0) };
    let ids = audit.append([old].into_iter().chain((1..4500).map(record)).collect(), false).await.unwrap();
    audit.prune(day, u64::MAX).await.unwrap();
    assert_eq!(numbers(&*audit, Filter::default(), Cursor::After(0), 1).await, [1]);
    // A receipt that comes later counts too.
    let size = record(0).size();
    let ended = Record { id: Some(ids[4499]), receipt: Some("x".repeat(size)), ..record(4499) };
    audit.append([ended].into(), false).await.unwrap();
    audit.prune(day, 3 * size as u64).await.unwrap();
    assert_eq!(numbers(&*audit, Filter::default(), Cursor::After(0), 9).await, [4498, 4499]);
}

async fn a_caller_makes_room_only_among_its_own_records(database: &impl Database) {
    let (audit, size) = (database.connect_all().await, record(0).size() as u64);
    for (caller, numbers) in [("a", 0..2), ("b", 2..30), ("c", 30..4600), ("d", 4600..4620)] {
        let records = numbers.map(|n| Record { caller: caller.into(), ..record(n) });
        audit.append(records.collect(), false).await.unwrap();
    }
    for (room, kept) in
        [(28, [0..2, 2..30, 4572..4600, 4600..4620]), (10, [0..2, 20..30, 4590..4600, 4610..4620])]
    {
        audit.prune(Duration::from_hours(24), room * size).await.unwrap();
        let mut kept: Vec<_> = kept.into_iter().flatten().collect();
        assert_eq!(numbers(&*audit, Filter::default(), Cursor::After(0), 999).await, kept);
        kept.reverse();
        assert_eq!(numbers(&*audit, Filter::default(), Cursor::Before(i64::MAX), 999).await, kept);
    }
}

async fn any_text_is_recorded_and_found(database: &impl Database) {
    let (audit, odd) = (database.connect_all().await, "é\0\u{1}0\u{1}1'\\".to_owned());
    let record = Record { tool: odd.clone(), input: Some(odd.clone()), ..record(0) };
    let id = audit.append([record.clone()].into(), false).await.unwrap().pop();
    let filter = Filter { tool: Some(odd), ..Filter::default() };
    assert_eq!(audit.records(&filter, Cursor::After(0), 9).await.unwrap(), [Record { id, ..record }]);
}

async fn a_batch_of_any_length_gives_each_record_its_id_and_keeps_its_receipt(database: &impl Database) {
    let audit = database.connect_all().await;
    let started = |n| Record { plugin: "p".into(), digest: "d".into(), ..record(n) };
    let ended = |record: Record| {
        let plugin = if record.caller == "a" { "p" } else { "other" };
        let receipt =
            format!(r#"{{"call_id":"{}","plugin":"{plugin}","digest":"d","fuel_used":7}}"#, record.call_id);
        Record { receipt: Some(receipt), ..record }
    };
    let mut batch: Vec<_> = (0..6).map(started).collect();
    let rows = audit.start(batch.clone().into()).await.unwrap();
    batch.iter_mut().zip(rows).for_each(|(record, (id, _))| record.id = Some(id));
    batch.splice(3..3, (6..49).map(started));
    let mut batch: Vec<_> = batch.into_iter().map(ended).collect();
    let ids = audit.append(batch.clone().into(), false).await.unwrap();
    batch.iter_mut().zip(ids).for_each(|(record, id)| record.id = Some(id));
    batch.sort_by(|one, other| one.call_id.cmp(&other.call_id));
    assert_eq!(audit.records(&Filter::default(), Cursor::After(0), 99).await.unwrap(), batch);
    let size = batch.iter().map(Record::size).sum::<usize>() as i64;
    assert_eq!(database.sql("SELECT sum(size) FROM audit_shares"), Some(size));
}

async fn records_are_finished_while_they_are_pruned(database: &impl Database) {
    let (writer, pruner) = (database.connect_all().await, database.connect_all().await);
    for first in (0..3000).step_by(300) {
        let started: Vec<_> = (first..first + 300).map(record).collect();
        let rows = writer.start(started.clone().into()).await.unwrap();
        let end = |(record, (id, _))| Record { id: Some(id), receipt: Some("{}".into()), ..record };
        let ended = started.into_iter().zip(rows).map(end).collect();
        let (finished, pruned) = tokio::join!(writer.append(ended, false), pruner.prune(Duration::ZERO, 0));
        finished.and(pruned).unwrap();
        assert_eq!(database.sql("SELECT coalesce(sum(size), 0) FROM audit_shares"), Some(0));
    }
}

async fn a_reader_that_follows_concurrent_writers_misses_nothing(database: &impl Database) {
    let (reader, mut writers) = (database.connect_all().await, Vec::new());
    for first in [0, 1000] {
        let audit = database.connect_all().await;
        writers.push(tokio::spawn(async move {
            for batch in (first..first + 1000).step_by(50) {
                audit.append((batch..batch + 50).map(record).collect(), false).await.unwrap();
            }
        }));
    }
    let (mut last, mut count, mut is_over) = (0, 0, false);
    while !is_over {
        is_over = writers.iter().all(|writer| writer.is_finished());
        let page = reader.records(&Filter::default(), Cursor::After(last), 9999).await.unwrap();
        (last, count) = (page.last().and_then(|record| record.id).unwrap_or(last), count + page.len());
    }
    assert_eq!(count, 2000);
}

#[tokio::test]
async fn records_from_before_there_were_shares_stay_whole_and_count_for_their_callers() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("old.db");
    let schema = [
        include_str!("../../../migrations/sqlite/1-key-value.sql"),
        include_str!("../../../migrations/sqlite/2-journal.sql"),
        include_str!("../../../migrations/sqlite/3-audit-approvals.sql"),
        "PRAGMA user_version = 3;
         INSERT INTO audit (time, size, call_id, caller, plugin, digest, tool, outcome, input_digest)
         SELECT unixepoch() * 1000, 100, column1, column2, '', '', '', 'ok', ''
         FROM (VALUES ('1', 'a'), ('2', 'b'), ('3', 'b'), ('4', 'b'));
         UPDATE audit_usage SET size = 400;",
    ];
    rusqlite::Connection::open(&path).unwrap().execute_batch(&schema.concat()).unwrap();
    let audit = Sqlite::open(&path).unwrap();
    for (size, kept) in [(300, &[1, 2, 3, 4][..]), (200, &[1, 3, 4])] {
        audit.prune(Duration::from_hours(24), size).await.unwrap();
        assert_eq!(numbers(&audit, Filter::default(), Cursor::After(0), 9).await, kept);
    }
}
