//! Components from files, registries and the web, and their signatures.

mod artifact;
mod bytes;
mod cache;
mod credentials;
mod error;
mod fetch;
mod registry;
mod signature;
mod web;

pub use bytes::read_file;
pub use cache::keep_in_cache;
pub use error::SourceError;
pub use fetch::{fetch, fetch_pinned, push};
pub use signature::{SigningKey, is_signed, read_public_key, verify};

type Result<T> = std::result::Result<T, SourceError>;
