//! A call's hold on the host, from its arrival in the queue until its instance is gone.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, timeout, timeout_at};

use super::shares::{Amount, Shares, Status};
use crate::error::{ErrorCode, ToolError};

/// What a slot comes with for its instance. It is enough for a small Rust guest that makes one request.
const FIRST_AMOUNT: Amount = Amount { memory: 3 << 20, descriptors: 1 };

/// The right to run one instance at a time. It is free again when its last clone is dropped.
#[derive(Clone)]
pub struct Slot(Arc<Holding>);

struct Holding {
    shares: Arc<Mutex<Shares>>,
    key: usize,
    /// The host's copies of the call's input, which count on top of what the runner asks for.
    input: Amount,
    first: Amount,
    /// A parent stays on the books for as long as its child does.
    parent: Option<Slot>,
    /// Kept with the slot, because a cancelled instance outlives its call for a moment.
    directory_locks: Mutex<Vec<OwnedMutexGuard<()>>>,
    on_release: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Slot {
    /// Unless the status is `Running`, nothing may run in the slot before [`Slot::wait`] has returned true.
    pub(super) fn request(
        shares: &Arc<Mutex<Shares>>,
        plugin: usize,
        caller: &str,
        input_bytes: usize,
        parent: Option<&Self>,
    ) -> (Self, Status) {
        let input = Amount { memory: input_bytes as u64, descriptors: 0 };
        if let Some(parent) = parent {
            let (key, status) = shares.lock().arrive_nested(plugin, parent.0.key);
            return (Self::new(shares, key, input, Amount::default(), Some(parent.clone())), status);
        }
        let (key, status) = shares.lock().arrive(plugin, caller, input + FIRST_AMOUNT);
        (Self::new(shares, key, input, FIRST_AMOUNT, None), status)
    }

    fn new(
        shares: &Arc<Mutex<Shares>>,
        key: usize,
        input: Amount,
        first: Amount,
        parent: Option<Self>,
    ) -> Self {
        let (shares, directory_locks, on_release) = (Arc::clone(shares), Mutex::default(), Mutex::default());
        Self(Arc::new(Holding { shares, key, input, first, parent, directory_locks, on_release }))
    }

    /// A slot for work that the host does for this call. It is there at once, however full the host is.
    pub(crate) fn helper(&self) -> Self {
        let key = self.0.shares.lock().add_helper(self.0.key);
        Self::new(&self.0.shares, key, Amount::default(), Amount::default(), Some(self.clone()))
    }

    /// What the runner may use without asking.
    pub fn first_amount(&self) -> Amount {
        self.0.first
    }

    /// Raises what the runner may use to `amount`. If this returns false, it must [wait](Slot::wait) first.
    pub fn grow(&self, amount: Amount) -> bool {
        self.0.shares.lock().grow(self.0.key, self.0.input + amount)
    }

    /// Lowers what the runner may use to `amount`.
    pub fn shrink(&self, amount: Amount) {
        self.0.shares.lock().shrink(self.0.key, self.0.input + amount);
    }

    /// Waits until the call has what it asked for. Returns false if that takes over `patience`, or it is turned away.
    pub async fn wait(&self, patience: Duration) -> bool {
        let granted =
            poll_fn(|context| match self.0.shares.lock().poll_status(self.0.key, context.waker()) {
                Status::Queued | Status::Stalled => Poll::Pending,
                status => Poll::Ready(status == Status::Running),
            });
        timeout(patience, granted).await.unwrap_or(false)
    }

    /// Takes each of `locks`, and holds them until the slot is free. What a parent holds counts for its children too.
    pub(crate) async fn lock(
        &self,
        mut locks: Vec<Arc<tokio::sync::Mutex<()>>>,
        patience: Duration,
    ) -> Result<(), ToolError> {
        // Every call locks in the same order, so that two cannot wait for each other.
        locks.sort_by_key(Arc::as_ptr);
        locks.dedup_by_key(|lock| Arc::as_ptr(lock));
        for ancestor in std::iter::successors(self.0.parent.as_ref(), |slot| slot.0.parent.as_ref()) {
            let held = ancestor.0.directory_locks.lock();
            locks.retain(|lock| !held.iter().any(|guard| Arc::ptr_eq(OwnedMutexGuard::mutex(guard), lock)));
        }
        let deadline = Instant::now() + patience;
        for lock in locks {
            let held = timeout_at(deadline, lock.lock_owned()).await.map_err(|_| overloaded())?;
            self.0.directory_locks.lock().push(held);
        }
        Ok(())
    }

    /// Runs `action` when the slot is free, which may be later and on another thread.
    pub(crate) fn on_release(self, action: impl FnOnce() + Send + 'static) {
        *self.0.on_release.lock() = Some(Box::new(action));
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        self.shares.lock().remove(self.key);
        if let Some(action) = self.on_release.get_mut().take() {
            action();
        }
    }
}

pub(crate) fn overloaded() -> ToolError {
    ErrorCode::Overloaded.with("The tool is busy, and did not run. Try again in a moment.")
}
