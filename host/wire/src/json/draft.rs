//! JSON that is about to be written. What it takes from a [`Node`] is copied as it came.

use std::borrow::Cow;

use serde_json::Value;

use super::{Node, Text, json_text};

/// An object [`Draft`]. A field whose value is `None` is left out.
macro_rules! draft {
    ($($key:tt: $value:expr),* $(,)?) => {
        $crate::json::Draft::Object(vec![$(($key, $crate::json::Draft::from($value))),*])
    };
}
pub(crate) use draft;

#[derive(Clone, Debug, Default)]
pub(crate) enum Draft<'a> {
    /// Left out of an object, and null anywhere else.
    #[default]
    Absent,
    Kept(Node<'a>),
    String(Cow<'a, str>),
    Value(Value),
    Array(Vec<Self>),
    Object(Vec<(&'a str, Self)>),
}

impl<'a> Draft<'a> {
    /// The value at `key`, to change. None unless this is an object that has it.
    pub(crate) fn field_mut(&mut self, key: &str) -> Option<&mut Self> {
        self.fields_mut()?.iter_mut().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// Does nothing unless this is an object.
    pub(crate) fn set(&mut self, key: &'a str, value: impl Into<Self>) {
        match self.field_mut(key) {
            Some(place) => *place = value.into(),
            None => self
                .fields_mut()
                .into_iter()
                .zip([value])
                .for_each(|(it, value)| it.push((key, value.into()))),
        }
    }

    pub(crate) fn with(mut self, key: &'a str, value: impl Into<Self>) -> Self {
        self.set(key, value);
        self
    }

    /// The string at `key` of an object, or else an empty one.
    pub(crate) fn text_at(&self, key: &str) -> &str {
        match self {
            Self::Kept(node) => node.field(key).text(),
            Self::Object(fields) => match fields.iter().find(|(name, _)| *name == key) {
                Some((_, Self::Kept(node))) => node.text(),
                Some((_, Self::String(text))) => text,
                _ => "",
            },
            _ => "",
        }
    }

    pub(crate) fn fields_mut(&mut self) -> Option<&mut Vec<(&'a str, Self)>> {
        if let Self::Kept(node) = *self
            && node.is_object()
        {
            *self = Self::Object(node.fields().map(|(key, value)| (key, Self::Kept(value))).collect());
        }
        if let Self::Object(fields) = self { Some(fields) } else { None }
    }

    pub(crate) fn items_mut(&mut self) -> Option<&mut Vec<Self>> {
        if let Self::Kept(node) = *self
            && node.is_array()
        {
            *self = node.items().collect();
        }
        if let Self::Array(items) = self { Some(items) } else { None }
    }

    /// The array at `key`, to change. It is empty if there is none.
    pub(crate) fn list_mut(&mut self, key: &str) -> &mut [Self] {
        self.field_mut(key).and_then(Self::items_mut).map_or(&mut [], Vec::as_mut_slice)
    }

    pub(crate) fn to_text(&self) -> String {
        let mut text = String::with_capacity(self.expected_length());
        self.write(&mut text);
        text
    }

    fn expected_length(&self) -> usize {
        match self {
            Self::Absent | Self::Value(_) => 8,
            Self::Kept(node) => node.raw().len(),
            Self::String(text) => text.len() + text.len() / 8 + 2,
            Self::Array(items) => items.iter().map(|item| item.expected_length() + 1).sum::<usize>() + 2,
            Self::Object(fields) => {
                fields.iter().map(|(key, value)| key.len() + value.expected_length() + 4).sum::<usize>() + 2
            }
        }
    }

    fn write(&self, out: &mut String) {
        match self {
            Self::Absent => out.push_str("null"),
            Self::Kept(node) => out.push_str(node.raw()),
            Self::String(text) => write_string(text, out),
            Self::Value(value) => out.push_str(&value.to_string()),
            Self::Array(items) => {
                out.push('[');
                for (at, item) in items.iter().enumerate() {
                    out.extend((at > 0).then_some(','));
                    item.write(out);
                }
                out.push(']');
            }
            Self::Object(fields) => {
                out.push('{');
                let present = fields.iter().filter(|(_, value)| !matches!(value, Self::Absent));
                for (at, (key, value)) in present.enumerate() {
                    out.extend((at > 0).then_some(','));
                    write_string(key, out);
                    out.push(':');
                    value.write(out);
                }
                out.push('}');
            }
        }
    }
}

fn write_string(text: &str, out: &mut String) {
    if text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        out.extend(["\"", text, "\""]);
    } else {
        out.push_str(&json_text(&text, text.len() + text.len() / 8));
    }
}

impl<'a> From<Node<'a>> for Draft<'a> {
    fn from(node: Node<'a>) -> Self {
        Self::Kept(node)
    }
}

impl<'a> From<Text<'a>> for Draft<'a> {
    fn from(text: Text<'a>) -> Self {
        match text {
            Text::Kept(node) => Self::Kept(node),
            Text::Made(text) => Self::String(text),
        }
    }
}

impl<'a> From<&'a str> for Draft<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text.into())
    }
}

impl From<String> for Draft<'_> {
    fn from(text: String) -> Self {
        Self::String(text.into())
    }
}

impl From<Value> for Draft<'_> {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl From<bool> for Draft<'_> {
    fn from(flag: bool) -> Self {
        Self::Value(flag.into())
    }
}

impl From<u64> for Draft<'_> {
    fn from(number: u64) -> Self {
        Self::Value(number.into())
    }
}

impl From<Vec<Self>> for Draft<'_> {
    fn from(items: Vec<Self>) -> Self {
        Self::Array(items)
    }
}

impl<T: Into<Self>> From<Option<T>> for Draft<'_> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Absent, Into::into)
    }
}

impl<T: Into<Self>> FromIterator<T> for Draft<'_> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }
}
