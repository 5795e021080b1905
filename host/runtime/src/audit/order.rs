//! Puts records in the order in which their calls began.
//!
//! Ids are not in that order: a call with side effects is stored when it begins, and any other after it ends.

use std::collections::HashMap;

use serde_json::Value;
use toolcell_store::Record;

/// `records`, in that order.
pub fn by_beginning(records: Vec<Record>) -> Vec<Record> {
    let by_call: HashMap<_, _> = records.iter().map(|record| (&*record.call_id, record)).collect();
    let keys: Vec<_> = records.iter().map(|record| key_below_parents(record, &by_call)).collect();
    let mut keyed: Vec<_> = keys.into_iter().zip(records).collect();
    keyed.sort_by(|(one, _), (other, _)| one.cmp(other));
    keyed.into_iter().map(|(_, record)| record).collect()
}

type Key = (i64, bool, Option<i64>);

/// A nested call often begins in the same millisecond as its parent. It then follows the parent, by extending its key.
fn key_below_parents(record: &Record, by_call: &HashMap<&str, &Record>) -> Vec<Key> {
    let ancestry = std::iter::successors(Some(record), |child| {
        by_call.get(child.parent_id.as_deref()?).copied().filter(|parent| parent.time == child.time)
    });
    // The bound ends a cycle, which only a damaged database could hold.
    let mut keys: Vec<_> = ancestry.take(by_call.len()).map(key).collect();
    keys.reverse();
    keys
}

fn key(record: &Record) -> Key {
    let receipt = record.receipt.as_deref().and_then(|json| serde_json::from_str::<Value>(json).ok());
    // If one call followed another within a millisecond, the first cannot have lasted that long.
    let is_long = receipt.and_then(|receipt| receipt["duration_ms"].as_f64()).is_none_or(|ms| ms >= 1.0);
    (record.time, is_long, record.id)
}
