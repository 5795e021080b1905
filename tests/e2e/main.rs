//! End-to-end tests: the real binary, real components, temporary directories and loopback servers.

mod authoring;
mod bridges;
mod builtins;
mod code;
mod company;
mod console;
mod discovery;
mod docs;
mod doors;
mod flow;
mod gateway;
mod harness;
mod hostile;
mod install;
mod main_job;
mod network;
mod observing;
mod operating;
mod plain;
mod replicas;
mod structure;
mod upgrade;
mod users;
mod writes;
