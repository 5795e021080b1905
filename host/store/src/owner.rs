//! Whose data something is, and how that is spelled in the database.
//!
//! Keys hold a hash of a user's name. So they are short enough for an index, and no character in a name has a meaning.

use std::borrow::Cow;
use std::sync::Arc;

use sha2::{Digest, Sha256};

/// Begins each of a user's keys among those of the caller. No key that a door makes has a control character.
const USER_SIGN: char = '\u{1f}';

/// A caller, or one of its users. The caller with no user is an owner like any other, and has none of its users' data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Owner {
    /// Empty for the local caller.
    pub caller: Arc<str>,
    /// None for requests that name no user.
    pub user: Option<Arc<str>>,
}

impl Owner {
    /// The hash of the user's name. None if there is no user.
    pub(crate) fn user_hash(&self) -> Option<String> {
        self.user.as_deref().map(user_hash)
    }

    /// What the `caller` column of key-value storage holds. No caller's name has a slash.
    pub(crate) fn into_storage_name(self) -> Arc<str> {
        match self.user_hash() {
            Some(hash) => format!("{}/{hash}", self.caller).into(),
            None => self.caller,
        }
    }
}

pub(crate) fn user_hash(user: &str) -> String {
    hex::encode(Sha256::digest(user))
}

/// One owner's keys, in a table where all of a caller's owners have theirs.
pub(crate) struct KeySpace {
    prefix: Option<String>,
}

impl KeySpace {
    pub(crate) fn of(user: Option<&str>) -> Self {
        Self { prefix: user.map(|user| format!("{USER_SIGN}{}:", user_hash(user))) }
    }

    /// `key` as it is stored. No other owner has a key that is stored the same.
    pub(crate) fn stored<'a>(&self, key: &'a str) -> Cow<'a, str> {
        match &self.prefix {
            Some(prefix) => [prefix, key].concat().into(),
            None if key.starts_with(USER_SIGN) => format!("{USER_SIGN}{key}").into(),
            None => key.into(),
        }
    }

    /// The stored keys of `user`, and no others, sort from the first of these to before the second.
    pub(crate) fn range(user: &str) -> [String; 2] {
        let hash = user_hash(user);
        [':', ';'].map(|end| format!("{USER_SIGN}{hash}{end}"))
    }
}
