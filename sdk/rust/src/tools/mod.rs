//! Calls to the host's other tools, as the same caller. Ask for them with
//! [`Need::calls`](crate::Need::calls).
//!
//! Read-only calls overlap. Any other runs alone, in the order of [`start`]. Natively,
//! [`testing::serve_tool`](crate::testing::serve_tool) stands in for each tool.
//!
//! ```
//! use toolcell_sdk::serde_json::json;
//! use toolcell_sdk::{testing, tools};
//!
//! testing::serve_tool("notes_count", |_| Ok(tools::Output::new("3")));
//! assert_eq!(tools::call("notes_count", &json!({"folder": "work"}))?.json::<u32>()?, 3);
//! # Ok::<(), toolcell_sdk::Error>(())
//! ```

#[cfg(not(target_arch = "wasm32"))]
pub(crate) mod double;
mod outcome;
#[cfg(target_arch = "wasm32")]
mod wasi;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::Duration;

use serde::Serialize;

#[cfg(not(target_arch = "wasm32"))]
use self::double as host;
pub use self::outcome::{CallError, Output};
#[cfg(target_arch = "wasm32")]
use self::wasi as host;

type Outcome = Result<Output, CallError>;

thread_local! {
    /// An entry for each live `Pending`, which is None until its call finishes.
    static OUTCOMES: RefCell<BTreeMap<Ticket, Option<Outcome>>> = const { RefCell::new(BTreeMap::new()) };
}

/// The tools that this call may call, sorted.
pub fn names() -> Vec<String> {
    host::names()
}

/// Calls a tool and waits for it. The input must serialize as a JSON object.
pub fn call(name: &str, input: &(impl Serialize + ?Sized)) -> Result<Output, CallError> {
    start(name, input)?.result()
}

/// Starts a call and returns at once. The input must serialize as a JSON object.
pub fn start(name: &str, input: &(impl Serialize + ?Sized)) -> Result<Pending, CallError> {
    let input = serde_json::to_string(input).map_err(|error| {
        CallError::new("invalid_input", format!("The input for `{name}` cannot be written as JSON: {error}"))
    })?;
    let ticket = host::start(name, &input)?;
    OUTCOMES.with_borrow_mut(|outcomes| outcomes.insert(ticket, None));
    Ok(Pending { ticket, same_thread: PhantomData })
}

/// Waits until a call finishes, for at most `timeout`, and gives those that have.
///
/// It gives each call once, and none that was already done, such as one that finished while
/// [`Pending::result`] waited for another. With no call under way it sleeps for `timeout`, or
/// returns at once without one.
pub fn wait(timeout: Option<Duration>) -> Vec<Ticket> {
    let finished = host::wait(timeout.map(milliseconds));
    let tickets = finished.iter().map(|(ticket, _)| *ticket).collect();
    OUTCOMES.with_borrow_mut(|outcomes| {
        outcomes.extend(finished.into_iter().map(|(ticket, outcome)| (ticket, Some(outcome))));
    });
    tickets
}

/// Rounds up, so that a loop which waits for a deadline does not spin through its last millisecond.
fn milliseconds(timeout: Duration) -> u64 {
    timeout.as_nanos().div_ceil(1_000_000).try_into().unwrap_or(u64::MAX)
}

/// Names a [`Pending`] in what [`wait`] gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(u32);

/// A call that [`start`] began. Dropping it cancels the call.
#[derive(Debug)]
#[must_use = "dropping a `Pending` cancels its call"]
pub struct Pending {
    ticket: Ticket,
    /// The outcome is kept by the thread that started the call.
    same_thread: PhantomData<*const ()>,
}

impl Pending {
    /// What [`wait`] gives when this call finishes.
    pub fn ticket(&self) -> Ticket {
        self.ticket
    }

    /// Whether [`result`](Self::result) would return at once. Only [`wait`] and another call's
    /// `result` change this.
    pub fn is_done(&self) -> bool {
        OUTCOMES.with_borrow(|outcomes| matches!(outcomes.get(&self.ticket), Some(Some(_))))
    }

    /// Waits for the call. Others that finish meanwhile keep their outcomes.
    pub fn result(self) -> Result<Output, CallError> {
        // Without a timeout, the host gives nothing only when it has no call under way.
        while !self.is_done() && !wait(None).is_empty() {}
        let outcome = OUTCOMES.with_borrow_mut(|outcomes| outcomes.remove(&self.ticket)).flatten();
        outcome.unwrap_or_else(|| Err(CallError::new("cancelled", "The call was cancelled.")))
    }

    /// Ends the call, which may already have had its effect.
    pub fn cancel(self) {
        drop(self);
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        if let Some(None) = OUTCOMES.with_borrow_mut(|outcomes| outcomes.remove(&self.ticket)) {
            host::cancel(self.ticket);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_is_rounded_up_and_kept_in_range() {
        let timeouts = [Duration::ZERO, Duration::from_nanos(1), Duration::from_secs(2), Duration::MAX];
        assert_eq!(timeouts.map(milliseconds), [0, 1, 2000, u64::MAX]);
    }
}
