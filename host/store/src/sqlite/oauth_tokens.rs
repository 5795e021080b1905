//! OAuth tokens on SQLite.

use async_trait::async_trait;
use rusqlite::{OptionalExtension, params};

use super::{Sqlite, transact};
use crate::oauth_tokens::{READ, SWAP};
use crate::{OAuthTokens, Result, SealedTokens};

#[async_trait]
impl OAuthTokens for Sqlite {
    async fn tokens(&self, id: &str) -> Result<SealedTokens> {
        let id = id.to_owned();
        self.run(move |connection| {
            let row = connection.query_one(READ, [id], |row| row.try_into()).optional()?;
            Ok(row.map(|(sealed, claim)| SealedTokens { sealed, claim }).unwrap_or_default())
        })
        .await
    }

    async fn swap_tokens(&self, id: &str, from: &SealedTokens, to: &SealedTokens) -> Result<bool> {
        let (id, from, to) = (id.to_owned(), from.clone(), to.clone());
        self.run(move |connection| {
            let values = params![id, to.sealed, to.claim, from.sealed, from.claim];
            transact(connection, true, |it| it.prepare(SWAP)?.exists(values))
        })
        .await
    }
}
