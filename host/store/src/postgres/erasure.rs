//! Erases a user on PostgreSQL, in steps that each stay within the time limit.

use std::collections::BTreeSet;

use async_trait::async_trait;

use super::Postgres;
use super::statement::Parameter;
use super::text::{escape, text};
use crate::erasure::UserRecords;
use crate::owner::{KeySpace, user_hash};
use crate::{Erased, Erasure, Namespace, Owner, Result};

/// Takes the user's name and its hash.
const CALLERS: &str = "
    SELECT caller FROM approvals WHERE user_name = $1
    UNION SELECT caller FROM user_spending WHERE user_name = $1
    UNION SELECT caller FROM kv_users, LATERAL (
        SELECT FROM kv_usage WHERE plugin = kv_users.plugin AND caller = kv_users.caller || '/' || $2 LIMIT 1
    ) stored
    UNION SELECT caller FROM marks WHERE untrusted_by = $2 OR private_by = $2
    UNION SELECT caller FROM known WHERE user_hash = $2
    UNION SELECT caller FROM current_conversations WHERE user_hash = $2";

/// Takes the range of the user's keys.
const NAMESPACES: &str = "
    SELECT caller FROM journal_usage, LATERAL (
        SELECT FROM journal WHERE caller = journal_usage.caller AND key >= $1 AND key < $2 LIMIT 1
    ) stored";

#[async_trait]
impl Erasure for Postgres {
    async fn callers_with(&self, user: &str) -> Result<BTreeSet<String>> {
        let (mut callers, [first, end]) =
            (UserRecords::new(None, user).callers(self).await?, KeySpace::range(user));
        let rows = self.query(CALLERS, &[&escape(user), &user_hash(user)]).await?;
        callers.extend(rows.iter().map(|row| text(row, "caller")));
        let namespaces = self.query(NAMESPACES, &[&first, &end]).await?;
        callers.extend(namespaces.iter().map(|row| Namespace::caller_in(&text(row, "caller")).to_owned()));
        Ok(callers)
    }

    async fn erase(&self, caller: &str, user: &str) -> Result<Erased> {
        let remove_approvals = "DELETE FROM approvals WHERE caller = $1 AND user_name = $2 RETURNING id";
        let erase_conversations = "SELECT conversations_erase($1, $2)";
        let remove_spending = "DELETE FROM user_spending WHERE caller = $1 AND user_name = $2 RETURNING true";
        Ok(Erased {
            hours_of_spending: self.query(remove_spending, &[&escape(caller), &escape(user)]).await?.len(),
            keys: self.erase_storage(caller, user).await?,
            journal_entries: self.erase_journal(caller, user).await?,
            approvals: self.query(remove_approvals, &[&escape(caller), &escape(user)]).await?.len(),
            records: self.erase_records(caller, user).await?,
            conversations: self.erase_all(erase_conversations, &[&escape(caller), &user_hash(user)]).await?,
        })
    }

    /// The server's files are out of the host's reach.
    async fn scrub(&self) -> Result<()> {
        Ok(())
    }
}

impl Postgres {
    async fn erase_storage(&self, caller: &str, user: &str) -> Result<usize> {
        let owner = Owner { caller: caller.into(), user: Some(user.into()) }.into_storage_name();
        let mut count = 0;
        for row in self.query("SELECT plugin FROM kv_users WHERE caller = $1", &[&caller]).await? {
            count += self.erase_all("SELECT kv_erase($1, $2)", &[&row.get::<_, &str>(0), &&*owner]).await?;
        }
        Ok(count)
    }

    async fn erase_journal(&self, caller: &str, user: &str) -> Result<usize> {
        let ([first, end], mut count) = (KeySpace::range(user), 0);
        for row in self.query(NAMESPACES, &[&first, &end]).await? {
            let name: &str = row.get(0);
            if Namespace::caller_in(name) == escape(caller) {
                count += self.erase_all("SELECT journal_erase($1, $2, $3)", &[&name, &first, &end]).await?;
            }
        }
        Ok(count)
    }

    async fn erase_records(&self, caller: &str, user: &str) -> Result<usize> {
        let (mut pages, mut count) = (UserRecords::new(Some(caller), user), 0);
        while let Some(ids) = pages.next_ids(self).await? {
            let erase = "SELECT audit_erase($1, $2) FROM audit_exclude_writers()";
            count += self.erase_some(erase, &[&escape(caller), &ids]).await?;
        }
        Ok(count)
    }

    /// Repeats `step` until it erases nothing, and gives how much it erased in all.
    async fn erase_all(&self, step: &str, parameters: &[&dyn Parameter]) -> Result<usize> {
        let mut total = 0;
        while let count @ 1.. = self.erase_some(step, parameters).await? {
            total += count;
        }
        Ok(total)
    }

    async fn erase_some(&self, step: &str, parameters: &[&dyn Parameter]) -> Result<usize> {
        Ok(self.query_one(step, parameters).await?.get::<_, i64>(0) as usize)
    }
}
