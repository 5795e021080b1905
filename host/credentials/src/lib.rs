//! OAuth in both directions: the tokens that the host gets for its own requests, and those that its callers bring.

mod generated;
mod issuers;
mod oauth;
mod web;

pub use generated::generated_secret;
pub use issuers::{Issuers, TokenRefusal};
pub use oauth::{Login, LoginError, OpenStore, SignIn, Tokens};
