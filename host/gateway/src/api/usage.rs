//! One `usage` for all the rounds of a request.

use serde_json::{Map, Value, json};
use toolcell_engine::Counters;

use crate::json::{Loose, fields};

/// Numbers add up, lists join, and for anything else the later round's value stands.
pub(crate) fn add(total: &mut Value, more: &Value) {
    match (&mut *total, more) {
        (_, Value::Null) => {}
        (Value::Object(total), Value::Object(_)) => {
            for (key, more) in fields(more) {
                add(total.entry(key).or_insert(Value::Null), more);
            }
        }
        (Value::Array(total), Value::Array(more)) => total.extend_from_slice(more),
        (Value::Number(so_far), Value::Number(more)) => {
            *total = match (so_far.as_u64(), more.as_u64()) {
                (Some(so_far), Some(more)) => so_far.saturating_add(more).into(),
                _ => (so_far.as_f64().unwrap_or_default() + more.as_f64().unwrap_or_default()).into(),
            }
        }
        _ => *total = more.clone(),
    }
}

/// Puts the sum in `reply`, with the tools' counters beside those of the vendor's own tools.
pub(crate) fn report(reply: &mut Value, mut total: Value, counters: &Counters) {
    for (name, amount) in counters.values().flatten() {
        let counter = Map::from_iter([(name.clone(), (*amount).into())]);
        add(&mut total, &json!({"server_tool_use": counter}));
    }
    if !total.is_null() {
        reply.set("usage", total);
    }
}
