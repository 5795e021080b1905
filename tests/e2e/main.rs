//! End-to-end tests: the real binary, real components, temporary directories and loopback servers.

mod authoring;
mod builtins;
mod docs;
mod doors;
mod gateway;
mod harness;
mod hostile;
mod main_job;
mod network;
mod operating;
mod plain;
