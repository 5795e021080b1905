//! Runs one statement, and leaves nothing behind in the session.
//!
//! A pooler such as PgBouncer hands each transaction to any of its connections, which other clients use too.
//! So settings last for one transaction, and no statement is prepared under a name.

use std::borrow::Cow;

use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Row};

/// The server gives up a little before the host does, and soon frees the locks of a replica that stalls before its
/// commit. The functions count on seeing what others have committed, and a plan that is cached while a table is small
/// must still use its index once the table has grown.
const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = '8s';
                     SET LOCAL idle_in_transaction_session_timeout = '4s';
                     SET LOCAL enable_seqscan = off; SET LOCAL jit = off";

/// All three requests are queued at the first poll. So it takes one round trip, and a caller that is cancelled
/// leaves no transaction open.
pub(super) async fn run(
    client: &Client,
    sql: &str,
    parameters: &[&dyn Parameter],
) -> Result<Vec<Row>, Error> {
    let parameters = typed(parameters);
    let (begun, rows, committed) = tokio::join!(
        biased;
        client.batch_execute(BEGIN),
        client.query_typed(sql, &parameters),
        client.batch_execute("COMMIT"),
    );
    let rows = begun.and(rows)?;
    committed.map(|()| rows)
}

pub(super) fn typed<'a>(parameters: &[&'a dyn Parameter]) -> Vec<(&'a (dyn ToSql + Sync), Type)> {
    parameters.iter().map(|&parameter| (parameter as _, parameter.sql_type())).collect()
}

/// Each of `values` as a parameter of its own.
pub(super) fn each<T: Parameter>(values: &[T]) -> impl Iterator<Item = &dyn Parameter> {
    values.iter().map(|value| value as _)
}

/// A value that knows its SQL type, which saves asking the server for it.
pub(super) trait Parameter: ToSql + Sync {
    fn sql_type(&self) -> Type;
}

impl<T: SqlType + ToSql + Sync> Parameter for T {
    fn sql_type(&self) -> Type {
        T::ONE
    }
}

pub(super) trait SqlType {
    const ONE: Type;
    const ARRAY: Type;
}

macro_rules! sql_types {
    ($($(for<$inner:ident>)? ($rust:ty) => $one:expr, $array:expr;)*) => {$(
        impl$(<$inner: SqlType>)? SqlType for $rust {
            const ONE: Type = $one;
            const ARRAY: Type = $array;
        }
    )*};
}

sql_types! {
    (bool) => Type::BOOL, Type::BOOL_ARRAY;
    (i64) => Type::INT8, Type::INT8_ARRAY;
    (&str) => Type::TEXT, Type::TEXT_ARRAY;
    (String) => Type::TEXT, Type::TEXT_ARRAY;
    (Cow<'_, str>) => Type::TEXT, Type::TEXT_ARRAY;
    (&[u8]) => Type::BYTEA, Type::BYTEA_ARRAY;
    (Vec<u8>) => Type::BYTEA, Type::BYTEA_ARRAY;
    for<T> (&T) => T::ONE, T::ARRAY;
    for<T> (Option<T>) => T::ONE, T::ARRAY;
    for<T> (Vec<T>) => T::ARRAY, T::ARRAY;
}
