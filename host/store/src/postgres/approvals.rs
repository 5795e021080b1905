//! Approvals on PostgreSQL.

use async_trait::async_trait;

use super::Postgres;
use super::statement::Parameter;
use super::text::{escape, escape_optional, optional_text, text};
use crate::{Approval, Approvals, Decision, Result, bigint, now};

#[async_trait]
impl Approvals for Postgres {
    async fn ask(
        &self,
        fingerprint: String,
        approval: Approval,
        max_pending: usize,
    ) -> Result<Option<String>> {
        let Approval { id, caller, tool, digest, asked_at, expires_at, parameters, input } = &approval;
        let [id, fingerprint, caller, tool, digest, input] =
            [id, &fingerprint, caller, tool, digest, input].map(|text| escape(text));
        let (now, limit, parameters) = (now(), bigint(max_pending), escape_optional(parameters));
        let ask = "SELECT approvals_ask($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) AS id";
        let values: [&dyn Parameter; _] = [
            &now,
            &limit,
            &id,
            &fingerprint,
            &caller,
            &tool,
            &digest,
            asked_at,
            expires_at,
            &parameters,
            &input,
        ];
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

    async fn approval(&self, id: &str) -> Result<Option<(Approval, bool)>> {
        let find = "SELECT * FROM approvals WHERE id = $1 AND is_approved IS NOT FALSE AND expires_at > $2";
        let Some(row) = self.query(find, &[&escape(id), &now()]).await?.pop() else { return Ok(None) };
        let approval = Approval {
            id: text(&row, "id"),
            caller: text(&row, "caller"),
            tool: text(&row, "tool"),
            digest: text(&row, "digest"),
            asked_at: row.get("asked_at"),
            expires_at: row.get("expires_at"),
            parameters: optional_text(&row, "parameters"),
            input: text(&row, "input"),
        };
        Ok(Some((approval, row.get::<_, Option<bool>>("is_approved").is_some())))
    }

    async fn decide(&self, id: &str, is_approved: bool, note: &str) -> Result<bool> {
        let decide = "UPDATE approvals SET is_approved = $1, note = $2
                      WHERE id = $3 AND is_approved IS NULL AND expires_at > $4 RETURNING id";
        Ok(!self.query(decide, &[&is_approved, &escape(note), &escape(id), &now()]).await?.is_empty())
    }
}
