//! Running into each limit.

use std::hint::black_box;
use std::time::Duration;

use toolcell_sdk::tool;

/// Computes for ever.
#[tool(read_only)]
pub(crate) fn spin() {
    loop {
        black_box(());
    }
}

/// Sleeps.
#[tool(read_only)]
pub(crate) fn sleep(ms: u64) -> &'static str {
    std::thread::sleep(Duration::from_millis(ms));
    "awake"
}

/// Takes memory for ever.
#[tool(read_only)]
pub(crate) fn hog() {
    loop {
        black_box(vec![1u8; 1 << 20]).leak();
    }
}

/// Panics.
#[tool(read_only)]
pub(crate) fn panic() {
    panic!("the probe was told to panic");
}
