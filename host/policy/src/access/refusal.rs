//! What the operator is told when a guest is denied some access.

pub(super) const UNDECLARED: &str = "the plugin does not declare this need, so no grant can allow it";
pub(crate) const NOT_PUBLIC: &str = "the address is not public";
pub(crate) const DIR_IS_FULL: &str = "the directory's quota is used up";
pub(crate) const STORE_IS_FULL: &str = "the storage quota is used up";
pub(crate) const MAX_TARGET_BYTES: usize = 300;

/// A kind of access.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each is named for its grant")]
pub enum AccessKind {
    Dirs,
    Http,
    Kv,
    Config,
    Models,
    Sockets,
    Transcript,
    Calls,
}

/// One access that a guest tried and did not get.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Refusal {
    /// The kind of access.
    pub access: AccessKind,
    /// What the guest asked for: untrusted text.
    pub target: String,
    /// Why it was refused.
    pub reason: String,
    /// The line of the plugin's table that would allow it, in place of any line with that key.
    pub fix: Option<String>,
    /// The table that `fix` goes in, if it is not the plugin's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix_table: Option<&'static str>,
}

impl Refusal {
    /// A refusal that no config line can lift.
    pub fn new(access: AccessKind, target: impl ToString, reason: impl ToString) -> Self {
        let mut target = target.to_string();
        target.truncate(target.floor_char_boundary(MAX_TARGET_BYTES));
        Self { access, target, reason: reason.to_string(), fix: None, fix_table: None }
    }

    /// Whether no grant could have allowed it, because the plugin does not ask for it.
    pub fn is_undeclared(&self) -> bool {
        self.reason == UNDECLARED
    }

    /// The table that `fix` goes in, for a refusal of `plugin`.
    pub fn table(&self, plugin: &str) -> String {
        self.fix_table.map_or_else(|| format!("plugins.{plugin}"), str::to_owned)
    }

    pub(crate) fn fixed_by(self, line: impl Into<Option<String>>) -> Self {
        Self { fix: line.into(), ..self }
    }
}
