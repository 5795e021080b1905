//! The rounds of one request: what goes upstream, which calls run, and what the client gets.

mod calls;
mod choices;
mod exact_input;
mod limits;
mod quirks;
mod requests;
mod streams;
