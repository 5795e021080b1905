//! One thing that is wrong with a value.

use std::borrow::Borrow;

/// One for each bad field.
pub type Faults = Vec<Fault>;

/// A line of text, which it lends as a `str`.
#[derive(Clone, Debug)]
pub struct Fault {
    text: String,
    /// None if `text` quotes no value.
    without_value: Option<String>,
}

impl Fault {
    pub(super) fn quoting(text: String, without_value: String) -> Self {
        Self { text, without_value: Some(without_value) }
    }

    /// For where input must not be kept. It still names the field.
    pub(crate) fn without_value(&self) -> &str {
        self.without_value.as_ref().unwrap_or(&self.text)
    }
}

impl From<String> for Fault {
    fn from(text: String) -> Self {
        Self { text, without_value: None }
    }
}

impl Borrow<str> for Fault {
    fn borrow(&self) -> &str {
        &self.text
    }
}
