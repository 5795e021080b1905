//! What a conversation has been exposed to, and what an operator can say of a grant to lessen that.

use std::fmt;
use std::ops::{BitOr, BitOrAssign};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A conversation's two marks, or those that one read raises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Marks {
    /// The model has been given text that an attacker could have written.
    pub untrusted: bool,
    /// A call has read something that may be a secret.
    pub private: bool,
}

#[expect(missing_docs, reason = "each is named for the marks that it has")]
impl Marks {
    pub const NONE: Self = Self { untrusted: false, private: false };
    pub const UNTRUSTED: Self = Self { untrusted: true, private: false };
    pub const PRIVATE: Self = Self { untrusted: false, private: true };
    pub const BOTH: Self = Self { untrusted: true, private: true };
}

impl Marks {
    /// Whether neither mark is up.
    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    /// Whether each mark of `other` is up.
    pub fn contains(self, other: Self) -> bool {
        self | other == self
    }

    /// The names of the marks that are up.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        [(self.untrusted, "untrusted"), (self.private, "private")]
            .into_iter()
            .filter_map(|(is_up, name)| is_up.then_some(name))
    }

    /// The one mark that has this name.
    pub fn parse(name: &str) -> Result<Self, String> {
        match name {
            "untrusted" => Ok(Self::UNTRUSTED),
            "private" => Ok(Self::PRIVATE),
            _ => Err("a mark is \"untrusted\" or \"private\"".into()),
        }
    }
}

impl BitOr for Marks {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self { untrusted: self.untrusted | other.untrusted, private: self.private | other.private }
    }
}

impl BitOrAssign for Marks {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

impl fmt::Display for Marks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.names().collect::<Vec<_>>().join(", "))
    }
}

impl Serialize for Marks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.names())
    }
}

impl<'de> Deserialize<'de> for Marks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let add = |marks, name: &String| Ok(marks | Self::parse(name).map_err(serde::de::Error::custom)?);
        Vec::<String>::deserialize(deserializer)?.iter().try_fold(Self::NONE, add)
    }
}
