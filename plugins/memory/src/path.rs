//! Paths under `/memories`.

use std::fmt;

use toolcell_sdk::{Error, Result, escapes};

const ROOT: &str = "/memories";
const MAX_BYTES: usize = 255;

/// `/memories` or a path under it, with one `/` before each name.
#[derive(PartialEq)]
pub(crate) struct NotePath(String);

impl NotePath {
    pub(crate) fn parse(given: &str) -> Result<Self> {
        let refuse = |cause: &str| {
            let advice = format!("Use a plain path such as {ROOT}/notes.md.");
            Err(Error::invalid_input(format!("The path {cause}. {advice}")))
        };
        let names: Vec<_> = given.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        // Nothing here decodes a path, but a program that exports the notes to files might.
        let decoded = given.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").replace("%5c", "/");
        let path = Self(format!("/{}", names.join("/")));
        if !given.starts_with('/') || names.first() != Some(&&ROOT[1..]) {
            refuse(&format!("is outside {ROOT}"))
        } else if decoded.split('/').any(|name| name == "..") {
            refuse("holds `..`")
        } else if given.contains(|character: char| character.is_control() || character == '\\') {
            refuse("holds a backslash or a control character")
        } else if path.0.len() > MAX_BYTES {
            refuse(&format!("would be over {MAX_BYTES} bytes"))
        } else {
            Ok(path)
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_root(&self) -> bool {
        self.0 == ROOT
    }

    /// What follows this path in `other`, if that is this path or lies under it.
    pub(crate) fn rest_of<'a>(&self, other: &'a str) -> Option<&'a str> {
        other.strip_prefix(&self.0).filter(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

/// Shows the path with escapes, in the form that the model can send back.
impl fmt::Display for NotePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&escapes::show(&self.0))
    }
}
