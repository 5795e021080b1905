//! The SDK as a plugin's author sees it.

mod calls;
mod definitions;
mod errors;

// Tools may be listed by path or through a `use`.
use definitions::view;

toolcell_sdk::plugin! { tools: [view, calls::input] }
