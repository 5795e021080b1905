//! OpenAI's Responses API.

pub(crate) mod history;
mod reader;
mod reply;
mod request;
pub(super) mod turn;
mod writer;

pub(crate) use self::reply::echo;

pub(super) struct Responses;
