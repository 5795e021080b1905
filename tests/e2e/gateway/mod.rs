//! The model loop, against a strict stand-in for the vendors.

mod assemble;
mod chat_command;
mod choices;
mod client;
mod exact_input;
mod failures;
mod journal;
mod limits;
mod numbers;
mod official_clients;
mod quirks;
mod random;
mod references;
mod requests;
mod retries;
mod rounds;
mod streams;
pub(crate) mod vendor;

pub(crate) use client::{Api, Client, Stage, assert_has, call, runs};
pub(crate) use official_clients::drive;
