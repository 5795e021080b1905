//! The model loop, against a strict stand-in for the vendors.

mod assemble;
mod chat_command;
mod client;
mod history;
mod official_clients;
mod random;
mod recovery;
mod rounds;
pub(crate) mod vendor;

pub(crate) use client::{Api, Client, Stage, Unanswered, assert_has, call, open_all, runs, streamed_text};
pub(crate) use official_clients::drive;
