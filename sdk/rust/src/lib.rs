//! Write toolcell plugins in Rust.
