//! Credentials that the config does not hold whole: a request's own secrets, OAuth clients, and callers' tokens.

mod oauth;
mod request;
mod token_rule;

pub use self::oauth::{OAuth, OAuthClient, OAuthGrant, TokenKeys, may_carry_secrets};
pub use self::request::{MissingSecret, RequestSecrets, Template};
pub use self::token_rule::{Issuer, TokenRule};
