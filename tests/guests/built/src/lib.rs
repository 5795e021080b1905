//! The test guests, built from source.

/// Holds `NAME.wasm` for each of [`NAMES`], and `relay.wasm` and `work.wasm`, which only benchmarks use.
pub const DIRECTORY: &str = env!("OUT_DIR");

/// Each is a folder beside this one.
pub const NAMES: [&str; 10] =
    ["commit", "echo", "finder", "nest", "net", "plain", "plain_reach", "probe", "raw", "spy"];
