//! OpenAI's Chat Completions API.

mod calls;
mod history;
mod message;
mod reader;
mod reply;
mod request;
pub(super) mod turn;
mod writer;

pub(super) struct Chat;
