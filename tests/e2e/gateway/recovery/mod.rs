//! Requests that fail, and the retries that resume them.

mod failures;
mod retries;
