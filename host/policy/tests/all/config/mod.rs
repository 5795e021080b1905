//! Reading `toolcell.toml` and the lock file.

mod callers;
mod credentials;
mod docs;
mod errors;
mod sources;
mod upstreams;
mod values;
