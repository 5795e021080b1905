//! The host's own connections: whose certificates it accepts, and the one client that sends to model upstreams.

mod trust;
mod upstream;
mod verifier;

pub use trust::{CaFileError, Trust, read_certificates, tidy_pem};
pub use upstream::{SendError, UpstreamClient, mask_key};
pub use verifier::NameCheck;

/// How the host names itself in the requests that it makes on its own behalf.
pub const USER_AGENT: &str = concat!("toolcell/", env!("CARGO_PKG_VERSION"));
