//! Conversations on PostgreSQL.

use std::time::Duration;

use async_trait::async_trait;
use tokio_postgres::Row;

use super::Postgres;
use super::statement::Parameter;
use super::text::{escape, escape_optional, optional_text, text};
use crate::conversations::{
    MAX_DIGESTS, MAX_KNOWN_BYTES, check_digests, conversation_key, join_newest, split,
};
use crate::{Conversations, Owner, Raise, Result, StoredMarks, ago, bigint, now};

/// This skips a row that is locked, since that one is being used.
const EXPIRE_CURRENT: &str = "
    DELETE FROM current_conversations WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM current_conversations WHERE used_at <= $1 LIMIT 256 FOR UPDATE SKIP LOCKED
    )) RETURNING true";

#[async_trait]
impl Conversations for Postgres {
    async fn current_conversation(&self, owner: &Owner, fresh: &str, idle: Duration) -> Result<String> {
        let (user, key) = (owner.user_hash().unwrap_or_default(), conversation_key(&owner.caller, fresh));
        let values: [&dyn Parameter; _] =
            [&user, &escape(&owner.caller), &escape(fresh), &key, &now(), &ago(idle)];
        Ok(text(
            &self.query_one("SELECT conversations_current($1, $2, $3, $4, $5, $6) AS id", &values).await?,
            "id",
        ))
    }

    async fn raise_marks(&self, raise: Raise) -> Result<bool> {
        let Raise { owner, conversation, marks, is_lasting, is_durable, max_conversations } = &raise;
        let (key, caller, user) =
            (conversation_key(&owner.caller, conversation), escape(&owner.caller), owner.user_hash());
        let [untrusted, private] = [&marks.untrusted, &marks.private].map(escape_optional);
        let (now, max) = (now(), bigint(*max_conversations));
        let values: [&dyn Parameter; _] =
            [&key, &caller, &user, &untrusted, &private, is_lasting, &now, &max, is_durable];
        Ok(self
            .query_one("SELECT conversations_raise($1, $2, $3, $4, $5, $6, $7, $8, $9)", &values)
            .await?
            .get(0))
    }

    async fn marks(&self, caller: &str, conversation: &str) -> Result<StoredMarks> {
        let find = "SELECT untrusted, private FROM marks WHERE conversation = $1";
        let found = self.query(find, &[&conversation_key(caller, conversation)]).await?;
        Ok(found.first().map(read_marks).unwrap_or_default())
    }

    async fn learn(&self, owner: &Owner, conversation: &str, digests: Vec<String>) -> Result<()> {
        check_digests(&digests)?;
        if digests.is_empty() {
            return Ok(());
        }
        let (user, key) =
            (owner.user_hash().unwrap_or_default(), conversation_key(&owner.caller, conversation));
        let (caller, list) = (escape(&owner.caller), join_newest(digests.iter().map(String::as_str)));
        let values: [&dyn Parameter; _] =
            [&user, &key, &caller, &list, &now(), &bigint(MAX_DIGESTS), &MAX_KNOWN_BYTES];
        self.query("SELECT FROM conversations_learn($1, $2, $3, $4, $5, $6, $7)", &values).await.map(drop)
    }

    async fn known(&self, owner: &Owner, conversation: &str) -> Result<Vec<String>> {
        let (user, key) =
            (owner.user_hash().unwrap_or_default(), conversation_key(&owner.caller, conversation));
        let find = "SELECT digests FROM known WHERE user_hash = $1 AND conversation = $2";
        let found = self.query(find, &[&user, &key]).await?;
        Ok(found.iter().flat_map(|row| split(row.get(0))).map(String::from).collect())
    }

    async fn expire_conversations(&self, keep: Duration, idle: Duration) -> Result<()> {
        let (written_since, used_since) = (ago(keep), ago(idle));
        while !self.query(EXPIRE_CURRENT, &[&used_since]).await?.is_empty() {}
        for row in self.query("SELECT caller FROM conversation_usage", &[]).await? {
            let (expire, caller) = ("SELECT conversations_expire($1, $2)", row.get::<_, &str>(0));
            while self.query_one(expire, &[&caller, &written_since]).await?.get::<_, bool>(0) {}
        }
        Ok(())
    }
}

fn read_marks(row: &Row) -> StoredMarks {
    StoredMarks { untrusted: optional_text(row, "untrusted"), private: optional_text(row, "private") }
}
