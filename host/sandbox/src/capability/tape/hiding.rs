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
        let stand_in = format!("{start}hidden-{word}-setting");
        (text.len() >= MIN_HIDDEN_BYTES).then(|| Self { name: name.into(), text: text.into(), stand_in })
    }

    fn encoded(&self) -> String {
        form_urlencoded::byte_serialize(self.text.as_bytes()).collect()
    }

    /// Also finds it as a query or a JSON string has it. Gives whether it found any.
    pub(super) fn take_out(&self, recording: &mut Value) -> bool {
        let (quoted, mut has_found) = (Value::from(&*self.text).to_string(), false);
        for form in [&*self.text, &self.encoded(), &quoted[1..quoted.len() - 1]] {
            has_found |= replace(recording, form, &self.stand_in);
        }
        has_found
    }

    pub(super) fn put_back(&self, recording: &mut Value) {
        let mocks = recording["case"].get_mut("http").and_then(Value::as_array_mut).into_iter().flatten();
        for url in mocks.map(|mock| &mut mock["url"]) {
            if let Some((path, query)) = url.as_str().and_then(|url| url.split_once('?')) {
                *url = format!("{path}?{}", query.replace(&self.stand_in, &self.encoded())).into();
            }
        }
        replace(recording, &self.stand_in, &self.text);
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
