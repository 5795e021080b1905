//! Hashes of JSON that ignore what SDKs change when they send a message back.
//!
//! Journal keys are made of these, so a change here orphans every stored record.

use serde_json::{Number, Value};
use sha2::{Digest as _, Sha256};

use crate::json::{Loose, fields};

/// A key in the journal.
pub(crate) type Key = String;
/// A short hash, which is only compared among replies that already share a key.
pub(crate) type Fingerprint = u64;

#[derive(Clone)]
pub(crate) struct KeyHasher {
    hash: Sha256,
    /// The same hash with 0 for each -0. It starts at the first -0.
    unsigned: Option<Sha256>,
    /// The hash of each number as it was written.
    digits: Sha256,
}

impl KeyHasher {
    /// Hashes for different purposes never collide.
    pub(crate) fn of(purpose: &str) -> Self {
        Self { hash: Sha256::new(), unsigned: None, digits: Sha256::new() }.with(purpose)
    }

    pub(crate) fn with(mut self, text: &str) -> Self {
        self.text(text);
        self
    }

    pub(crate) fn with_all(mut self, fingerprints: impl IntoIterator<Item = Fingerprint>) -> Self {
        fingerprints.into_iter().for_each(|fingerprint| self.update(fingerprint.to_le_bytes()));
        self
    }

    pub(crate) fn text(&mut self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        self.update([b's']);
        self.update((text.len() as u64).to_le_bytes());
        self.update(text);
    }

    /// Ignores key order, null fields, `cache_control`, and how a number is written.
    pub(crate) fn value(&mut self, value: &Value) {
        match value {
            Value::Null => self.update(b"n"),
            Value::Bool(is_true) => self.update(if *is_true { b"t" } else { b"f" }),
            Value::Number(number) => self.number(number),
            Value::String(text) => self.text(text),
            Value::Array(items) => {
                self.update(b"[");
                items.iter().for_each(|item| self.value(item));
                self.update(b"]");
            }
            Value::Object(_) => self.object_without(value, &[]),
        }
    }

    pub(crate) fn object_without(&mut self, object: &Value, ignored: &[&str]) {
        let counts = |(key, value): &(&String, &Value)| {
            !value.is_null() && *key != "cache_control" && !ignored.contains(&key.as_str())
        };
        let mut counted: Vec<_> = fields(object).filter(counts).collect();
        counted.sort_unstable_by_key(|(key, _)| *key);
        self.update(b"{");
        for (key, value) in counted {
            self.text(key);
            if key == "content" { self.content(value) } else { self.value(value) }
        }
        self.update(b"}");
    }

    /// Hashes a string and a single text block with the same text alike.
    pub(crate) fn content(&mut self, content: &Value) {
        match content {
            Value::Array(blocks) => blocks.iter().for_each(|block| self.block(block)),
            other => self.value(other),
        }
    }

    pub(crate) fn block(&mut self, block: &Value) {
        match (block.field("type").as_str(), block.field("text").as_str()) {
            (Some("text" | "input_text" | "output_text"), Some(text)) => self.text(text),
            _ => self.value(block),
        }
    }

    /// Clients read a number as a float and print it anew, so only that float counts.
    fn number(&mut self, number: &Number) {
        self.update(b"d");
        let float = number.as_f64().unwrap_or_default();
        if float == 0.0 && float.is_sign_negative() {
            self.unsigned.get_or_insert_with(|| self.hash.clone()).update(0f64.to_le_bytes());
            self.hash.update(float.to_le_bytes());
        } else {
            self.update(float.to_le_bytes());
        }
        self.digits.update(number.as_str());
        self.digits.update(b",");
    }

    fn update(&mut self, bytes: impl AsRef<[u8]>) {
        self.hash.update(&bytes);
        self.unsigned.iter_mut().for_each(|unsigned| unsigned.update(&bytes));
    }

    pub(crate) fn key(&self) -> Key {
        key_of(&self.hash)
    }

    /// The key if each -0 were 0, as JavaScript and Python print it. None if there was no -0.
    pub(crate) fn unsigned_key(&self) -> Option<Key> {
        self.unsigned.as_ref().map(key_of)
    }

    /// It is the same for -0 and 0.
    pub(crate) fn fingerprint(&self) -> Fingerprint {
        let hash = self.unsigned.as_ref().unwrap_or(&self.hash).clone().finalize();
        Fingerprint::from_le_bytes(std::array::from_fn(|at| hash[at]))
    }

    /// Tells apart values that have one key, and whose numbers are written differently.
    pub(crate) fn digits(&self) -> Key {
        key_of(&self.digits)
    }
}

fn key_of(hash: &Sha256) -> Key {
    hex::encode(hash.clone().finalize())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn key(value: Value) -> Key {
        let mut digest = KeyHasher::of("test");
        digest.value(&value);
        digest.key()
    }

    #[test]
    fn what_sdks_rewrite_is_ignored() {
        let marked = json!({"type": "text", "text": "hi", "cache_control": {"type": "ephemeral"}});
        assert_eq!(
            key(json!({"role": "user", "content": "hi", "n": 1.0})),
            key(json!({"n": 1, "name": null, "content": [marked], "role": "user"})),
        );
    }

    #[test]
    fn boundaries_and_types_count() {
        let values = [json!(["ab", "c"]), json!(["a", "bc"]), json!([["a"], "bc"]), json!("1"), json!(1)];
        let keys: std::collections::HashSet<_> = values.iter().cloned().map(key).collect();
        assert_eq!(keys.len(), values.len());
    }
}
