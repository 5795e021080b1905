//! Approvals on PostgreSQL.

use std::time::Duration;

use async_trait::async_trait;

use super::Postgres;
use super::statement::each;
use super::text::{escape, escape_optional, optional_text, text};
use crate::approvals::{AWAITED, CALLER_PENDING_FACTOR, NOTE_WAITING};
use crate::owner::KeySpace;
use crate::{Approval, Approvals, Decision, Result, bigint, now};

#[async_trait]
impl Approvals for Postgres {
    async fn ask(
        &self,
        fingerprint: String,
        approval: Approval,
        max_pending: usize,
    ) -> Result<Option<String>> {
        let Approval { id, caller, user, conversation, tool, digest, .. } = &approval;
        let Approval { asked_at, expires_at, parameters, input, flow, .. } = &approval;
        let fingerprint = KeySpace::of(user.as_deref()).stored(&fingerprint);
        let [for_owner, for_caller] =
            [max_pending, max_pending.saturating_mul(CALLER_PENDING_FACTOR)].map(bigint);
        let numbers = [now(), for_owner, for_caller, *asked_at, *expires_at];
        let texts = [id, &*fingerprint, caller, tool, digest, input].map(escape);
        let optional = [user, conversation, parameters, flow].map(escape_optional);
        let values: Vec<_> = each(&numbers).chain(each(&texts)).chain(each(&optional)).collect();
        let ask =
            "SELECT approvals_ask($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15) AS id";
        Ok(optional_text(&self.query_one(ask, &values).await?, "id"))
    }

    async fn decision(&self, id: &str) -> Result<Decision> {
        let take = "WITH taken AS (
                        DELETE FROM approvals WHERE id = $1 AND expires_at > $2 AND is_approved IS FALSE
                        RETURNING is_approved, note
                    )
                    SELECT * FROM taken UNION ALL
                    SELECT is_approved, note FROM approvals
                    WHERE id = $1 AND expires_at > $2 AND is_approved IS NOT FALSE";
        let found = self.query(take, &[&escape(id), &now()]).await?.pop();
        Ok(found.map_or(Decision::Gone, |row| match row.get("is_approved") {
            None => Decision::Pending,
            Some(true) => Decision::Approved,
            Some(false) => Decision::Refused(text(&row, "note")),
        }))
    }

    async fn remove_approved(&self, id: &str) -> Result<bool> {
        let remove = "DELETE FROM approvals WHERE id = $1 AND is_approved AND expires_at > $2 RETURNING id";
        Ok(!self.query(remove, &[&escape(id), &now()]).await?.is_empty())
    }

    async fn approval_ids(&self, is_approved: Option<bool>) -> Result<Vec<String>> {
        let ids = "SELECT id FROM approvals WHERE is_approved IS NOT DISTINCT FROM $1 AND expires_at > $2
                   ORDER BY asked_at, id";
        Ok(self.query(ids, &[&is_approved, &now()]).await?.iter().map(|row| text(row, "id")).collect())
    }

    async fn note_waiting(&self, id: &str, time: Duration) -> Result<()> {
        self.query(NOTE_WAITING, &[&(now() + bigint(time.as_millis())), &escape(id)]).await.map(drop)
    }

    async fn awaited(&self) -> Result<Vec<String>> {
        Ok(self.query(AWAITED, &[&now()]).await?.iter().map(|row| text(row, "id")).collect())
    }

    async fn approval(&self, id: &str) -> Result<Option<(Approval, bool)>> {
        let find = "SELECT * FROM approvals WHERE id = $1 AND is_approved IS NOT FALSE AND expires_at > $2";
        let Some(row) = self.query(find, &[&escape(id), &now()]).await?.pop() else { return Ok(None) };
        let approval = Approval {
            id: text(&row, "id"),
            caller: text(&row, "caller"),
            user: optional_text(&row, "user_name"),
            conversation: optional_text(&row, "conversation"),
            tool: text(&row, "tool"),
            digest: text(&row, "digest"),
            asked_at: row.get("asked_at"),
            expires_at: row.get("expires_at"),
            parameters: optional_text(&row, "parameters"),
            input: text(&row, "input"),
            flow: optional_text(&row, "flow"),
        };
        Ok(Some((approval, row.get::<_, Option<bool>>("is_approved").is_some())))
    }

    async fn decide(&self, id: &str, is_approved: bool, note: &str) -> Result<bool> {
        let decide = "UPDATE approvals SET is_approved = $1, note = $2
                      WHERE id = $3 AND is_approved IS NULL AND expires_at > $4 RETURNING id";
        Ok(!self.query(decide, &[&is_approved, &escape(note), &escape(id), &now()]).await?.is_empty())
    }
}
