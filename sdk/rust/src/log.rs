//! Lines for the operator's log, which the model never sees. It needs no grant, and the host drops
//! what is over its limit for a call.
//!
//! Natively, [`testing::take_logs`](crate::testing::take_logs) gives the lines.

use std::fmt::Display;

#[cfg(target_arch = "wasm32")]
use crate::bindings::imports::wasi::logging::logging::{self, Level};

#[cfg(not(target_arch = "wasm32"))]
#[derive(Debug)]
enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

#[cfg(not(target_arch = "wasm32"))]
thread_local! {
    pub(crate) static TEST_LINES: std::cell::RefCell<Vec<String>> = const { std::cell::RefCell::new(Vec::new()) };
}

/// Logs a detail that helps to find a fault.
pub fn debug(message: impl Display) {
    write(Level::Debug, &message.to_string());
}

/// Logs an ordinary event.
pub fn info(message: impl Display) {
    write(Level::Info, &message.to_string());
}

/// Logs a problem that the tool worked around.
pub fn warn(message: impl Display) {
    write(Level::Warn, &message.to_string());
}

/// Logs a problem that the operator should fix.
pub fn error(message: impl Display) {
    write(Level::Error, &message.to_string());
}

fn write(level: Level, message: &str) {
    // The context stays empty, because the host already names the plugin and the call.
    #[cfg(target_arch = "wasm32")]
    logging::log(level, "", message);
    #[cfg(not(target_arch = "wasm32"))]
    TEST_LINES.with_borrow_mut(|lines| {
        let level = format!("{level:?}").to_ascii_lowercase();
        lines.push(format!("{level}: {message}"));
    });
}
