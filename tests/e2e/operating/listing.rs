//! How `toolcell audit` orders and shows records that are already stored.

use serde_json::{Value, json};
use toolcell_store::Record;

use super::records;
use crate::doors::support::assert_has;
use crate::harness::Site;

/// A call in the conversation `c` that began at `time`, in milliseconds.
fn call(call_id: &str, parent_id: Option<&str>, time: i64, receipt: Option<Value>) -> Record {
    Record {
        time,
        call_id: call_id.into(),
        parent_id: parent_id.map(Into::into),
        conversation: Some("c".into()),
        tool: format!("{call_id}_tool"),
        outcome: if receipt.is_some() { "ok" } else { "started" }.into(),
        receipt: receipt.map(|receipt| receipt.to_string()),
        ..Record::default()
    }
}

fn lasting(duration_ms: f64) -> Option<Value> {
    Some(json!({"duration_ms": duration_ms}))
}

/// A site whose audit gets these records, in this order, when a command first opens it.
fn site_with(stored: &[Record]) -> Site {
    let site = Site::cold("");
    site.write(".toolcell/unwritten-audit/1.json", serde_json::to_string(stored).unwrap());
    site
}

fn listed(site: &Site, options: &[&str]) -> Vec<String> {
    let printed = site.run(&[&["audit"], options].concat()).expect(0).stdout;
    printed.lines().map(|line| line.split_whitespace().nth(1).unwrap().to_owned()).collect()
}

#[test]
fn the_listing_is_in_order_of_time_across_pages_and_an_export_in_order_of_ids() {
    let stored: Vec<_> = (0..450).rev().map(|time| call(&time.to_string(), None, time, None)).collect();
    let site = site_with(&stored);
    let ids: Vec<_> = stored.iter().map(|record| &*record.call_id).collect();
    let by_time: Vec<_> = ids.iter().copied().rev().collect();
    assert_eq!(listed(&site, &["--limit", "999"]), by_time);
    assert_eq!(listed(&site, &[]), by_time[..50]);
    let exported = records(&site, &[]);
    assert_eq!(exported.iter().map(|record| record["call_id"].as_str().unwrap()).collect::<Vec<_>>(), ids);
}

#[test]
fn a_nested_call_follows_its_parent_even_within_one_millisecond() {
    let site = site_with(&[
        call("grandchild", Some("child"), 7, lasting(0.1)),
        call("child", Some("parent"), 7, lasting(0.3)),
        call("late", Some("parent"), 9, lasting(0.1)),
        call("parent", None, 7, lasting(5.0)),
        call("earlier", None, 7, lasting(0.1)),
        call("other", None, 8, lasting(0.1)),
    ]);
    assert_eq!(listed(&site, &[]), ["earlier", "parent", "child", "grandchild", "other", "late"]);
}

#[test]
fn the_story_names_each_calls_parent_and_lists_the_calls_that_it_made() {
    let mut calls = vec![json!({"call_id": "child", "tool": "child_tool", "outcome": "cancelled"})];
    calls.extend(vec![json!({"call_id": "other", "tool": "a\nb\u{1b}", "outcome": "denied"}); 11]);
    let site = site_with(&[
        call("child", Some("parent"), 2, None),
        call("parent", None, 1, Some(json!({"calls": calls}))),
    ]);
    let story = site.run(&["audit", "--conversation", "c"]).expect(0).stdout;
    assert_has(&story, "parent\n  called      child_tool: cancelled (child)\n");
    assert_eq!(story.matches(r#"  called      "a\nb\u001b": denied (other)"#).count(), 9, "{story}");
    assert_has(&story, "  called      and 2 more\n");
    assert_has(&story, "started  child\n  called by   parent_tool (parent)\n");
    let narrowed = site.run(&["audit", "--conversation", "c", "--call", "child"]).expect(0).stdout;
    assert_has(&narrowed, "  called by   parent\n");
    let parents: Vec<_> = records(&site, &[]).iter().map(|record| record["parent_id"].clone()).collect();
    assert_eq!(parents, [json!("parent"), Value::Null]);
}
