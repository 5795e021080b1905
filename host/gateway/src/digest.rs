//! Hashes of JSON that ignore what SDKs change when they send a message back.
//!
//! Journal keys are made of these, so a change here orphans every stored record.

use sha2::{Digest as _, Sha256};
use toolcell_wire::Node;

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

    pub(crate) fn flag(&mut self, is_true: bool) {
        self.update(if is_true { b"t" } else { b"f" });
    }

    /// Ignores key order, null fields, `cache_control`, and how a number is written.
    pub(crate) fn value(&mut self, value: Node<'_>) {
        if let Some(text) = value.as_str() {
            self.text(text);
        } else if let Some(digits) = value.as_number() {
            self.number(digits);
        } else if let Some(is_true) = value.as_bool() {
            self.flag(is_true);
        } else if value.is_object() {
            self.object_without(value, &[]);
        } else if value.is_array() {
            self.update(b"[");
            value.items().for_each(|item| self.value(item));
            self.update(b"]");
        } else {
            self.update(b"n");
        }
    }

    pub(crate) fn object_without(&mut self, object: Node<'_>, ignored: &[&str]) {
        let counts = |(key, value): &(&str, Node<'_>)| {
            !value.is_null() && *key != "cache_control" && !ignored.contains(key)
        };
        let mut counted: Vec<_> = object.fields().filter(counts).collect();
        counted.sort_unstable_by_key(|(key, _)| *key);
        self.update(b"{");
        for (key, value) in counted {
            self.text(key);
            if key == "content" { self.content(value) } else { self.value(value) }
        }
        self.update(b"}");
    }

    /// Hashes a string and a single text block with the same text alike.
    pub(crate) fn content(&mut self, content: Node<'_>) {
        if content.is_array() {
            content.items().for_each(|block| self.block(block))
        } else {
            self.value(content)
        }
    }

    /// Hashes a message or an item apart from the blocks that `is_left_out` picks.
    pub(crate) fn entry_without(&mut self, entry: Node<'_>, is_left_out: impl Fn(Node<'_>) -> bool) {
        self.object_without(entry, &["content"]);
        match entry.field("content") {
            blocks if blocks.is_array() => {
                blocks.items().filter(|it| !is_left_out(*it)).for_each(|it| self.block(it))
            }
            other => self.value(other),
        }
    }

    fn block(&mut self, block: Node<'_>) {
        match (block.field("type").text(), block.field("text").as_str()) {
            ("text" | "input_text" | "output_text", Some(text)) => self.text(text),
            _ => self.value(block),
        }
    }

    /// Clients read a number as a float and print it anew, so only that float counts.
    fn number(&mut self, digits: &str) {
        self.update(b"d");
        let float = digits.parse::<f64>().ok().filter(|float| float.is_finite()).unwrap_or_default();
        if float == 0.0 && float.is_sign_negative() {
            self.unsigned.get_or_insert_with(|| self.hash.clone()).update(0f64.to_le_bytes());
            self.hash.update(float.to_le_bytes());
        } else {
            self.update(float.to_le_bytes());
        }
        self.digits.update(digits);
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
    use serde_json::{Value, json};
    use toolcell_wire::Json;

    use super::*;

    fn key(value: Value) -> Key {
        let mut digest = KeyHasher::of("test");
        digest.value(Json::from(&value).node());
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
