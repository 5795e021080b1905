//! The store through its public interface.
//!
//! `key_value` holds what must be true of every database, and each database's module runs it.

mod key_value;
mod sqlite;
mod support;
