//! A JSON value that knows its path, so that every error can say where it is.

use serde_json::Value;

use super::TurnError;
use crate::text::excerpt;

pub(super) struct Located<'a> {
    pub(super) value: &'a mut Value,
    pub(super) path: String,
}

impl<'a> Located<'a> {
    pub(super) fn root(value: &'a mut Value) -> Self {
        Self { value, path: "$".to_owned() }
    }

    pub(super) fn path_to(&self, key: &str) -> String {
        format!("{}.{key}", self.path)
    }

    /// SDKs write `null` for the fields that a response lacks, so it counts as absent.
    pub(super) fn has(&self, key: &str) -> bool {
        !self.value[key].is_null()
    }

    /// The string at `key`, unless it is empty.
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.value[key].as_str().filter(|text| !text.is_empty())
    }

    pub(super) fn required_text(&self, key: &str) -> Result<&str, TurnError> {
        self.text(key).ok_or_else(|| self.malformed_at(key, "a non-empty string"))
    }

    pub(super) fn optional_text(&self, key: &str) -> Result<Option<String>, TurnError> {
        match &self.value[key] {
            Value::Null | Value::String(_) => Ok(self.text(key).map(str::to_owned)),
            _ => Err(self.malformed_at(key, "a string")),
        }
    }

    /// Moves a value out, to spare a copy of large arguments.
    pub(super) fn take(&mut self, key: &str) -> Value {
        self.value.get_mut(key).map(Value::take).unwrap_or_default()
    }

    pub(super) fn object(&mut self, key: &str) -> Result<Located<'_>, TurnError> {
        let path = self.path_to(key);
        match self.value.get_mut(key) {
            Some(value) if value.is_object() => Ok(Located { value, path }),
            other => Err(malformed(path, "an object", other.as_deref())),
        }
    }

    /// The objects in the array at `key`.
    pub(super) fn objects(&mut self, key: &str) -> Result<Vec<Located<'_>>, TurnError> {
        let path = self.path_to(key);
        match self.value.get_mut(key) {
            Some(value) => Located { value, path }.into_objects(),
            None => Err(malformed(path, "an array", None)),
        }
    }

    pub(super) fn into_objects(self) -> Result<Vec<Self>, TurnError> {
        let Value::Array(items) = self.value else {
            return Err(malformed(self.path, "an array", Some(self.value)));
        };
        let locate = |(index, value)| Self { value, path: format!("{}[{index}]", self.path) }.into_object();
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

fn malformed(path: String, expected: &'static str, found: Option<&Value>) -> TurnError {
    TurnError::Malformed { path, expected, found: found.map_or("nothing", kind_of) }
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
