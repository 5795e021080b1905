//! The host's own connections: whose certificates it accepts, the proxy, and the one client that sends to model upstreams.

mod dialer;
mod proxy;
mod resolver;
mod tokens;
mod trust;
mod upstream;
mod verifier;

pub use dialer::{Connector, Dialer, Transport};
pub use proxy::{Proxy, ProxyError};
pub use resolver::{ResolveError, Resolver};
pub use tokens::{NoToken, TokenSource};
pub use trust::{CaFileError, Trust, read_certificates, tidy_pem};
pub use upstream::{SendError, Sender, UpstreamClient};
pub use verifier::NameCheck;

/// How the host names itself in the requests that it makes on its own behalf.
pub const USER_AGENT: &str = concat!("toolcell/", env!("CARGO_PKG_VERSION"));
