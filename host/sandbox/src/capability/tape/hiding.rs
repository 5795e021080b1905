//! Takes a plugin's settings out of a recording, and puts them back for a replay.
//!
//! A guest never holds a secret, so none reaches a recording. But an operator may have put a key in a setting.

use bstr::ByteSlice;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::{Map, Value};
use toolcell_policy::Access;
use url::{Position, Url, form_urlencoded};

use super::recording::{Blob, Recording};

/// A shorter text is no credential, and would be found inside ordinary words.
const MIN_HIDDEN_BYTES: usize = 8;
/// The same for one word of a setting that has several.
const MIN_WORD_BYTES: usize = 16;
const SUFFIX: &str = "-setting";
/// What Python escapes in a URL, and what JavaScript does.
const STRICT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const LENIENT: &AsciiSet = &STRICT.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');
/// What follows a stand-in for each way in which its text can be written.
const MARKS: [&str; 5] = ["", "~in-json", "~in-form", "~in-url", "~in-uri"];

/// A setting, or a part of one, that may be a key.
struct Hidden {
    name: String,
    text: String,
    stand_in: String,
}

impl Hidden {
    /// Longest first, since one may hold another.
    fn all(access: &Access) -> Vec<Self> {
        let mut all = Vec::from_iter(access.env().chain(access.config()).flat_map(Self::parts_of));
        all.sort_by_key(|hidden| std::cmp::Reverse(hidden.text.len()));
        all
    }

    fn parts_of((name, value): (&str, &str)) -> Vec<Self> {
        let mut parts = match Url::parse(value).ok().filter(Url::has_host) {
            // A plugin may put a URL together anew. Its origin stays, as in receipts, since a mock needs it.
            Some(url) => {
                let query = url
                    .query()
                    .unwrap_or_default()
                    .split('&')
                    .map(|pair| pair.split_once('=').map_or(pair, |it| it.1));
                let others = [Some(url.username()), url.password(), url.fragment()].into_iter().flatten();
                let written = url.path().split('/').chain(query).chain(others);
                Vec::from_iter(
                    written.flat_map(|part| {
                        [percent_decode_str(part).decode_utf8_lossy().into(), part.to_owned()]
                    }),
                )
            }
            None => {
                let words = value.split([' ', ',', ';', '\n']).filter(|word| word.len() >= MIN_WORD_BYTES);
                [value].into_iter().chain(words).map(str::to_owned).collect()
            }
        };
        parts.dedup();
        parts.retain(|part| part.len() >= MIN_HIDDEN_BYTES);
        let word = name.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
        let number = |at: usize| if at == 0 { String::new() } else { format!("-{}", at + 1) };
        let hidden = |(at, text)| Self {
            name: name.into(),
            text,
            stand_in: format!("hidden-{word}{}{SUFFIX}", number(at)),
        };
        parts.into_iter().enumerate().map(hidden).collect()
    }

    /// Each way in which its text can be written, with the stand-in for that.
    fn forms(&self) -> impl DoubleEndedIterator<Item = (String, String)> {
        let quoted = Value::from(&*self.text).to_string();
        let forms = [
            self.text.clone(),
            quoted[1..quoted.len() - 1].to_owned(),
            form_urlencoded::byte_serialize(self.text.as_bytes()).collect(),
            utf8_percent_encode(&self.text, STRICT).to_string(),
            utf8_percent_encode(&self.text, LENIENT).to_string(),
        ];
        forms.into_iter().zip(MARKS.map(|mark| self.stand_in.clone() + mark))
    }
}

impl Recording {
    pub(super) fn take_out_settings(&mut self, access: &Access) {
        let mocks = self.case.get("http").and_then(Value::as_array).into_iter().flatten();
        let urls = Vec::from_iter(mocks.filter_map(|mock| Url::parse(mock["url"].as_str()?).ok()));
        let names_origin =
            |hidden: &Hidden| urls.iter().any(|url| url[..Position::BeforePath].contains(&hidden.text));
        for hidden in Hidden::all(access).into_iter().filter(|hidden| !names_origin(hidden)) {
            let found = hidden.forms().filter(|(text, stand_in)| self.replace(text, stand_in)).count();
            if found > 0 && !self.hidden.contains(&hidden.name) {
                self.hidden.push(hidden.name);
            }
        }
    }

    /// The same, with the values that `access` has now for the settings that were taken out. The rest keep their stand-ins.
    #[must_use]
    pub fn with_settings(&self, access: &Access) -> Self {
        let mut whole = self.clone();
        for setting in Hidden::all(access) {
            setting.forms().rev().for_each(|(text, stand_in)| _ = whole.replace(&stand_in, &text));
            whole.hidden.retain(|name| *name != setting.name);
        }
        // A stand-in needs no escaping, so where it stays, all its forms are the same.
        MARKS[1..].iter().for_each(|mark| _ = whole.replace(&format!("{SUFFIX}{mark}"), SUFFIX));
        whole
    }

    /// Replaces in all that came from outside the host, and in none of the recording's own words. Gives whether it found any.
    fn replace(&mut self, from: &str, to: &str) -> bool {
        let mut replacing = Replacing { from, to, has_found: false };
        for (key, value) in &mut self.case {
            match (key.as_str(), value) {
                ("input" | "parameters" | "dirs" | "transcript", value) => replacing.within(value),
                ("env" | "config", Value::Object(settings)) => {
                    settings.values_mut().for_each(|it| replacing.within(it))
                }
                ("files" | "kv", Value::Object(entries)) => replacing.entries(entries),
                ("http" | "calls", Value::Array(mocks)) => {
                    mocks.iter_mut().filter_map(Value::as_object_mut).for_each(|mock| replacing.mock(mock));
                }
                _ => {}
            }
        }
        self.events.iter_mut().for_each(|event| replacing.within(&mut event.1));
        [&mut self.ending.text]
            .into_iter()
            .chain(&mut self.ending.structured)
            .for_each(|text| replacing.text(text));
        replacing.has_found
    }
}

struct Replacing<'a> {
    from: &'a str,
    to: &'a str,
    has_found: bool,
}

impl Replacing<'_> {
    fn text(&mut self, text: &mut String) {
        if text.contains(self.from) {
            (*text, self.has_found) = (text.replace(self.from, self.to), true);
        }
    }

    /// Any key in `value` must be the host's own, so that `base64` can only be that of a [`Blob`].
    fn within(&mut self, value: &mut Value) {
        match value {
            Value::String(text) => self.text(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.within(item)),
            Value::Object(fields) => match fields.get("base64").and_then(Value::as_str) {
                Some(base64) => {
                    let bytes = Vec::from(Blob::Binary { base64: base64.to_owned() });
                    if bytes.contains_str(self.from) {
                        (*value, self.has_found) =
                            (serde_json::json!(Blob::from(bytes.replace(self.from, self.to))), true);
                    }
                }
                None => fields.values_mut().for_each(|field| self.within(field)),
            },
            _ => {}
        }
    }

    fn entries(&mut self, entries: &mut Map<String, Value>) {
        for (mut key, mut value) in std::mem::take(entries) {
            self.text(&mut key);
            self.within(&mut value);
            entries.insert(key, value);
        }
    }

    fn mock(&mut self, mock: &mut Map<String, Value>) {
        for (key, value) in mock {
            match (key.as_str(), value) {
                ("headers", Value::Object(headers)) => headers.values_mut().for_each(|it| self.within(it)),
                ("url" | "body" | "input" | "text" | "structured", value) => self.within(value),
                _ => {}
            }
        }
    }
}
