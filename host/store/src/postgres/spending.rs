//! Spending on PostgreSQL.

use std::time::Duration;

use async_trait::async_trait;

use super::Postgres;
use super::text::{escape, escape_optional, text};
use crate::spending::{SPENT, totals};
use crate::{Filter, Owner, Result, Spending, Spent, ago, bigint};

/// Rows are locked in one order, so that two replicas cannot deadlock.
const ADD: &str = "
    WITH added (caller, user_name, hour, input, output) AS (SELECT * FROM unnest($1, $2, $3, $4, $5)),
    by_user AS (
        INSERT INTO user_spending AS old (caller, user_name, hour, input, output)
        SELECT caller, user_name, hour, sum(input), sum(output) FROM added GROUP BY 1, 2, 3 ORDER BY 1, 2, 3
        ON CONFLICT (user_name, caller, hour)
        DO UPDATE SET input = old.input + excluded.input, output = old.output + excluded.output
    )
    INSERT INTO spending AS old (caller, hour, input, output)
    SELECT caller, hour, sum(input), sum(output) FROM added GROUP BY 1, 2 ORDER BY 1, 2
    ON CONFLICT (caller, hour) DO UPDATE SET input = old.input + excluded.input, output = old.output + excluded.output";

#[async_trait]
impl Spending for Postgres {
    async fn add_spending(&self, amounts: Vec<(i64, Spent)>) -> Result<()> {
        let (hours, amounts): (Vec<_>, Vec<_>) = amounts.into_iter().unzip();
        let callers = Vec::from_iter(amounts.iter().map(|it| escape(&it.caller)));
        let users = Vec::from_iter(amounts.iter().map(|it| escape_optional(&it.user).unwrap_or_default()));
        let (inputs, outputs): (Vec<_>, Vec<_>) =
            amounts.iter().map(|it| (bigint(it.input), bigint(it.output))).unzip();
        self.query(ADD, &[&callers, &users, &hours, &inputs, &outputs]).await.map(drop)
    }

    async fn spent(&self, owner: &Owner, since: [i64; 2]) -> Result<[u64; 2]> {
        let user = escape(owner.user.as_deref().unwrap_or_default());
        let row = self.query_one(SPENT, &[&escape(&owner.caller), &since[0], &user, &since[1]]).await?;
        Ok([row.get(0), row.get(1)].map(i64::unsigned_abs))
    }

    async fn spending(&self, filter: &Filter, by_user: bool) -> Result<Vec<Spent>> {
        let (since, until) = (filter.since.unwrap_or(0), filter.until.unwrap_or(i64::MAX));
        let [caller, user] = [&filter.caller, &filter.user].map(escape_optional);
        let rows = self.query(&totals(by_user), &[&since, &until, &caller, &user]).await?;
        let read = |row| Spent::of_row(text(row, "caller"), text(row, "user_name"), row.get(2), row.get(3));
        Ok(rows.iter().map(read).collect())
    }

    async fn expire_spending(&self, keep: Duration) -> Result<()> {
        for table in ["spending", "user_spending"] {
            let old = format!("SELECT ctid FROM {table} WHERE hour < $1 LIMIT 1000 FOR UPDATE SKIP LOCKED");
            let expire = format!("DELETE FROM {table} WHERE ctid = ANY (ARRAY({old})) RETURNING true");
            while !self.query(&expire, &[&ago(keep)]).await?.is_empty() {}
        }
        Ok(())
    }
}
