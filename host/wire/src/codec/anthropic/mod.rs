//! Anthropic's Messages API.

pub(crate) mod cache;
pub(crate) mod history;
mod reader;
mod reply;
mod request;
pub(super) mod turn;
mod writer;

pub(super) struct Messages;
