//! Compares a plugin's declared needs with the accesses that its cases made.

use toolcell_policy::{Capability, Need, parse_guest_path};
use toolcell_sandbox::environment::Use;

/// Whether the cases used a need.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NeedUse {
    /// Some case used the need.
    Used,
    /// The need is for writing, and the cases only read.
    OnlyRead,
    /// No case used the need.
    Unused,
    /// The guest gets the value at its start, so the host cannot tell whether it reads it.
    Unknowable,
}

pub(super) fn use_of(need: &Need, uses: &[Use]) -> NeedUse {
    let is_use = |used: &Use, must_write: bool| match (&need.capability, used) {
        (Capability::Directory { path, .. }, Use::Dir { guest, write }) => {
            (*write || !must_write)
                && path.as_deref().is_none_or(|path| parse_guest_path(path).as_ref() == Ok(guest))
        }
        (Capability::Config(name) | Capability::FileSetting(name), Use::Config(read)) => {
            read.as_ref().is_none_or(|read| read == name)
        }
        (Capability::Http(rule) | Capability::Secret(rule), Use::Http(target)) => rule.allows(target),
        (Capability::Calls(tools), Use::Call(name)) => tools.matches(name),
        (Capability::KeyValue, Use::Kv)
        | (Capability::Models, Use::Models)
        | (Capability::ConversationState, Use::ConversationState) => true,
        _ => false,
    };
    let any = |must_write| uses.iter().any(|used| is_use(used, must_write));
    match need.capability {
        Capability::Env(_) | Capability::Transcript | Capability::Unknown(_) => NeedUse::Unknowable,
        _ if !any(false) => NeedUse::Unused,
        Capability::Directory { write: true, .. } if !any(true) => NeedUse::OnlyRead,
        _ => NeedUse::Used,
    }
}
