//! The model tokens that callers and their users have spent, by the hour.

use std::time::Duration;

use async_trait::async_trait;

use crate::{Filter, Owner, Result};

/// Tokens that one caller spent for one user.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Spent {
    /// Empty for the local caller.
    pub caller: String,
    /// None for requests that named no user, and in a caller's total.
    pub user: Option<String>,
    /// Cached tokens included.
    pub input: u64,
    /// Thinking included.
    pub output: u64,
}

/// Where spending is counted. Times are milliseconds since 1970, and an hour counts by its start.
#[async_trait]
pub trait Spending: Send + Sync {
    /// Adds each amount to its hour, for its user and for its caller. It adds all or none.
    async fn add_spending(&self, amounts: Vec<(i64, Spent)>) -> Result<()>;

    /// The tokens that the owner's caller has spent from the first time on, and its user from the second.
    async fn spent(&self, owner: &Owner, since: [i64; 2]) -> Result<[u64; 2]>;

    /// Each caller's total, or each user's, by the `caller`, `user`, `since` and `until` of `filter`.
    async fn spending(&self, filter: &Filter, by_user: bool) -> Result<Vec<Spent>>;

    /// Removes the hours that began over `keep` ago.
    async fn expire_spending(&self, keep: Duration) -> Result<()>;
}

/// Takes the caller and its time, then the user and theirs. SQLite numbers parameters as they first appear.
pub(crate) const SPENT: &str = "
    SELECT (SELECT CAST(coalesce(sum(input + output), 0) AS bigint) FROM spending WHERE caller = $1 AND hour >= $2),
           (SELECT CAST(coalesce(sum(input + output), 0) AS bigint) FROM user_spending
            WHERE caller = $1 AND user_name = $3 AND hour >= $4)";

/// The query for [`Spending::spending`]. It takes the range of times, then the caller and the user or nulls.
pub(crate) fn totals(by_user: bool) -> String {
    let (table, user) =
        if by_user { ("user_spending", "user_name") } else { ("spending", "CAST('' AS text)") };
    format!(
        "SELECT caller, {user} AS user_name, CAST(sum(input) AS bigint), CAST(sum(output) AS bigint) FROM {table}
         WHERE hour >= $1 AND hour < $2 AND caller = coalesce($3, caller) AND {user} = coalesce($4, {user})
         GROUP BY 1, 2 ORDER BY 1, 2"
    )
}

impl Spent {
    pub(crate) fn of_row(caller: String, user: String, input: i64, output: i64) -> Self {
        let user = Some(user).filter(|user| !user.is_empty());
        Self { caller, user, input: input.unsigned_abs(), output: output.unsigned_abs() }
    }
}
