//! The access that a plugin asks for.

use serde_json::{Value, json};

use crate::bindings::types::{self, Capability, DirectoryNeed, Extension, HttpNeed};

/// Access that a plugin asks for in [`plugin!`](crate::plugin!), with a reason for the operator.
///
/// A plugin gets only what it lists and the operator also grants.
#[derive(Clone, Debug)]
#[must_use]
pub struct Need(types::Need);

impl Need {
    /// Reading the directory at this guest path, such as `/data`.
    pub fn read_dir(path: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::new(Capability::Directory(DirectoryNeed { path: Some(path.into()), write: false }), reason)
    }

    /// Reading and writing the directory at this guest path.
    pub fn write_dir(path: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::new(Capability::Directory(DirectoryNeed { path: Some(path.into()), write: true }), reason)
    }

    /// Reading whichever directories are granted. See [`granted_dirs`](crate::fs::granted_dirs).
    pub fn read_dirs(reason: impl Into<String>) -> Self {
        Self::new(Capability::Directory(DirectoryNeed { path: None, write: false }), reason)
    }

    /// Reading and writing whichever directories are granted.
    pub fn write_dirs(reason: impl Into<String>) -> Self {
        Self::new(Capability::Directory(DirectoryNeed { path: None, write: true }), reason)
    }

    /// An environment variable, read with [`std::env::var`].
    pub fn env(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::new(Capability::Env(name.into()), reason)
    }

    /// One of the operator's settings for the plugin.
    pub fn config(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::new(Capability::Config(name.into()), reason)
    }

    /// A setting that is a URL or names a file. A [`Finder`](crate::discovery::Finder) is given the file's content.
    pub fn file_setting(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::other("file-setting", name.into().into(), reason)
    }

    /// Requests to an origin such as `https://api.example.com` or `https://*.example.com`, or `*`
    /// for any. Narrow it with [`methods`](Self::methods) and [`paths`](Self::paths).
    pub fn http(origin: impl Into<String>, reason: impl Into<String>) -> Self {
        let http = HttpNeed { origin: origin.into(), methods: Vec::new(), paths: Vec::new() };
        Self::new(Capability::Http(http), reason)
    }

    /// A credential that the host adds to requests for this origin. The plugin never holds it.
    pub fn secret(origin: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::new(Capability::Secret(origin.into()), reason)
    }

    /// Storage that outlives a call.
    pub fn key_value(reason: impl Into<String>) -> Self {
        Self::new(Capability::KeyValue, reason)
    }

    /// The conversation so far, in [`Context::transcript`](crate::Context::transcript).
    pub fn transcript(reason: impl Into<String>) -> Self {
        Self::new(Capability::Transcript, reason)
    }

    /// Requests to the operator's model upstreams.
    pub fn models(reason: impl Into<String>) -> Self {
        Self::new(Capability::Models, reason)
    }

    /// Calls to the host's other [`tools`](crate::tools), by name or by a pattern such as `notes_*`.
    pub fn calls(patterns: impl IntoIterator<Item = impl Into<String>>, reason: impl Into<String>) -> Self {
        Self::other("calls", patterns.into_iter().map(Into::<String>::into).collect(), reason)
    }

    /// A [value](crate::conversation_state) that lasts through a conversation.
    pub fn conversation_state(reason: impl Into<String>) -> Self {
        Self::other("conversation-state", true.into(), reason)
    }

    /// Proposes that a [`Need::secret`] goes in this header, after a `prefix` such as `"Bearer "`.
    pub fn in_header(self, name: &str, prefix: &str) -> Self {
        self.placed(json!({"header": name, "prefix": prefix}))
    }

    /// Proposes that a [`Need::secret`] goes in this query parameter.
    pub fn in_query(self, name: &str) -> Self {
        self.placed(json!({"query": name}))
    }

    /// Says that the plugin is of use without this.
    pub fn optional(mut self) -> Self {
        self.0.optional = true;
        self
    }

    /// Narrows [`Need::http`] to these methods, such as `GET`.
    ///
    /// # Panics
    ///
    /// On any other kind of need.
    pub fn methods(mut self, methods: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.http_mut().methods.extend(methods.into_iter().map(Into::into));
        self
    }

    /// Narrows [`Need::http`] to these path patterns, such as `/v1/*` or `/items/{id}`.
    ///
    /// # Panics
    ///
    /// On any other kind of need.
    pub fn paths(mut self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.http_mut().paths.extend(paths.into_iter().map(Into::into));
        self
    }

    fn new(capability: Capability, reason: impl Into<String>) -> Self {
        Self(types::Need { capability, reason: reason.into(), optional: false, extensions: Vec::new() })
    }

    fn other(name: &str, value: Value, reason: impl Into<String>) -> Self {
        Self::new(Capability::Other(Extension { name: name.into(), value: value.to_string() }), reason)
    }

    fn placed(mut self, placement: Value) -> Self {
        self.0.extensions = vec![Extension { name: "placement".into(), value: placement.to_string() }];
        self
    }

    fn http_mut(&mut self) -> &mut HttpNeed {
        match &mut self.0.capability {
            Capability::Http(http) => http,
            // Ignoring the mistake would leave the need wider than its author believes.
            _ => panic!("only `Need::http` takes methods and paths"),
        }
    }

    pub(crate) fn into_wit(self) -> types::Need {
        self.0
    }
}
