//! A stand-in for model APIs that answers at once, so that only the gateway takes time.
//!
//! It searches a request's text, since parsing it would cost as much as what is measured.

mod chat;
mod messages;

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::watch;

use super::serve;
use crate::Result;

pub(crate) const FIRST_TOKEN: &str = "First";
pub(crate) const LAST_TOKEN: &str = "last.";
/// In a Messages request, makes the model call `echo` until it has this many results.
pub(crate) const CALLS: (&str, usize) = ("Use tools.", 4);
/// The model that is served only through Anthropic's Messages API.
pub(crate) const MESSAGES_MODEL: &str = "m";
/// The model that is served only through OpenAI's Chat API.
pub(crate) const CHAT_MODEL: &str = "c";
/// A reply's input tokens follow the size of its request, so a client can tell that its history arrived.
pub(crate) const BYTES_PER_TOKEN: usize = 4;

pub(crate) struct Upstream {
    pub(crate) address: SocketAddr,
    /// While false, each stream waits after its first token.
    pub(crate) is_flowing: watch::Sender<bool>,
    _runtime: tokio::runtime::Runtime,
}

impl Upstream {
    pub(crate) fn start() -> Result<Self> {
        let (is_flowing, flow) = watch::channel(true);
        let route = |answer: fn(&Request) -> Answer| {
            let flow = flow.clone();
            axum::routing::post(move |body: String| async move { answer(&Request::new(&body)).send(flow) })
        };
        let router = axum::Router::new()
            .route("/v1/messages", route(messages::answer))
            .route("/v1/chat/completions", route(chat::answer));
        let (address, runtime) = serve(router)?;
        Ok(Self { address, is_flowing, _runtime: runtime })
    }

    pub(crate) fn config(&self) -> String {
        let table = |api: &str, model: &str| {
            let url = format!("http://{}", self.address);
            format!("[upstreams.{api}]\napis = ['{api}']\nbase_url = '{url}'\nmodels = ['{model}']\n")
        };
        table("anthropic", MESSAGES_MODEL) + &table("openai-chat", CHAT_MODEL)
    }
}

/// The text of every reply that calls no tool.
pub(crate) fn reply_text() -> String {
    format!("{FIRST_TOKEN}{}", later_tokens())
}

fn later_tokens() -> String {
    format!("{} {LAST_TOKEN}", " word".repeat(200))
}

struct Request<'a> {
    body: &'a str,
    /// Makes the ids in the reply unique.
    number: u64,
    is_streamed: bool,
    input_tokens: usize,
}

impl<'a> Request<'a> {
    fn new(body: &'a str) -> Self {
        const KEY: &str = "\"stream\":";
        static COUNT: AtomicU64 = AtomicU64::new(0);
        // The search always runs to the end, so that it costs the same wherever a gateway puts the key.
        let key = memchr::memmem::find_iter(body.as_bytes(), KEY).last();
        Self {
            body,
            number: COUNT.fetch_add(1, Relaxed),
            is_streamed: key.is_some_and(|start| body[start + KEY.len()..].trim_start().starts_with("true")),
            input_tokens: body.len() / BYTES_PER_TOKEN,
        }
    }
}

enum Answer {
    Whole(Value),
    /// Server-sent events: those up to the first token, and the rest.
    Streamed(String, String),
}

impl Answer {
    fn send(self, mut flow: watch::Receiver<bool>) -> Response {
        match self {
            Self::Whole(reply) => axum::Json(reply).into_response(),
            Self::Streamed(first, rest) => {
                let rest = stream::once(async move {
                    _ = flow.wait_for(|is_flowing| *is_flowing).await.map(drop);
                    rest
                });
                let parts = stream::iter([first]).chain(rest).map(Ok::<_, Infallible>);
                ([("content-type", "text/event-stream")], Body::from_stream(parts)).into_response()
            }
        }
    }
}
