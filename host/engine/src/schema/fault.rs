//! One thing that is wrong with a value.

use std::borrow::Borrow;

/// The faults of a value, one for each bad field.
pub type Faults = Vec<Fault>;

/// One line of text that says what is wrong with a field. It can be borrowed as a `str`.
#[derive(Clone, Debug)]
pub struct Fault {
    text: String,
    /// The same text without the value that it quotes, or None if it quotes none.
    without_value: Option<String>,
}

impl Fault {
    pub(super) fn quoting(text: String, without_value: String) -> Self {
        Self { text, without_value: Some(without_value) }
    }

    /// The text for records that must not keep input. It names the field, but not its value.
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
