//! Spending on SQLite.

use std::time::Duration;

use async_trait::async_trait;
use rusqlite::{Connection, params};

use super::{Sqlite, transact};
use crate::spending::{SPENT, totals};
use crate::{Filter, Owner, Result, Spending, Spent, ago, bigint};

const ADD_TO_CALLER: &str = "
    INSERT INTO spending (caller, hour, input, output) VALUES (?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET input = input + excluded.input, output = output + excluded.output";
const ADD_TO_USER: &str = "
    INSERT INTO user_spending (caller, hour, input, output, user_name) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT DO UPDATE SET input = input + excluded.input, output = output + excluded.output";

#[async_trait]
impl Spending for Sqlite {
    async fn add_spending(&self, amounts: Vec<(i64, Spent)>) -> Result<()> {
        let add = move |connection: &Connection| {
            amounts.iter().try_for_each(|(hour, Spent { caller, user, input, output })| {
                let (user, input, output) =
                    (user.as_deref().unwrap_or_default(), bigint(*input), bigint(*output));
                connection.prepare_cached(ADD_TO_CALLER)?.execute(params![caller, hour, input, output])?;
                connection
                    .prepare_cached(ADD_TO_USER)?
                    .execute(params![caller, hour, input, output, user])?;
                Ok(())
            })
        };
        // A round waits for this write, so it does not wait for the disk. Only a power cut could lose it.
        self.run(move |connection| transact(connection, false, add)).await
    }

    async fn spent(&self, owner: &Owner, since: [i64; 2]) -> Result<[u64; 2]> {
        let Owner { caller, user } = owner.clone();
        self.run(move |connection| {
            let values = params![&*caller, since[0], user.as_deref().unwrap_or_default(), since[1]];
            let sums =
                connection.prepare_cached(SPENT)?.query_one(values, |row| Ok([row.get(0)?, row.get(1)?]))?;
            Ok(sums.map(i64::unsigned_abs))
        })
        .await
    }

    async fn spending(&self, filter: &Filter, by_user: bool) -> Result<Vec<Spent>> {
        let Filter { caller, user, since, until, .. } = filter.clone();
        self.run(move |connection| {
            let values = params![since.unwrap_or(0), until.unwrap_or(i64::MAX), caller, user];
            let mut statement = connection.prepare(&totals(by_user))?;
            let rows = statement.query_map(values, |row| {
                Ok(Spent::of_row(row.get(0)?, row.get(1)?, row.get(2)?, row.get(3)?))
            })?;
            Ok(rows.collect::<rusqlite::Result<_>>()?)
        })
        .await
    }

    async fn expire_spending(&self, keep: Duration) -> Result<()> {
        for table in ["spending", "user_spending"] {
            let expire = move |connection: &Connection| {
                let old = format!("SELECT rowid FROM {table} WHERE hour < ? LIMIT 1000");
                connection.execute(&format!("DELETE FROM {table} WHERE rowid IN ({old})"), [ago(keep)])
            };
            while self.run(move |connection| transact(connection, false, expire)).await? > 0 {}
        }
        Ok(())
    }
}
