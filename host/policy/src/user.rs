//! A person behind a caller's key.

use std::fmt::{self, Write};
use std::sync::Arc;

use sha2::{Digest, Sha256};

const MAX_NAME_BYTES: usize = 1024;
/// A folder's name has a user's part and a caller's, and may be 255 bytes in all.
const MAX_PART_BYTES: usize = 96;

/// An end user's name, which is any text. Two callers' users of one name are different people.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct User(Arc<str>);

impl User {
    /// The error says what a name must be.
    pub fn parse(name: &str) -> Result<Self, String> {
        // PostgreSQL text cannot hold NUL.
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
            return Err("a user's name is 1 to 1,024 bytes of text, with no NUL".into());
        }
        Ok(Self(name.into()))
    }

    /// The name as it was given: untrusted text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A file name that no other user of any caller has, even where letter case is ignored.
    pub(crate) fn file_name(&self, caller: &str) -> String {
        as_file_name(&self.0) + &caller_suffix(caller)
    }
}

impl From<&User> for Arc<str> {
    fn from(user: &User) -> Self {
        Self::clone(&user.0)
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How the file names of one caller's users end.
pub(crate) fn caller_suffix(caller: &str) -> String {
    if caller.is_empty() { String::new() } else { format!("@{}", as_file_name(caller)) }
}

fn as_file_name(text: &str) -> String {
    let mut name = String::new();
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-' => name.push(byte.into()),
            b'.' if at > 0 => name.push('.'),
            _ => _ = write!(name, "%{byte:02X}"),
        }
    }
    if name.len() > MAX_PART_BYTES {
        let digest = format!("~{}", hex::encode(&Sha256::digest(text)[..16]));
        name.replace_range(MAX_PART_BYTES - digest.len().., &digest);
    }
    name
}
