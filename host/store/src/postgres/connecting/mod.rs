//! Reads a `postgres://` URL and its variables as libpq does, and sets up TLS by them.

mod address;
mod parameters;
mod tls;

pub(super) use self::address::parse;
pub(super) use self::tls::advice;
