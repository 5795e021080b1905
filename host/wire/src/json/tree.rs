//! A parsed turn that borrows its text. It is cheaper to build than a [`Value`], which copies and hashes every key.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::scan::{INPUT_KEYS, RESERVED_PREFIX};

/// What is needed of a JSON value to find the calls in it.
#[derive(Debug, Default, PartialEq)]
pub(crate) enum Tree<'a> {
    #[default]
    Null,
    Bool,
    Number,
    String(Cow<'a, str>),
    Array(Vec<Tree<'a>>),
    /// The fields in order. Of a repeated key, the last counts.
    Object(Vec<(Cow<'a, str>, Tree<'a>)>),
    /// A value that a call may take over, under a key that [`is_kept`]. It is never null.
    Kept(Value),
}

fn is_kept(key: &str) -> bool {
    INPUT_KEYS.contains(&key.as_bytes()) || key == "caller"
}

impl Tree<'_> {
    fn kept(value: Value) -> Self {
        if value.is_null() { Self::Null } else { Self::Kept(value) }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let Self::Object(fields) = self else { return None };
        fields.iter().rfind(|(name, _)| name == key).map(|(_, value)| value)
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Self::Object(fields) = self else { return None };
        fields.iter_mut().rfind(|(name, _)| name == key).map(|(_, value)| value)
    }

    /// Whether there is a value at `key`. SDKs write `null` for the fields that a response lacks, so that is none.
    pub(crate) fn has(&self, key: &str) -> bool {
        !matches!(self.get(key), None | Some(Self::Null))
    }

    pub(crate) fn string(&self, key: &str) -> Option<&str> {
        let Self::String(text) = self.get(key)? else { return None };
        Some(text)
    }

    pub(crate) fn array(&self, key: &str) -> Option<&[Self]> {
        let Self::Array(items) = self.get(key)? else { return None };
        Some(items)
    }

    /// Moves out the value at a key that [`is_kept`].
    pub(crate) fn take(&mut self, key: &str) -> Value {
        debug_assert!(is_kept(key), "{key} is not parsed as a value");
        match self.get_mut(key).map(std::mem::take) {
            Some(Self::Kept(value)) => value,
            _ => Value::Null,
        }
    }

    /// What it is, for an error message.
    pub(crate) fn kind(&self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "a boolean",
            Self::Number => "a number",
            Self::String(text) if text.is_empty() => "an empty string",
            Self::String(_) => "a string",
            Self::Array(items) if items.is_empty() => "an empty array",
            Self::Array(_) => "an array",
            Self::Object(_) => "an object",
            Self::Kept(value) => Tree::from(value.clone()).kind(),
        }
    }
}

impl From<Value> for Tree<'_> {
    fn from(value: Value) -> Self {
        let field = |(key, value): (String, Value)| {
            let value = if is_kept(&key) { Self::kept(value) } else { value.into() };
            (key.into(), value)
        };
        match value {
            Value::Null => Self::Null,
            Value::Bool(_) => Self::Bool,
            Value::Number(_) => Self::Number,
            Value::String(text) => Self::String(text.into()),
            Value::Array(items) => Self::Array(items.into_iter().map(Self::from).collect()),
            Value::Object(fields) => Self::Object(fields.into_iter().map(field).collect()),
        }
    }
}

impl<'de> Deserialize<'de> for Tree<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

struct TreeVisitor;

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any valid JSON value")
    }

    fn visit_unit<E: Error>(self) -> Result<Tree<'de>, E> {
        Ok(Tree::Null)
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<Tree<'de>, E> {
        Ok(Tree::Bool)
    }

    fn visit_i64<E: Error>(self, _: i64) -> Result<Tree<'de>, E> {
        Ok(Tree::Number)
    }

    fn visit_u64<E: Error>(self, _: u64) -> Result<Tree<'de>, E> {
        Ok(Tree::Number)
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<Tree<'de>, E> {
        Ok(Tree::Number)
    }

    fn visit_borrowed_str<E: Error>(self, text: &'de str) -> Result<Tree<'de>, E> {
        Ok(Tree::String(text.into()))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Tree<'de>, E> {
        Ok(Tree::String(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Tree<'de>, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = access.next_element()? {
            items.push(item);
        }
        Ok(Tree::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Tree<'de>, A::Error> {
        let mut fields = Vec::new();
        while let Some(Key(key)) = access.next_key()? {
            let value = if is_kept(&key) { Tree::kept(access.next_value()?) } else { access.next_value()? };
            // The parser gives a number with many digits in this form. The scan lets no text have such a key.
            if key.as_bytes().starts_with(RESERVED_PREFIX) {
                return Ok(Tree::Number);
            }
            fields.push((key, value));
        }
        Ok(Tree::Object(fields))
    }
}
