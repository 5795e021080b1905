//! A JSON value that knows its path, so that every error can say where it is.

use std::fmt;

use serde_json::Value;

use crate::TurnError;
use crate::json::Tree;
use crate::text::excerpt;

pub(super) struct Located<'a, 'text> {
    pub(super) value: &'a mut Tree<'text>,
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

impl<'text> Located<'_, 'text> {
    pub(super) fn path_to(&self, key: &str) -> String {
        format!("{}.{key}", self.path)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.value.has(key)
    }

    /// The string at `key`, unless it is empty.
    pub(super) fn text(&self, key: &str) -> Option<&str> {
        self.value.string(key).filter(|text| !text.is_empty())
    }

    pub(super) fn required_text(&self, key: &str) -> Result<&str, TurnError> {
        self.text(key).ok_or_else(|| self.malformed_at(key, "a non-empty string"))
    }

    /// Moves out the string at `key`, which must not be empty.
    pub(super) fn take_text(&mut self, key: &str) -> Result<String, TurnError> {
        match self.value.get_mut(key) {
            Some(Tree::String(text)) if !text.is_empty() => Ok(std::mem::take(text).into_owned()),
            _ => Err(self.malformed_at(key, "a non-empty string")),
        }
    }

    pub(super) fn optional_text(&self, key: &str) -> Result<Option<String>, TurnError> {
        match self.value.get(key) {
            None | Some(Tree::Null) => Ok(None),
            Some(Tree::String(_)) => Ok(self.text(key).map(str::to_owned)),
            _ => Err(self.malformed_at(key, "a string")),
        }
    }

    /// Moves a value out, to spare a copy of large arguments.
    pub(super) fn take(&mut self, key: &str) -> Value {
        self.value.take(key)
    }

    pub(super) fn object(&mut self, key: &'static str) -> Result<Located<'_, 'text>, TurnError> {
        self.child(key, "an object")?.into_object()
    }

    /// The objects in the array at `key`.
    pub(super) fn objects(&mut self, key: &'static str) -> Result<Vec<Located<'_, 'text>>, TurnError> {
        self.child(key, "an array")?.into_objects()
    }

    fn child(&mut self, key: &'static str, expected: &'static str) -> Result<Located<'_, 'text>, TurnError> {
        let path = Path { parent: Some((&self.path, key)), index: None };
        let value = self.value.get_mut(key).ok_or_else(|| malformed(path, expected, None))?;
        Ok(Located { value, path })
    }

    pub(super) fn into_objects(self) -> Result<Vec<Self>, TurnError> {
        let Tree::Array(items) = self.value else {
            return Err(malformed(self.path, "an array", Some(self.value)));
        };
        let locate = |(index, value)| Self { value, path: self.path.at(index) }.into_object();
        items.iter_mut().enumerate().map(locate).collect()
    }

    pub(super) fn into_object(self) -> Result<Self, TurnError> {
        if matches!(self.value, Tree::Object(_)) {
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

fn malformed(path: impl ToString, expected: &'static str, found: Option<&Tree<'_>>) -> TurnError {
    TurnError::Malformed { path: path.to_string(), expected, found: found.map_or("nothing", Tree::kind) }
}
