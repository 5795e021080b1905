//! The handlers of the documented HTTP API. Each has its path and methods in its OpenAPI annotation.

pub(crate) mod health;
pub(crate) mod idempotency;
pub(crate) mod models;
pub(crate) mod query;
pub(crate) mod tools;
