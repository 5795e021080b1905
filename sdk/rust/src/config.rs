//! The operator's settings for the plugin. Ask for each with [`Need::config`](crate::Need::config).

#[cfg(not(target_arch = "wasm32"))]
use std::{cell::RefCell, collections::BTreeMap};

#[cfg(not(target_arch = "wasm32"))]
thread_local! {
    pub(crate) static TEST_SETTINGS: RefCell<BTreeMap<String, String>> = const { RefCell::new(BTreeMap::new()) };
}

/// A setting, if the plugin asked for it and the operator gave it.
///
/// Natively, what [`testing::set_config`](crate::testing::set_config) set for this thread.
pub fn get(name: &str) -> Option<String> {
    #[cfg(target_arch = "wasm32")]
    {
        crate::bindings::imports::wasi::config::store::get(name).ok().flatten()
    }
    #[cfg(not(target_arch = "wasm32"))]
    TEST_SETTINGS.with_borrow(|settings| settings.get(name).cloned())
}
