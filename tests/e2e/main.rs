//! End-to-end tests: the real binary, real components, temporary directories and loopback servers.

mod harness;
mod main_job;
