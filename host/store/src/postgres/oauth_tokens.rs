//! OAuth tokens on PostgreSQL.

use async_trait::async_trait;

use super::Postgres;
use crate::oauth_tokens::{READ, SWAP};
use crate::{OAuthTokens, Result, SealedTokens};

#[async_trait]
impl OAuthTokens for Postgres {
    async fn tokens(&self, id: &str) -> Result<SealedTokens> {
        let row = self.query(READ, &[&id]).await?.pop();
        Ok(row.map(|row| SealedTokens { sealed: row.get(0), claim: row.get(1) }).unwrap_or_default())
    }

    async fn swap_tokens(&self, id: &str, from: &SealedTokens, to: &SealedTokens) -> Result<bool> {
        Ok(!self.query(SWAP, &[&id, &to.sealed, &to.claim, &from.sealed, &from.claim]).await?.is_empty())
    }
}
