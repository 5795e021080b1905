//! Sets up a directory with a config, and runs the binary in it.

mod clients;
mod server;
mod site;

pub(crate) use clients::{interpreter, succeed};
pub(crate) use server::{
    Outcome, PATIENCE, Reply, Server, begin_call_at, begin_call_with, children, compiler_of,
    keep_clear_of_midnight, wait_until,
};
pub(crate) use site::{Finished, Site, guest};
