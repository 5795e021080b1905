//! One value that lasts through a conversation, separate for each plugin, caller and user. Ask for it with
//! [`Need::conversation_state`](crate::Need::conversation_state).
//!
//! Without the grant, both functions fail. Natively, each thread has a value that starts absent.

#[cfg(not(target_arch = "wasm32"))]
use std::cell::RefCell;

#[cfg(target_arch = "wasm32")]
use crate::bindings::imports::toolcell::host::conversation_state as host;
use crate::{Error, Result};

#[cfg(not(target_arch = "wasm32"))]
thread_local! {
    /// The outer None stands for a missing grant.
    pub(crate) static TEST_STATE: RefCell<Option<Option<Vec<u8>>>> = const { RefCell::new(Some(None)) };
}

#[cfg(not(target_arch = "wasm32"))]
mod host {
    const NOT_GRANTED: &str = "The operator has not granted `conversation_state`.";

    pub(super) fn load() -> Result<Option<Vec<u8>>, &'static str> {
        super::TEST_STATE.with_borrow(Clone::clone).ok_or(NOT_GRANTED)
    }

    pub(super) fn save(value: &[u8]) -> Result<bool, &'static str> {
        let save = |state: &mut Option<Vec<u8>>| *state = Some(value.to_vec());
        super::TEST_STATE.with_borrow_mut(|state| state.as_mut().map(save)).map(|()| true).ok_or(NOT_GRANTED)
    }
}

/// The value, unless none was saved or it has been evicted.
pub fn load() -> Result<Option<Vec<u8>>> {
    host::load().map_err(Error::new)
}

/// Stores up to 4 MiB. Gives false, and stores nothing, if another call has saved since this one last loaded or saved.
pub fn save(value: impl AsRef<[u8]>) -> Result<bool> {
    host::save(value.as_ref()).map_err(Error::new)
}
