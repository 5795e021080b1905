//! Gateway streams that are held open after their first token.

use std::net::SocketAddr;
use std::ops::Range;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{Client, post};
use crate::Result;
use crate::stand_ins::{FIRST_TOKEN, LAST_TOKEN, MESSAGES_MODEL, Upstream};

/// Few enough for the host's listen backlog.
const OPENING_AT_ONCE: usize = 100;

pub(crate) struct Streams<'a> {
    upstream: &'a Upstream,
    clients: Vec<Client>,
}

impl<'a> Streams<'a> {
    /// One stream for each of `questions`. The gateway takes a question that it has seen for a retry.
    pub(crate) async fn open(
        host: SocketAddr,
        upstream: &'a Upstream,
        questions: Range<usize>,
    ) -> Result<Self> {
        upstream.is_flowing.send_replace(false);
        let opening = stream::iter(questions).map(|question| open_one(host, question));
        Ok(Self { upstream, clients: opening.buffer_unordered(OPENING_AT_ONCE).try_collect().await? })
    }

    /// Reads each stream to its end, and closes its connection.
    pub(crate) async fn finish(self) -> Result<()> {
        self.upstream.is_flowing.send_replace(true);
        let ending = self.clients.into_iter().map(|mut client| async move {
            client.read_until(LAST_TOKEN).await?;
            client.read_rest("message_stop").await.map(drop)
        });
        try_join_all(ending).await.map(drop)
    }
}

async fn open_one(host: SocketAddr, question: usize) -> Result<Client> {
    let messages = json!([{"role": "user", "content": question.to_string()}]);
    let body = json!({"stream": true, "model": MESSAGES_MODEL, "max_tokens": 999, "messages": messages});
    let mut client = Client::connect(host).await?;
    client.send(&post("/v1/messages", "", body)).await?;
    client.read_head().await?;
    client.read_until(FIRST_TOKEN).await?;
    Ok(client)
}
