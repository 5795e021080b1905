//! The built-in tools, through the real binary.

mod assistant;
mod edits;
mod enabling;
mod examples;
mod fetch;
mod models;
mod search;
mod slips;
