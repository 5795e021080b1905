//! What a native plugin declares that it needs.

use crate::grants::dirs::parse_guest_path;
use crate::grants::{HttpRule, ToolPatterns};

/// Access that a plugin asks for.
#[derive(Clone, Debug)]
pub struct Need {
    /// What it asks for.
    pub capability: Capability,
    /// The plugin's own words: untrusted text.
    pub reason: String,
    /// Whether the plugin is of use without it.
    pub optional: bool,
}

/// A kind of access, as in the plugin contract.
#[derive(Clone, Debug)]
#[expect(missing_docs, reason = "`wit/` documents each")]
pub enum Capability {
    Directory {
        path: Option<String>,
        write: bool,
    },
    Env(String),
    Config(String),
    FileSetting(String),
    Http(HttpRule),
    Secret(HttpRule),
    KeyValue,
    Transcript,
    Models,
    Calls(ToolPatterns),
    ConversationState,
    /// A capability that this host has no grant for.
    Unknown(String),
}

pub(super) fn is_same_path(one: Option<&str>, other: Option<&str>) -> bool {
    one.map(parse_guest_path) == other.map(parse_guest_path)
}

impl Capability {
    /// Whether a plugin that declares this can use every grant that it could by declaring `other`.
    pub fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Directory { path, write }, Self::Directory { path: other_path, write: other_write }) => {
                (path.is_none() || is_same_path(path.as_deref(), other_path.as_deref()))
                    && (*write || !other_write)
            }
            (Self::Http(rule), Self::Http(other)) | (Self::Secret(rule), Self::Secret(other)) => {
                rule.covers(other)
            }
            (Self::Env(name), Self::Env(other))
            | (Self::Config(name) | Self::FileSetting(name), Self::Config(other))
            | (Self::FileSetting(name), Self::FileSetting(other))
            | (Self::Unknown(name), Self::Unknown(other)) => name == other,
            (Self::Calls(tools), Self::Calls(other)) => tools.covers(other),
            (Self::KeyValue, Self::KeyValue)
            | (Self::ConversationState, Self::ConversationState)
            | (Self::Transcript, Self::Transcript)
            | (Self::Models, Self::Models) => true,
            _ => false,
        }
    }
}
