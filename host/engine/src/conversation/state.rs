//! What this process knows of one conversation.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toolcell_policy::{Link, Marks, User};
use toolcell_store::StoredMarks;

use super::ConversationId;

/// A mark that is raised again after this long is stored again, so that it does not expire while it is in use.
const STORED_FOR: Duration = Duration::from_mins(1);
/// The store keeps more, and is asked before anything is held.
const MAX_KNOWN: usize = 128;
const EACH_MARK: [Marks; 2] = [Marks::UNTRUSTED, Marks::PRIVATE];

/// One conversation's marks, and the links and recipients that it may use.
pub struct Conversation {
    id: ConversationId,
    /// Whether it stands in for a conversation that the store could not name. Its real marks are then unknown.
    pub(crate) is_provisional: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// In the order of [`EACH_MARK`].
    marks: [Option<Mark>; 2],
    known: VecDeque<Known>,
}

struct Mark {
    cause: Cause,
    stored_at: Option<Instant>,
    /// The calls that ran side by side with the one that raised it.
    group: Option<Group>,
}

/// Read-only calls of one batch that run side by side. The model wrote them all before it saw any of their results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Group(u64);

impl Group {
    pub(crate) fn new() -> Self {
        Self(rand::random())
    }
}

/// What raised a mark.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Cause {
    pub(crate) tool: Option<String>,
    pub(crate) call_id: Option<String>,
    pub(crate) reads: Vec<String>,
    /// Whose call it was. Several users can be in one conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
}

impl Cause {
    /// A cause that is no call.
    pub(crate) fn outside(what: &str) -> Self {
        Self { reads: vec![what.to_owned()], ..Self::default() }
    }

    /// What may be stored for `user`. Another user's reads may not, since forgetting that user would leave them.
    pub(crate) fn for_user(self, user: Option<&str>) -> Self {
        match self.user.as_deref() {
            Some(own) if Some(own) != user => Self::outside("what another user read"),
            _ => self,
        }
    }
}

/// The digest of a link or a recipient that one user's calls may use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Known([u8; 16]);

impl Known {
    pub(crate) fn link(user: Option<&User>, link: &Link) -> Self {
        Self::of("link", user, link.as_str())
    }

    pub(crate) fn recipient(user: Option<&User>, name: &str) -> Self {
        Self::of("recipient", user, name)
    }

    fn of(kind: &str, user: Option<&User>, text: &str) -> Self {
        let digest = Sha256::digest([kind, user.map_or("", User::as_str), text].join("\0"));
        Self(std::array::from_fn(|at| digest[at]))
    }

    pub(super) fn to_hex(self) -> String {
        hex::encode(self.0)
    }
}

impl Conversation {
    pub(super) fn new(id: ConversationId, is_provisional: bool) -> Self {
        Self { id, is_provisional, state: Mutex::default() }
    }

    /// Its name.
    pub fn id(&self) -> &ConversationId {
        &self.id
    }

    /// Its marks as this process knows them. Another replica may have raised more.
    pub fn marks(&self) -> Marks {
        self.marks_where(|_| true)
    }

    /// The marks that count for a call of `group`, which no result of the same group can have misled.
    pub(crate) fn marks_for(&self, group: Option<Group>) -> Marks {
        self.marks_where(|mark| group.is_none() || mark.group != group)
    }

    /// The marks that the store is known to have.
    pub(super) fn freshly_stored(&self) -> Marks {
        self.marks_where(|mark| mark.stored_at.is_some_and(|at| at.elapsed() < STORED_FOR))
    }

    pub(super) fn ever_stored(&self) -> Marks {
        self.marks_where(|mark| mark.stored_at.is_some())
    }

    fn marks_where(&self, is_counted: impl Fn(&Mark) -> bool) -> Marks {
        let [untrusted, private] =
            self.state.lock().marks.each_ref().map(|it| it.as_ref().is_some_and(&is_counted));
        Marks { untrusted, private }
    }

    /// Raises `marks` in this process. A mark keeps its first cause, which the same call can add reads to.
    pub(crate) fn raise(&self, marks: Marks, group: Option<Group>, cause_of: impl Fn(Marks) -> Cause) {
        let mut state = self.state.lock();
        for (slot, one) in state.marks.iter_mut().zip(EACH_MARK).filter(|(_, one)| marks.contains(*one)) {
            // Private data counts at once, even for the calls beside the one that read it.
            let (cause, group) = (cause_of(one), group.filter(|_| one.untrusted));
            match slot {
                Some(mark) if mark.cause.call_id == cause.call_id && cause.call_id.is_some() => {
                    mark.cause = cause
                }
                Some(_) => {}
                None => *slot = Some(Mark { cause, stored_at: None, group }),
            }
        }
    }

    pub(super) fn note_stored(&self, marks: Marks) {
        let mut state = self.state.lock();
        for (slot, _) in state.marks.iter_mut().zip(EACH_MARK).filter(|(_, one)| marks.contains(*one)) {
            slot.iter_mut().for_each(|mark| mark.stored_at = Some(Instant::now()));
        }
    }

    /// Takes in the marks that the store has, from whichever replica.
    pub(crate) fn absorb(&self, stored: StoredMarks) {
        let mut state = self.state.lock();
        for (slot, text) in state.marks.iter_mut().zip([stored.untrusted, stored.private]) {
            // An old mark has lost its cause.
            let Some(cause) = text.map(|text| serde_json::from_str(&text).unwrap_or_default()) else {
                continue;
            };
            if slot.as_ref().is_none_or(|mark| mark.cause != cause) {
                *slot = Some(Mark { cause, stored_at: Some(Instant::now()), group: None });
            }
        }
    }

    /// What raised one mark, if it is up.
    pub(crate) fn cause(&self, mark: Marks) -> Option<Cause> {
        self.state.lock().marks[usize::from(mark.private)].as_ref().map(|mark| mark.cause.clone())
    }

    pub(super) fn remember(&self, more: &[Known]) {
        let known = &mut self.state.lock().known;
        known.extend(more.iter().take(MAX_KNOWN));
        known.drain(..known.len().saturating_sub(MAX_KNOWN));
    }

    pub(super) fn knows(&self, item: Known) -> bool {
        self.state.lock().known.contains(&item)
    }
}
