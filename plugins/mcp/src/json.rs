//! Reads a server's JSON without building a tree of it.
//!
//! Numbers stay as they were written, memory stays near the size of the text, and a field of the wrong type
//! spoils only itself.

use std::fmt;

use serde::de::{DeserializeOwned, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// A value, or None for one that is absent or `null`.
pub(crate) type Field<'a> = Option<&'a RawValue>;

/// The named fields of an object. All are None if `json` is not one.
pub(crate) fn fields<'a, const N: usize>(json: Field<'a>, names: [&str; N]) -> [Field<'a>; N] {
    struct Named<'n, const N: usize>([&'n str; N]);

    impl<'de, const N: usize> Visitor<'de> for Named<'_, N> {
        type Value = [Field<'de>; N];

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut found = [None; N];
            while let Some((key, value)) = map.next_entry::<String, Field<'de>>()? {
                if let Some(at) = self.0.iter().position(|name| *name == key) {
                    found[at] = value;
                }
            }
            Ok(found)
        }
    }

    json.and_then(|json| json.deserialize_map(Named(names)).ok()).unwrap_or([None; N])
}

/// The first `most` items of an array, and the number of the others. None if `json` is not an array.
pub(crate) fn items(json: Field<'_>, most: usize) -> Option<(Vec<&RawValue>, usize)> {
    struct First(usize);

    impl<'de> Visitor<'de> for First {
        type Value = (Vec<&'de RawValue>, usize);

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("an array")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
            let (mut first, mut others) = (Vec::new(), 0);
            while first.len() < self.0 {
                let Some(item) = items.next_element()? else { return Ok((first, 0)) };
                first.push(item);
            }
            while items.next_element::<IgnoredAny>()?.is_some() {
                others += 1;
            }
            Ok((first, others))
        }
    }

    json?.deserialize_seq(First(most)).ok()
}

/// The value, if it has this type.
pub(crate) fn read<T: DeserializeOwned>(json: Field<'_>) -> Option<T> {
    serde_json::from_str(json?.get()).ok()
}

/// The value, if it is a string.
pub(crate) fn text(json: Field<'_>) -> Option<String> {
    read(json)
}

/// Checks a whole message, after mending what other JSON parsers let pass.
pub(crate) fn parse(bytes: Vec<u8>) -> Option<Box<RawValue>> {
    let mut text =
        String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    RawValue::from_string(replace_lone_surrogates(text)).ok()
}

/// JavaScript writes half of a surrogate pair when it cuts a string inside an emoji. No Rust string can hold that.
fn replace_lone_surrogates(text: String) -> String {
    if !text.contains("\\ud") && !text.contains("\\uD") {
        return text;
    }
    let unit_at = |bytes: &[u8], at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut bytes, mut at) = (text.into_bytes(), 0);
    while at < bytes.len() {
        if bytes[at] != b'\\' {
            at += 1;
            continue;
        }
        at += match (unit_at(&bytes, at), unit_at(&bytes, at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                bytes[at..at + 6].copy_from_slice(b"\\ufffd");
                6
            }
            _ => 2,
        };
    }
    // Only ASCII was replaced, so this cannot fail.
    String::from_utf8(bytes).unwrap_or_default()
}
