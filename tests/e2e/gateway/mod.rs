//! The model loop, against a strict stand-in for the vendors.

mod assemble;
mod chat_command;
mod choices;
mod client;
mod failures;
mod journal;
mod limits;
mod official_clients;
mod quirks;
mod random;
mod requests;
mod rounds;
mod streams;
pub(crate) mod vendor;

pub(crate) use client::{Api, Client, Stage, assert_has, call, runs};
pub(crate) use official_clients::drive;
