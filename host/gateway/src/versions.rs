//! The versions of the journal's records.
//!
//! A record starts with its version. One of version 1 has none, and is migrated as it is read: all its entries are in
//! its client's format, which it does not name.

use std::marker::PhantomData;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use toolcell_store::{Claim, Token};
use toolcell_wire::{Format, Json};

const CURRENT: u32 = 2;

/// The first field of a record. A later release's record does not parse, and so reads as absent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Version;

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        CURRENT.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Version {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        (u32::deserialize(deserializer)? == CURRENT)
            .then_some(Self)
            .ok_or_else(|| D::Error::custom("another version"))
    }
}

/// A record of any version, as the journal has it.
#[derive(Deserialize)]
#[serde(transparent, bound = "")]
pub(crate) struct Stored<T> {
    json: Json,
    #[serde(skip)]
    kind: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Stored<T> {
    /// The record in the current version. `format` is that of the client that it was written for.
    pub(crate) fn open(self, format: Format) -> Option<T> {
        let record = self.json.node();
        if !record.field("version").is_null() {
            return serde_json::from_str(record.raw()).ok();
        }
        let mut fields: Map<String, Value> = serde_json::from_str(record.raw()).ok()?;
        migrate(&mut fields, format);
        serde_json::from_str(&Value::Object(fields).to_string()).ok()
    }
}

/// Like [`Stored`], for the journal's cache: a record of the current version is parsed once, for all its readers.
pub(crate) enum Parsed<T> {
    Current(T),
    Earlier(Json),
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        let earlier = |_| serde_json::from_str(text).map(Self::Earlier);
        serde_json::from_str(text).map(Self::Current).or_else(earlier).map_err(D::Error::custom)
    }
}

impl<T: DeserializeOwned + Clone> Parsed<T> {
    pub(crate) fn open(&self, format: Format) -> Option<T> {
        match self {
            Self::Current(record) => Some(record.clone()),
            Self::Earlier(json) => Stored { json: json.clone(), kind: PhantomData }.open(format),
        }
    }
}

impl<T> Claim for Stored<T> {
    fn holder(&self) -> Option<Token> {
        serde_json::from_str(self.json.node().field("runner").raw()).ok()?
    }
}

/// No field has two meanings among the kinds of record, so one migration serves all.
fn migrate(record: &mut Map<String, Value>, format: Format) {
    let rename = |fields: &mut Map<String, Value>, old, new: &str| {
        fields.remove(old).map(|value| fields.insert(new.to_owned(), value));
    };
    rename(record, "mark", "start");
    rename(record, "turns", "entries");
    for key in ["entries", "answers"] {
        let entries = record.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten();
        entries.for_each(|entry| *entry = json!([format, entry.take()]));
    }
    if let Some(deferred) = record.get_mut("deferred").and_then(Value::as_object_mut) {
        rename(deferred, "outcome", "key");
        deferred
            .get_mut("reply")
            .into_iter()
            .for_each(|reply| *reply = json!({"format": format, "json": reply.take()}));
    }
    record.insert("version".to_owned(), CURRENT.into());
}

#[test]
fn a_later_releases_record_reads_as_absent() {
    #[derive(Deserialize)]
    struct Record {
        #[serde(rename = "version")]
        _version: Version,
    }
    let opens =
        |text| serde_json::from_str::<Stored<Record>>(text).unwrap().open(Format::Anthropic).is_some();
    assert_eq!(["{}", r#"{"version": 2}"#, r#"{"version": 3}"#].map(opens), [true, true, false]);
}
