//! Approvals on SQLite.

use async_trait::async_trait;
use rusqlite::{OptionalExtension, TransactionBehavior, params};

use super::Sqlite;
use crate::{Approval, Approvals, Decision, Result, now};

#[async_trait]
impl Approvals for Sqlite {
    async fn ask(
        &self,
        fingerprint: String,
        approval: Approval,
        max_pending: usize,
    ) -> Result<Option<String>> {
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

    async fn decision(&self, id: &str) -> Result<Decision> {
        let id = id.to_owned();
        self.run(move |connection| {
            // This reads before it deletes: most polls find the approval pending, and a write would wait for the disk.
            let found: Option<(Option<bool>, String)> = connection
                .prepare_cached("SELECT is_approved, note FROM approvals WHERE id = ? AND expires_at > ?")?
                .query_row(params![id, now()], |row| row.try_into())
                .optional()?;
            Ok(match found {
                Some((None, _)) => Decision::Pending,
                Some((Some(true), _)) => Decision::Approved,
                Some((Some(false), note))
                    if connection.execute("DELETE FROM approvals WHERE id = ?", [id])? == 1 =>
                {
                    Decision::Refused(note)
                }
                _ => Decision::Gone,
            })
        })
        .await
    }

    async fn remove_approved(&self, id: &str) -> Result<bool> {
        let (id, remove) =
            (id.to_owned(), "DELETE FROM approvals WHERE id = ? AND is_approved AND expires_at > ?");
        self.run(move |connection| Ok(connection.execute(remove, params![id, now()])? == 1)).await
    }

    async fn approval_ids(&self, is_approved: Option<bool>) -> Result<Vec<String>> {
        let ids = "SELECT id FROM approvals WHERE is_approved IS ? AND expires_at > ? ORDER BY asked_at, id";
        self.run(move |connection| {
            let mut ids = connection.prepare_cached(ids)?;
            ids.query_and_then(params![is_approved, now()], |row| Ok(row.get(0)?))?.collect()
        })
        .await
    }

    async fn approval(&self, id: &str) -> Result<Option<(Approval, bool)>> {
        let id = id.to_owned();
        self.run(move |connection| {
            let find = "SELECT id, caller, tool, digest, asked_at, expires_at, parameters, input, is_approved IS TRUE
                        FROM approvals WHERE id = ? AND is_approved IS NOT FALSE AND expires_at > ?";
            let found = connection.query_row(find, params![id, now()], |row| row.try_into()).optional()?;
            Ok(found.map(|(id, caller, tool, digest, asked_at, expires_at, parameters, input, is_approved)| {
                (Approval { id, caller, tool, digest, asked_at, expires_at, parameters, input }, is_approved)
            }))
        })
        .await
    }

    async fn decide(&self, id: &str, is_approved: bool, note: &str) -> Result<bool> {
        let (id, note) = (id.to_owned(), note.to_owned());
        self.run(move |connection| {
            let decide = "UPDATE approvals SET is_approved = ?, note = ? WHERE id = ? AND is_approved IS NULL AND expires_at > ?";
            Ok(connection.execute(decide, params![is_approved, note, id, now()])? == 1)
        })
        .await
    }
}
