//! The store through its public interface.
//!
//! `key_value`, `journal`, `lease`, `audit`, `approvals`, `spending` and `users` hold what must be true of every database.

mod approvals;
mod audit;
mod cluster;
mod journal;
mod key_value;
mod lease;
mod pooler;
mod postgres;
mod relay;
mod spending;
mod sqlite;
mod support;
mod users;
