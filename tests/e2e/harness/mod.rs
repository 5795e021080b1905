//! Sets up a directory with a config, and runs the binary in it.

mod server;
mod site;

pub(crate) use server::{Outcome, Reply, Server, wait_until};
pub(crate) use site::{Site, guest};
