//! How far the cases show that a plugin uses what it declares.

use toolcell_policy::{Capability, Need, parse_guest_path};
use toolcell_sandbox::environment::Use;

/// How far a need was seen in use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seen {
    /// Some case used it.
    Used,
    /// It asks to write, and the cases only read.
    OnlyRead,
    /// No case used it.
    Unused,
    /// The guest is handed it whole, so the host cannot tell.
    Unknowable,
}

pub(super) fn seen(need: &Need, uses: &[Use]) -> Seen {
    let is_use = |used: &Use, must_write: bool| match (&need.capability, used) {
        (Capability::Directory { path, .. }, Use::Dir { guest, write }) => {
            (*write || !must_write)
                && path.as_deref().is_none_or(|path| parse_guest_path(path).as_ref() == Ok(guest))
        }
        (Capability::Config(name), Use::Config(read)) => read.as_ref().is_none_or(|read| read == name),
        (Capability::Http(rule) | Capability::Secret(rule), Use::Http(target)) => rule.allows(target),
        (Capability::KeyValue, Use::Kv) | (Capability::Models, Use::Models) => true,
        _ => false,
    };
    let any = |must_write| uses.iter().any(|used| is_use(used, must_write));
    match need.capability {
        Capability::Env(_) | Capability::Transcript | Capability::Unknown(_) => Seen::Unknowable,
        _ if !any(false) => Seen::Unused,
        Capability::Directory { write: true, .. } if !any(true) => Seen::OnlyRead,
        _ => Seen::Used,
    }
}
