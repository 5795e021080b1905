//! Token counts.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Format;
use crate::codec::{codec, read_tokens};
use crate::form::Tokens;
use crate::json::fields;

/// A `usage` object with all its fields. It is null if the upstream reported none.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Usage(pub(crate) Value);

impl Usage {
    /// The counts that every API has.
    pub fn tokens(&self) -> Tokens {
        read_tokens(&self.0)
    }

    /// Adds another round's, which is in the same format.
    pub fn add(&mut self, more: &Self) {
        add(&mut self.0, &more.0);
    }

    /// Adds one of the host's tools' counters, beside those of the vendor's own tools.
    pub fn count(&mut self, name: &str, amount: u64) {
        let counter = Map::from_iter([(name.to_owned(), amount.into())]);
        add(&mut self.0, &json!({"server_tool_use": counter}));
    }

    /// The count in what a route for counting tokens has answered.
    pub fn read_count(answer: &Value) -> Option<u64> {
        answer["input_tokens"].as_u64()
    }

    /// What the route for counting tokens of `format` answers.
    pub fn write_count(format: Format, tokens: u64) -> Value {
        match format {
            Format::Anthropic => json!({"input_tokens": tokens}),
            _ => json!({"object": "response.input_tokens", "input_tokens": tokens}),
        }
    }

    /// What a client of `format` is told, if this is the sum of `rounds`.
    pub(crate) fn report(self, format: Format, rounds: &[Self]) -> Value {
        let rounds = Vec::from_iter(rounds.iter().map(|round| &round.0).filter(|round| round.is_object()));
        if self.0.is_object() { codec(format).report_usage(self.0, &rounds) } else { Value::Null }
    }
}

/// Numbers add up, and for anything else the later round's value stands.
fn add(total: &mut Value, more: &Value) {
    match (&mut *total, more) {
        (_, Value::Null) => {}
        (Value::Object(total), Value::Object(_)) => {
            for (key, more) in fields(more) {
                add(total.entry(key).or_insert(Value::Null), more);
            }
        }
        (Value::Number(so_far), Value::Number(more)) => {
            *total = match (so_far.as_u64(), more.as_u64()) {
                (Some(so_far), Some(more)) => so_far.saturating_add(more).into(),
                _ => (so_far.as_f64().unwrap_or_default() + more.as_f64().unwrap_or_default()).into(),
            }
        }
        _ => *total = more.clone(),
    }
}
