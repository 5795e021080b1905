//! A search finds the same records with the audit's index as without.

use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use toolcell_store::{Audit, Cursor, Filter, Record};

use crate::support::{Database, now, on_every_database};

on_every_database!(a_search_is_right_whatever_is_indexed_finished_pruned_or_erased);

const RECORDS: i64 = 3 * 4096 + 500;

fn record(random: &mut SmallRng, start: i64, n: i64) -> Record {
    let outcome = match random.random_range(0..500) {
        0..3 => "denied",
        3..6 => "started",
        6 => "deferred",
        _ => "ok",
    };
    let refusals = if random.random_ratio(1, 700) { r#"{"target":"a"}"# } else { "" };
    Record {
        time: start + n + random.random_range(0..50),
        call_id: format!("call_{n}"),
        caller: if random.random_ratio(1, 900) { "rare" } else { "common" }.into(),
        user: (n % 3 > 0).then(|| format!("é\0{}", random.random_range(0..40))),
        conversation: Some(format!("{}", n / 7)),
        tool: format!("tool{}", n % 5),
        outcome: outcome.into(),
        receipt: (outcome != "started")
            .then(|| format!(r#"{{"a":"\"refusals\":[{{","refusals":[{refusals}]}}"#)),
        ..Record::default()
    }
}

fn matches(filter: &Filter, record: &Record) -> bool {
    let texts = [
        (&filter.call_id, Some(&record.call_id)),
        (&filter.caller, Some(&record.caller)),
        (&filter.user, record.user.as_ref()),
        (&filter.conversation, record.conversation.as_ref()),
        (&filter.tool, Some(&record.tool)),
        (&filter.outcome, Some(&record.outcome)),
    ];
    texts.into_iter().all(|(wanted, text)| wanted.is_none() || wanted.as_ref() == text)
        && (filter.since.unwrap_or(0)..filter.until.unwrap_or(i64::MAX)).contains(&record.time)
        && (!filter.is_error || record.is_error())
        && (!filter.has_refusals || record.receipt.as_ref().is_some_and(|receipt| receipt.contains("target")))
}

async fn assert_searches_are_right(audit: &dyn Audit, random: &mut SmallRng) {
    let all = audit.records(&Filter::default(), Cursor::After(0), usize::MAX).await.unwrap();
    for round in 0..60 {
        let like = all[random.random_range(0..all.len())].clone();
        let mut sometimes = || random.random_ratio(1, 5);
        let filter = match round {
            0 => Filter { is_error: true, ..Filter::default() },
            1 => Filter { has_refusals: true, ..Filter::default() },
            2 => Filter { outcome: Some("timeout".into()), ..Filter::default() },
            3 => Filter { caller: Some("rare".into()), ..Filter::default() },
            _ => Filter {
                call_id: sometimes().then_some(like.call_id),
                caller: sometimes().then_some(like.caller),
                user: like.user.filter(|_| sometimes()),
                conversation: like.conversation.filter(|_| sometimes()),
                tool: sometimes().then_some(like.tool),
                since: sometimes().then_some(like.time),
                until: sometimes().then_some(like.time + 1),
                is_error: sometimes(),
                ..Filter::default()
            },
        };
        let (id, limit) =
            if round < 4 { (0, 700) } else { (random.random_range(0..RECORDS), [1, 50, 700][round % 3]) };
        let matching = || all.iter().filter(|record| matches(&filter, record));
        let later = Vec::from_iter(matching().filter(|it| it.id > Some(id)).take(limit).cloned());
        let earlier = Vec::from_iter(matching().rev().filter(|it| it.id < Some(id)).take(limit).cloned());
        for (from, expected) in [(Cursor::After(id), later), (Cursor::Before(id), earlier)] {
            assert!(audit.records(&filter, from, limit).await.unwrap() == expected, "{filter:?} {from:?}");
        }
    }
}

async fn a_search_is_right_whatever_is_indexed_finished_pruned_or_erased(database: &impl Database) {
    let (store, mut random) = (database.connect_eraser().await, SmallRng::seed_from_u64(1));
    let (start, blocks) = (now() - 100_000, || database.sql("SELECT count(*) FROM audit_index").unwrap());
    let records = Vec::from_iter((1..=RECORDS).map(|n| record(&mut random, start, n)));
    for batch in records.chunks(2000) {
        store.append(batch.into(), false).await.unwrap();
    }
    store.index_records().await.unwrap();
    assert_eq!(blocks(), 3, "the newest block is not full");
    let started = Filter { outcome: Some("started".into()), ..Filter::default() };
    let open = store.records(&started, Cursor::After(0), 999).await.unwrap().into_iter();
    let receipt = Some(r#"{"refusals":[{"target":"a"}]}"#.to_owned());
    let ended = open.map(|record| Record { outcome: "timeout".into(), receipt: receipt.clone(), ..record });
    store.append(ended.collect(), false).await.unwrap();
    assert_searches_are_right(&*store, &mut random).await;

    database.sql("UPDATE audit SET user_name = 'erased' WHERE id = 5000");
    database.sql("DELETE FROM audit_index WHERE block = 1");
    assert_searches_are_right(&*store, &mut random).await;
    store.index_records().await.unwrap();
    assert_eq!(
        (blocks(), store.erase(&records[4999].caller, "erased").await.unwrap().records, blocks()),
        (3, 1, 2)
    );

    // One caller's records go, and leave the other's far apart.
    store.prune(Duration::from_hours(1), 100_000).await.unwrap();
    assert_eq!(blocks(), 0);
    store.index_records().await.unwrap();
    assert!(database.sql("SELECT sum(length(places)) FROM audit_index").unwrap() < 2000);
    assert_searches_are_right(&*store, &mut random).await;
    store.prune(Duration::ZERO, 0).await.unwrap();
    assert_eq!(blocks(), 0);
}
