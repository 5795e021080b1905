//! Takes a plugin's settings out of a recording, and puts them back for a replay.
//!
//! A guest never holds a secret, so none reaches a recording. But an operator may have put a key in a setting.

use bstr::ByteSlice;
use serde_json::Value;
use toolcell_policy::Access;
use url::{Position, Url, form_urlencoded};

use super::recording::Blob;

/// A shorter text is no credential, and would be found inside ordinary words.
const MIN_HIDDEN_BYTES: usize = 8;
const SUFFIX: &str = "-setting";
const IN_QUERY: &str = "~in-query";
const IN_JSON: &str = "~in-json";

/// The part of one setting that may be a key.
pub(super) struct Hidden {
    pub(super) name: String,
    text: String,
    stand_in: String,
}

impl Hidden {
    /// Longest first, since one may hold another.
    pub(super) fn all(access: &Access) -> Vec<Self> {
        let mut all = Vec::from_iter(access.env().chain(access.config()).filter_map(Self::of));
        all.sort_by_key(|hidden| std::cmp::Reverse(hidden.text.len()));
        all
    }

    /// A URL keeps its origin, which receipts show too, and without which no mock could be written for it.
    fn of((name, value): (&str, &str)) -> Option<Self> {
        let origin = Url::parse(value).ok().filter(|url| url.has_host() && !url.authority().contains('@'));
        let rest = origin.and_then(|url| value.strip_prefix(&url[..Position::BeforePath]));
        let (text, start) = rest.map_or((value, ""), |rest| (rest.trim_end_matches('/'), "/"));
        let word = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let stand_in = format!("{start}hidden-{word}{SUFFIX}");
        (text.len() >= MIN_HIDDEN_BYTES).then(|| Self { name: name.into(), text: text.into(), stand_in })
    }

    /// The text as it is, as a query has it and as a JSON string has it, each with a stand-in of its own.
    fn forms(&self) -> [(String, String); 3] {
        let (encoded, quoted) =
            (form_urlencoded::byte_serialize(self.text.as_bytes()), Value::from(&*self.text).to_string());
        let forms = [
            (self.text.clone(), ""),
            (encoded.collect(), IN_QUERY),
            (quoted[1..quoted.len() - 1].to_owned(), IN_JSON),
        ];
        forms.map(|(text, mark)| (text, self.stand_in.clone() + mark))
    }

    /// Gives whether it found any.
    pub(super) fn take_out(&self, recording: &mut Value) -> bool {
        self.forms().iter().fold(false, |any, (text, stand_in)| replace(recording, text, stand_in) | any)
    }

    pub(super) fn put_back(&self, recording: &mut Value) {
        self.forms().iter().rev().for_each(|(text, stand_in)| _ = replace(recording, stand_in, text));
    }
}

/// A stand-in needs no escaping. So where it stays, as in a saved case, all forms of a setting are the same.
pub(super) fn merge_forms(recording: &mut Value) {
    for mark in [IN_QUERY, IN_JSON] {
        replace(recording, &format!("{SUFFIX}{mark}"), SUFFIX);
    }
}

/// Replaces in every text, key and [`Blob`].
fn replace(value: &mut Value, from: &str, to: &str) -> bool {
    if value.get("base64").is_some_and(Value::is_string)
        && let Ok(blob) = serde_json::from_value::<Blob>(value.clone())
    {
        let bytes = Vec::from(blob);
        *value = serde_json::json!(Blob::from(bytes.replace(from, to)));
        return bytes.contains_str(from);
    }
    match value {
        Value::String(text) if text.contains(from) => {
            *text = text.replace(from, to);
            true
        }
        Value::Array(items) => items.iter_mut().fold(false, |any, item| replace(item, from, to) | any),
        Value::Object(fields) => {
            let in_keys = fields.keys().any(|key| key.contains(from));
            if in_keys {
                *fields =
                    std::mem::take(fields).into_iter().map(|(key, it)| (key.replace(from, to), it)).collect();
            }
            fields.values_mut().fold(in_keys, |any, field| replace(field, from, to) | any)
        }
        _ => false,
    }
}
