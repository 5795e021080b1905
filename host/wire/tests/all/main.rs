//! Tests of the crate through its public API.

mod answers;
mod listing;
mod random_schemas;
mod strict;
mod subset;
mod turns;
