//! What differs between the three APIs: their requests and replies in `dialect`, and their streams in `splice`.
//!
//! Everything here works on plain JSON, so unknown fields pass through.

pub(crate) mod dialect;
pub(crate) mod entry;
pub(crate) mod splice;
pub(crate) mod usage;
