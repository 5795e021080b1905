//! The host's own OAuth tokens, which reach the database only encrypted.

use async_trait::async_trait;

use crate::Result;

/// One client's row. The default stands for a row that does not exist.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SealedTokens {
    /// Empty if there are no tokens.
    pub sealed: Vec<u8>,
    /// The number that a process chose when it began to renew them, or 0.
    pub claim: i64,
}

/// Where tokens are kept. Unlike the journal, it never evicts.
#[async_trait]
pub trait OAuthTokens: Send + Sync {
    /// The row of the client `id`.
    async fn tokens(&self, id: &str) -> Result<SealedTokens>;

    /// Replaces the row if it is still `from`, and says whether it was. The change is on disk when this returns.
    async fn swap_tokens(&self, id: &str, from: &SealedTokens, to: &SealedTokens) -> Result<bool>;
}

pub(crate) const READ: &str = "SELECT sealed, claim FROM oauth_tokens WHERE id = $1";

/// Takes the id, the new row and the old. Rows are never deleted, so one that is absent was read as the default.
pub(crate) const SWAP: &str = "
    INSERT INTO oauth_tokens (id, sealed, claim) VALUES ($1, $2, $3)
    ON CONFLICT (id) DO UPDATE SET sealed = excluded.sealed, claim = excluded.claim
    WHERE oauth_tokens.sealed = $4 AND oauth_tokens.claim = $5
    RETURNING true";
