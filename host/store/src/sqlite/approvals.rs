//! Approvals on SQLite.

use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{OptionalExtension, TransactionBehavior, params};

use super::Sqlite;
use crate::{Approval, Approvals, Decision, StoreError, ago};

fn now() -> i64 {
    ago(Duration::ZERO)
}

#[async_trait]
impl Approvals for Sqlite {
    async fn ask(
        &self,
        fingerprint: String,
        approval: Approval,
        max_pending: usize,
    ) -> Result<Option<String>, StoreError> {
        self.run(move |connection| {
            let Approval { id, caller, tool, digest, asked_at, expires_at, parameters, input } = approval;
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute("DELETE FROM approvals WHERE expires_at <= ?", [now()])?;
            transaction.execute(
                "INSERT INTO approvals (id, fingerprint, caller, tool, digest, asked_at, expires_at, parameters, input)
                 SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9
                 WHERE (SELECT count(*) FROM approvals WHERE caller = ?3 AND is_approved IS NULL) < ?10
                 ON CONFLICT (fingerprint) DO NOTHING",
                params![id, fingerprint, caller, tool, digest, asked_at, expires_at, parameters, input, max_pending as i64],
            )?;
            let find = "SELECT id FROM approvals WHERE fingerprint = ?";
            let id = transaction.query_row(find, [fingerprint], |row| row.get(0)).optional()?;
            transaction.commit()?;
            Ok(id)
        })
        .await
    }

    async fn take(&self, id: &str) -> Result<Decision, StoreError> {
        let id = id.to_owned();
        self.run(move |connection| {
            // A read first, since most find it pending, and a write would wait for the disk.
            let found: Option<(Option<bool>, String)> = connection
                .prepare_cached("SELECT is_approved, note FROM approvals WHERE id = ? AND expires_at > ?")?
                .query_row(params![id, now()], |row| row.try_into())
                .optional()?;
            Ok(match found {
                Some((None, _)) => Decision::Pending,
                Some((Some(is_approved), note))
                    if connection.execute("DELETE FROM approvals WHERE id = ?", [id])? == 1 =>
                {
                    if is_approved { Decision::Approved } else { Decision::Refused(note) }
                }
                _ => Decision::Gone,
            })
        })
        .await
    }

    async fn pending(&self) -> Result<Vec<String>, StoreError> {
        self.run(|connection| {
            let pending =
                "SELECT id FROM approvals WHERE is_approved IS NULL AND expires_at > ? ORDER BY asked_at, id";
            Ok(connection
                .prepare_cached(pending)?
                .query_map([now()], |row| row.get(0))?
                .collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn approval(&self, id: &str) -> Result<Option<Approval>, StoreError> {
        let id = id.to_owned();
        self.run(move |connection| {
            let find =
                "SELECT id, caller, tool, digest, asked_at, expires_at, parameters, input FROM approvals
                        WHERE id = ? AND is_approved IS NULL AND expires_at > ?";
            let found = connection.query_row(find, params![id, now()], |row| row.try_into()).optional()?;
            Ok(found.map(|(id, caller, tool, digest, asked_at, expires_at, parameters, input)| Approval {
                id,
                caller,
                tool,
                digest,
                asked_at,
                expires_at,
                parameters,
                input,
            }))
        })
        .await
    }

    async fn decide(&self, id: &str, is_approved: bool, note: &str) -> Result<bool, StoreError> {
        let (id, note) = (id.to_owned(), note.to_owned());
        self.run(move |connection| {
            let decide = "UPDATE approvals SET is_approved = ?, note = ? WHERE id = ? AND is_approved IS NULL AND expires_at > ?";
            Ok(connection.execute(decide, params![is_approved, note, id, now()])? == 1)
        })
        .await
    }
}
