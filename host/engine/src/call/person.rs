//! A call's wait for a person, which its parents wait out with it.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::CallContext;
use crate::approvals::Answer;
use crate::error::ToolError;
use crate::scheduling::PlaceToWait;

/// How a parent's calls have kept it waiting for people.
#[derive(Default)]
pub(super) struct HeldUp {
    /// The parent keeps its slot meanwhile, which takes one place however many of its calls wait.
    place: Mutex<Weak<PlaceToWait>>,
    /// After a question that got no decision, no other waits, or the parent could keep its clock stopped for hours.
    has_undecided: AtomicBool,
}

/// The right to wait until `deadline`. Dropping it without a decision, as when the call is cancelled, is the last wait.
pub(crate) struct Wait<'a> {
    call: &'a CallContext,
    pub(crate) deadline: Instant,
    is_decided: bool,
    _places: Option<Vec<Arc<PlaceToWait>>>,
}

impl CallContext {
    /// The wait is for `timeout`, or for no time at all if a parent may not wait.
    pub(crate) fn begin_wait(&self, timeout: Duration) -> Wait<'_> {
        let places = self.parents_calls().map(|calls| {
            let mut kept = calls.held_up.place.lock();
            let place = kept.upgrade().or_else(|| calls.plugin.admission.place_to_wait().map(Arc::new))?;
            *kept = Arc::downgrade(&place);
            (!calls.held_up.has_undecided.load(SeqCst)).then_some(place)
        });
        let places: Option<Vec<_>> = places.collect();
        let deadline = Instant::now() + if places.is_some() { timeout } else { Duration::ZERO };
        Wait { call: self, deadline, is_decided: false, _places: places }
    }
}

impl Wait<'_> {
    /// Waits for `answer` with the clocks of the call and of its parents stopped.
    pub(crate) async fn until(
        &mut self,
        answer: impl Future<Output = Result<Answer, ToolError>>,
    ) -> Result<Answer, ToolError> {
        let _paused: Vec<_> = self.call.lineage().map(|call| call.deadline.pause()).collect();
        self.is_decided = false;
        let answer = answer.await;
        self.is_decided = matches!(answer, Ok(Answer::Approved(_) | Answer::Refused(_)));
        answer
    }
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        for calls in self.call.parents_calls().filter(|_| !self.is_decided) {
            calls.held_up.has_undecided.store(true, SeqCst);
        }
    }
}
