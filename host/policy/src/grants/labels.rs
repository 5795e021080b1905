//! What an operator says of the place behind a grant, for the flow rules.

use crate::marks::Marks;
use crate::reader::{Node, Result, Table};

/// A grant's `trusted`, `public` and `safe_to_send`. The default says nothing in the place's favour.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    /// What it returns is no attack.
    pub trusted: bool,
    /// What it returns is no secret.
    pub public: bool,
    /// It may be sent anything. Only an origin can have this.
    pub safe_to_send: bool,
}

impl Labels {
    /// `table` must have been checked for the keys that its kind of grant takes.
    pub(super) fn read(table: &Table<'_>) -> Result<Self> {
        let flag = |key| Ok(table.optional(key, Node::bool)?.unwrap_or(false));
        Ok(Self { trusted: flag("trusted")?, public: flag("public")?, safe_to_send: flag("safe_to_send")? })
    }

    /// The marks that a read raises, if the place is one that may hold secrets.
    pub fn marks(self) -> Marks {
        Marks { untrusted: !self.trusted, private: !self.public }
    }

    /// The labels that either has.
    pub(crate) fn with(self, other: Self) -> Self {
        Self {
            trusted: self.trusted | other.trusted,
            public: self.public | other.public,
            safe_to_send: self.safe_to_send | other.safe_to_send,
        }
    }

    pub(crate) fn covers(self, other: Self) -> bool {
        self.with(other) == self
    }

    /// The labels as more fields of an inline table, each after a comma.
    pub(crate) fn to_toml(self) -> String {
        let all = [("trusted", self.trusted), ("public", self.public), ("safe_to_send", self.safe_to_send)];
        all.iter().filter(|(_, is_set)| *is_set).map(|(key, _)| format!(", {key} = true")).collect()
    }
}
