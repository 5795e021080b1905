//! A JSON value that knows its path, so that every error can say where it is.

use std::fmt;

use serde_json::Value;

use crate::TurnError;
use crate::text::excerpt;

/// Up to this many keys, comparing each with a name is faster than hashing the name.
const FEW_KEYS: usize = 16;

pub(super) struct Located<'a> {
    pub(super) value: &'a mut Value,
    pub(super) path: Path<'a>,
}

/// A JSON path, which is written out only for an error.
#[derive(Clone, Copy, Default)]
pub(super) struct Path<'a> {
    /// The path of the enclosing object, and the key in it. The root has none.
    parent: Option<(&'a Path<'a>, &'a str)>,
    index: Option<usize>,
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parent {
            Some((parent, key)) => write!(f, "{parent}.{key}")?,
            None => f.write_str("$")?,
        }
        self.index.map_or(Ok(()), |index| write!(f, "[{index}]"))
    }
}

impl Path<'_> {
    pub(super) fn at(self, index: usize) -> Self {
        Self { index: Some(index), ..self }
    }
}

impl<'a> Located<'a> {
    pub(super) fn path_to(&self, key: &str) -> String {
        format!("{}.{key}", self.path)
    }

    /// Whether there is a value at `key`. SDKs write `null` for the fields that a response lacks, so that is none.
    pub(super) fn has(&self, key: &str) -> bool {
        !field(self.value, key).is_null()
    }

    /// The string at `key`, unless it is empty.
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        field(self.value, key).as_str().filter(|text| !text.is_empty())
    }

    pub(super) fn required_text(&self, key: &str) -> Result<&str, TurnError> {
        self.text(key).ok_or_else(|| self.malformed_at(key, "a non-empty string"))
    }

    /// Moves out the string at `key`, which must not be empty.
    pub(super) fn take_text(&mut self, key: &str) -> Result<String, TurnError> {
        match self.value.get_mut(key) {
            Some(Value::String(text)) if !text.is_empty() => Ok(std::mem::take(text)),
            _ => Err(self.malformed_at(key, "a non-empty string")),
        }
    }

    pub(super) fn optional_text(&self, key: &str) -> Result<Option<String>, TurnError> {
        match field(self.value, key) {
            Value::Null => Ok(None),
            Value::String(_) => Ok(self.text(key).map(str::to_owned)),
            _ => Err(self.malformed_at(key, "a string")),
        }
    }

    /// Moves a value out, to spare a copy of large arguments.
    pub(super) fn take(&mut self, key: &str) -> Value {
        self.value.get_mut(key).map(Value::take).unwrap_or_default()
    }

    pub(super) fn object(&mut self, key: &'static str) -> Result<Located<'_>, TurnError> {
        self.child(key, "an object")?.into_object()
    }

    /// The objects in the array at `key`.
    pub(super) fn objects(&mut self, key: &'static str) -> Result<Vec<Located<'_>>, TurnError> {
        self.child(key, "an array")?.into_objects()
    }

    fn child(&mut self, key: &'static str, expected: &'static str) -> Result<Located<'_>, TurnError> {
        let path = Path { parent: Some((&self.path, key)), index: None };
        let value = self.value.get_mut(key).ok_or_else(|| malformed(path, expected, None))?;
        Ok(Located { value, path })
    }

    pub(super) fn into_objects(self) -> Result<Vec<Self>, TurnError> {
        let Value::Array(items) = self.value else {
            return Err(malformed(self.path, "an array", Some(self.value)));
        };
        let locate = |(index, value)| Self { value, path: self.path.at(index) }.into_object();
        items.iter_mut().enumerate().map(locate).collect()
    }

    pub(super) fn into_object(self) -> Result<Self, TurnError> {
        if self.value.is_object() {
            Ok(self)
        } else {
            Err(malformed(self.path, "an object", Some(self.value)))
        }
    }

    pub(super) fn require_assistant(&self) -> Result<(), TurnError> {
        match self.text("role") {
            Some("assistant") => Ok(()),
            Some(role) => Err(TurnError::NotAssistant { path: self.path_to("role"), role: excerpt(role) }),
            None => Err(self.malformed_at("role", "\"assistant\"")),
        }
    }

    pub(super) fn malformed_at(&self, key: &str, expected: &'static str) -> TurnError {
        malformed(self.path_to(key), expected, self.value.get(key))
    }
}

/// The same as `&value[key]`, and faster for the small objects that a turn is made of.
pub(super) fn field<'a>(value: &'a Value, key: &str) -> &'a Value {
    match value {
        Value::Object(fields) if fields.len() <= FEW_KEYS => {
            fields.iter().find(|(name, _)| *name == key).map_or(&Value::Null, |(_, value)| value)
        }
        _ => &value[key],
    }
}

fn malformed(path: impl ToString, expected: &'static str, found: Option<&Value>) -> TurnError {
    TurnError::Malformed { path: path.to_string(), expected, found: found.map_or("nothing", kind_of) }
}

pub(super) fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(text) if text.is_empty() => "an empty string",
        Value::String(_) => "a string",
        Value::Array(items) if items.is_empty() => "an empty array",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}
