//! The SDK as a plugin's author sees it.

mod calls;
mod definitions;
mod doubles;
mod errors;
mod http;
mod redirects;
mod tools;

// Tools may be listed by path or through a `use`.
use definitions::view;

toolcell_sdk::plugin! { tools: [view, calls::input] }
