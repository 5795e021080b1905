//! A PostgreSQL database, which replicas share. Every operation is one statement.

mod approvals;
mod audit;
mod connecting;
mod conversations;
mod erasure;
mod import;
mod journal;
mod key_value;
mod oauth_tokens;
mod schema;
mod spending;
mod statement;
mod text;

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use deadpool_postgres::{Manager, Object, Pool, PoolError};
use tokio::time::{Instant, timeout_at};
use tokio_postgres::config::SslMode;
use tokio_postgres::{NoTls, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

pub use self::import::Imported;
use self::statement::Parameter;
use crate::{Result, StoreError};

const CONNECTIONS: usize = 16;
/// The time allowed for getting a connection and an answer, together.
const TIME_LIMIT: Duration = Duration::from_secs(10);
const PROBE_INTERVAL: Duration = Duration::from_millis(250);

/// Gives a row if any plugin has ever stored anything. A user's row of `kv_usage` goes with the user's last key.
const ANY_STORAGE: &str = "SELECT FROM kv_usage UNION ALL SELECT FROM kv_users LIMIT 1";

/// A pool of connections to one database. It connects again by itself.
#[derive(Clone)]
pub struct Postgres {
    pool: Pool,
    /// Set while the server does not answer. Operations then fail at once, since each would otherwise hold its call's
    /// slot for the whole time limit.
    is_silent: Arc<AtomicBool>,
}

impl Postgres {
    /// Connects to a `postgres://` URL, and brings the database to the current schema. No error quotes the URL.
    pub async fn open(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        let postgres = Self::new(url, ca_file)?;
        let first = connection(&postgres.pool, Instant::now() + TIME_LIMIT).await;
        let first = first.map_err(|error| StoreError::Connect(error.to_string()))?;
        schema::migrate(Object::take(first)).await?;
        Ok(postgres)
    }

    /// Makes the pool, and does not connect yet.
    pub(crate) fn new(url: &str, ca_file: Option<&Path>) -> Result<Self> {
        let (config, tls) =
            connecting::parse(url, &|name| std::env::var(name).ok()).map_err(StoreError::Connect)?;
        let manager = if config.get_ssl_mode() == SslMode::Disable {
            Manager::new(config, NoTls)
        } else {
            Manager::new(config, MakeRustlsConnect::new(tls.client(ca_file).map_err(StoreError::Connect)?))
        };
        let pool = Pool::builder(manager).max_size(CONNECTIONS).build();
        let pool = pool.map_err(|error| StoreError::Connect(error.to_string()))?;
        Ok(Self { pool, is_silent: Arc::default() })
    }

    /// Whether any plugin has ever written to its storage.
    pub(crate) async fn has_held_storage(&self) -> Result<bool> {
        Ok(!self.query(ANY_STORAGE, &[]).await?.is_empty())
    }

    pub(crate) async fn holds_storage_of(&self, plugin: &str) -> Result<bool> {
        let has_schema = self.query_one("SELECT to_regclass('kv_usage') IS NOT NULL", &[]).await?.get(0);
        let any = "SELECT FROM kv_usage WHERE plugin = $1 AND size > 0 LIMIT 1";
        Ok(has_schema && !self.query(any, &[&plugin]).await?.is_empty())
    }

    async fn query(&self, sql: &str, parameters: &[&dyn Parameter]) -> Result<Vec<Row>> {
        if self.is_silent.load(Relaxed) {
            return Err(QueryError::Silence.into());
        }
        let answer = ask(&self.pool, sql, parameters).await;
        if matches!(answer, Err(QueryError::Silence)) && !self.is_silent.swap(true, Relaxed) {
            tokio::spawn(self.clone().wait_for_an_answer());
        }
        Ok(answer?)
    }

    async fn query_one(&self, sql: &str, parameters: &[&dyn Parameter]) -> Result<Row> {
        let row = self.query(sql, parameters).await?.pop();
        row.ok_or_else(|| StoreError::Query("it gave no row".into()))
    }

    async fn wait_for_an_answer(self) {
        while Arc::strong_count(&self.is_silent) > 1 {
            // After a failover the idle connections are dead too, and each would take the time limit to show it.
            self.pool.retain(|_, _| false);
            if !matches!(ask(&self.pool, "SELECT", &[]).await, Err(QueryError::Silence)) {
                break;
            }
            tokio::time::sleep(PROBE_INTERVAL).await;
        }
        self.is_silent.store(false, Relaxed);
    }
}

#[derive(Debug, thiserror::Error)]
enum QueryError {
    #[error("it did not answer within {TIME_LIMIT:?}")]
    Silence,
    #[error("{}", describe(.0))]
    Failed(tokio_postgres::Error),
    #[error(transparent)]
    Pool(PoolError),
}

impl From<QueryError> for StoreError {
    fn from(error: QueryError) -> Self {
        Self::Query(error.to_string().into())
    }
}

async fn connection(pool: &Pool, deadline: Instant) -> Result<Object, QueryError> {
    timeout_at(deadline, pool.get()).await.map_err(|_| QueryError::Silence)?.map_err(|error| match error {
        PoolError::Backend(error) => QueryError::Failed(error),
        error => QueryError::Pool(error),
    })
}

async fn ask(pool: &Pool, sql: &str, parameters: &[&dyn Parameter]) -> Result<Vec<Row>, QueryError> {
    let deadline = Instant::now() + TIME_LIMIT;
    let client = connection(pool, deadline).await?;
    let answer = timeout_at(deadline, statement::run(&client, sql, parameters)).await;
    let answer = answer.map_or(Err(QueryError::Silence), |answer| answer.map_err(QueryError::Failed));
    if answer.is_err() {
        // The connection may be stuck, or lead to a server that is no longer the primary.
        drop(Object::take(client));
    }
    answer
}

/// Describes an error without the server's details, which can quote a row.
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}{}", connecting::advice(cause).unwrap_or_default()),
        (None, None) => error.to_string(),
    }
}
