//! Many calls at once, each on its own connection.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;

use super::{Call, Client};
use crate::Result;

/// Connections that are open and have sent nothing yet.
pub(crate) struct Burst(Vec<Client>);

/// How a burst's calls ended.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) succeeded: usize,
    /// By error code. Calls that had not ended in time are `unanswered`.
    failed: BTreeMap<String, usize>,
    /// From the first request to the last reply.
    pub(crate) time: Duration,
}

impl Burst {
    pub(crate) async fn connect(address: SocketAddr, calls: usize) -> Result<Self> {
        let mut clients = Vec::new();
        for _ in 0..calls {
            let mut client = Client::connect(address).await?;
            // The reply shows that the host has accepted the connection, so its backlog never fills.
            client.ask(&super::get("/healthz"), "").await?;
            clients.push(client);
        }
        Ok(Self(clients))
    }

    /// Sends `call` to `/v1/tools` on every connection. A call may fail, but a success must be what is expected.
    pub(crate) async fn send(self, call: &Call, patience: Duration) -> Result<Tally> {
        let ask = |mut client: Client| async move {
            let reply = client.ask(&call.request, "").await?;
            if reply.contains(&call.expected) && reply.contains("\"is_error\":false") {
                return Ok(None);
            }
            match serde_json::from_str::<Value>(reply)?["error"]["code"].as_str() {
                Some(code) => Result::Ok(Some(code.to_owned())),
                None => Err(format!("no {} in {reply:.500}", call.expected).into()),
            }
        };
        let mut calls: FuturesUnordered<_> = self.0.into_iter().map(ask).collect();
        let (mut tally, started) = (Tally::default(), Instant::now());
        while let Ok(Some(ended)) = tokio::time::timeout_at((started + patience).into(), calls.next()).await {
            match ended? {
                None => tally.succeeded += 1,
                Some(code) => *tally.failed.entry(code).or_default() += 1,
            }
        }
        tally.time = started.elapsed();
        if !calls.is_empty() {
            tally.failed.insert("unanswered".to_owned(), calls.len());
        }
        Ok(tally)
    }
}

impl Tally {
    /// Such as "968 overloaded".
    pub(crate) fn others(&self) -> String {
        let counts: Vec<_> = self.failed.iter().map(|(code, count)| format!("{count} {code}")).collect();
        if counts.is_empty() { "None".to_owned() } else { counts.join(", ") }
    }
}
