//! Whose certificates the host accepts, for plugins' requests, upstreams, sources and the database alike.

mod trust;
mod verifier;

pub use trust::{Trust, read_certificates, tidy_pem};
pub use verifier::NameCheck;
