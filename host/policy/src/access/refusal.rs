//! What the operator is told when a guest is denied some access.

pub(super) const UNDECLARED: &str = "the plugin does not declare this need, so no grant can allow it";

/// What was refused.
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
}

impl Refusal {
    /// A refusal that no config line can lift.
    pub fn new(access: AccessKind, target: impl ToString, reason: impl ToString) -> Self {
        let mut target = target.to_string();
        target.truncate(target.floor_char_boundary(300));
        Self { access, target, reason: reason.to_string(), fix: None }
    }

    /// Whether no grant could have allowed it, because the plugin does not ask for it.
    pub fn is_undeclared(&self) -> bool {
        self.reason == UNDECLARED
    }

    pub(super) fn fixed_by(self, line: impl Into<Option<String>>) -> Self {
        Self { fix: line.into(), ..self }
    }
}
