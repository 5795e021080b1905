//! Sorts the calls of a model's turn into the host's and the client's.

use toolcell_wire::{Entry, Reply, Stop, Turn};

use super::Prompt;
use crate::failure::Result;
use crate::history::record::{Faults, hosts_turn};

/// What the loop needs to know of a round's reply.
pub(super) struct SortedTurn {
    pub(super) reply: Reply,
    pub(super) entries: Vec<Entry>,
    /// The calls that the host answers, and the client does not see.
    pub(super) ours: Turn,
    pub(super) our_ids: Vec<String>,
    pub(super) faults: Faults,
    pub(super) has_theirs: bool,
    pub(super) is_paused: bool,
}

impl SortedTurn {
    pub(super) fn new(prompt: &Prompt<'_>, reply: Reply) -> Result<Self> {
        let (entries, tools, is_across) = (reply.entries(), &prompt.tools, prompt.translation.is_across());
        let (mut our_ids, mut faults, mut has_theirs) = (Vec::new(), Faults::new(), false);
        let is_halted = reply.halt().is_some();
        for (call, input) in reply.open_calls(&entries) {
            let is_hosts = tools.is_hosts(&call);
            // Another API has no way to say that a call is cut off or malformed, so the host answers such a call.
            let fault = (is_across && !is_hosts)
                .then(|| tools.theirs.input_for_client(&call.name, &input).err())
                .flatten();
            if is_hosts || fault.is_some() || is_across && is_halted {
                faults.extend(fault.map(|fault| (call.id.clone(), fault)));
                our_ids.push(call.id);
            } else {
                has_theirs = true;
            }
        }
        let ours = hosts_turn(&reply, &our_ids, &faults)?;
        Ok(Self {
            is_paused: reply.stop() == Stop::Paused,
            reply,
            entries,
            ours,
            our_ids,
            faults,
            has_theirs,
        })
    }

    /// Whether the model can go on without the client.
    pub(super) fn needs_only_the_host(&self) -> bool {
        !self.has_theirs && (self.is_paused || !self.ours.calls.is_empty() && self.ours.halt.is_none())
    }
}
