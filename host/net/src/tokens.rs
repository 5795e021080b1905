//! What a client needs of OAuth: an access token for each request.

use std::sync::Arc;

use futures::future::BoxFuture;
use toolcell_policy::OAuth;

/// Gives access tokens, and renews them.
pub trait TokenSource: Send + Sync {
    /// A token that has not expired. It is another than `refused`, unless one was replaced for that reason just now.
    fn token<'a>(
        &'a self,
        oauth: &'a Arc<OAuth>,
        refused: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Arc<str>, NoToken>>;
}

/// Why there is no access token. A client or a model may be shown it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the host has no OAuth token for it, since {reason}")]
pub struct NoToken {
    /// The cause, and what the operator can do.
    pub reason: String,
    /// Whether it may pass with no change by the operator.
    pub may_pass: bool,
}
