//! Approvals on SQLite.

use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{OptionalExtension, Row, TransactionBehavior, params, params_from_iter};

use super::{Sqlite, transact};
use crate::approvals::{AWAITED, CALLER_PENDING_FACTOR, NOTE_WAITING};
use crate::owner::KeySpace;
use crate::{Approval, Approvals, Decision, Result, bigint, now};

const ASK: &str = "
    INSERT INTO approvals (
        id, fingerprint, caller, user_name, conversation, tool, digest, asked_at, expires_at, parameters, input, flow
    )
    SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12 WHERE (
        SELECT count(*) FILTER (WHERE user_name IS ?4) < ?13 AND count(*) < ?14
        FROM approvals WHERE caller = ?3 AND is_approved IS NULL
    )
    ON CONFLICT (fingerprint) DO NOTHING";

#[async_trait]
impl Approvals for Sqlite {
    async fn ask(
        &self,
        fingerprint: String,
        approval: Approval,
        max_pending: usize,
    ) -> Result<Option<String>> {
        self.run(move |connection| {
            let Approval { id, caller, user, conversation, tool, digest, .. } = &approval;
            let Approval { asked_at, expires_at, parameters, input, flow, .. } = &approval;
            let fingerprint = KeySpace::of(user.as_deref()).stored(&fingerprint);
            let limits = [max_pending, max_pending.saturating_mul(CALLER_PENDING_FACTOR)].map(bigint);
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.execute("DELETE FROM approvals WHERE expires_at <= ?", [now()])?;
            let call = params![id, fingerprint, caller, user, conversation, tool, digest];
            let rest = params![asked_at, expires_at, parameters, input, flow, limits[0], limits[1]];
            transaction.execute(ASK, params_from_iter(call.iter().chain(rest)))?;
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

    async fn note_waiting(&self, id: &str, time: Duration) -> Result<()> {
        let values = (now() + bigint(time.as_millis()), id.to_owned());
        self.run(move |connection| {
            transact(connection, false, |it| it.execute(NOTE_WAITING, values).map(drop))
        })
        .await
    }

    async fn awaited(&self) -> Result<Vec<String>> {
        self.run(|connection| {
            connection.prepare_cached(AWAITED)?.query_and_then([now()], |row| Ok(row.get(0)?))?.collect()
        })
        .await
    }

    async fn approval(&self, id: &str) -> Result<Option<(Approval, bool)>> {
        let id = id.to_owned();
        self.run(move |connection| {
            let find = "SELECT * FROM approvals WHERE id = ? AND is_approved IS NOT FALSE AND expires_at > ?";
            Ok(connection.query_row(find, params![id, now()], read).optional()?)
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

fn read(row: &Row<'_>) -> rusqlite::Result<(Approval, bool)> {
    let approval = Approval {
        id: row.get("id")?,
        caller: row.get("caller")?,
        user: row.get("user_name")?,
        conversation: row.get("conversation")?,
        tool: row.get("tool")?,
        digest: row.get("digest")?,
        asked_at: row.get("asked_at")?,
        expires_at: row.get("expires_at")?,
        parameters: row.get("parameters")?,
        input: row.get("input")?,
        flow: row.get("flow")?,
    };
    Ok((approval, row.get::<_, Option<bool>>("is_approved")? == Some(true)))
}
