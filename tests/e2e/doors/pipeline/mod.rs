//! What every door shares: loading a plugin, checking its input and sealing its result.

mod definitions;
mod input;
pub(crate) mod media;
mod seal;
mod starting;
