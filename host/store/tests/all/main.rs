//! The store through its public interface.
//!
//! `key_value` and `journal` hold what must be true of every database, and each database's module runs them.

mod journal;
mod key_value;
mod sqlite;
mod support;
