//! A stand-in for Anthropic's API that answers at once, so that only the gateway takes time.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::serve;
use crate::Result;

pub(crate) const FIRST_TOKEN: &str = "First";
pub(crate) const LAST_TOKEN: &str = "last.";
/// In a request, makes the model call `echo` until it has this many results.
pub(crate) const CALLS: (&str, usize) = ("Use tools.", 4);

pub(crate) struct Upstream {
    pub(crate) address: SocketAddr,
    /// While false, each stream waits after its first token.
    pub(crate) is_flowing: watch::Sender<bool>,
    _runtime: tokio::runtime::Runtime,
}

impl Upstream {
    pub(crate) fn start() -> Result<Self> {
        let (is_flowing, flow) = watch::channel(true);
        let route = axum::routing::post(move |request: String| async move { answer(&request, flow) });
        let (address, runtime) = serve(axum::Router::new().route("/v1/messages", route))?;
        Ok(Self { address, is_flowing, _runtime: runtime })
    }

    pub(crate) fn config(&self) -> String {
        format!("[upstreams.model]\napis = ['anthropic']\nbase_url = 'http://{}'\n", self.address)
    }
}

/// It searches the request's text, since parsing it would cost as much as what is measured.
fn answer(request: &str, mut flow: watch::Receiver<bool>) -> Response {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let id = COUNT.fetch_add(1, Relaxed);
    let message = |content: Value, stop_reason: Value| {
        let usage = json!({"input_tokens": 1, "output_tokens": 1});
        json!({"id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": "m", "content": content, "stop_reason": stop_reason, "usage": usage})
    };
    let tail = &request[request.floor_char_boundary(request.len().saturating_sub(4096))..];
    if tail.contains(CALLS.0) && tail.matches("\"tool_result\"").count() < CALLS.1 {
        let call =
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": "echo", "input": {"text": "hi"}});
        return axum::Json(message(json!([call]), "tool_use".into())).into_response();
    }
    let words = format!("{} {LAST_TOKEN}", " word".repeat(200));
    if !request[..request.floor_char_boundary(100)].contains("\"stream\":true") {
        let text = json!([{"type": "text", "text": format!("{FIRST_TOKEN}{words}")}]);
        return axum::Json(message(text, "end_turn".into())).into_response();
    }
    let delta = |text: &str| json!({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": text}});
    let encode = |events: &[Value]| {
        let event = |event: &Value| {
            format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or_default())
        };
        Ok::<String, Infallible>(events.iter().map(event).collect())
    };
    let first = encode(&[
        json!({"type": "message_start", "message": message(json!([]), Value::Null)}),
        json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
        delta(FIRST_TOKEN),
    ]);
    let rest = encode(&[
        delta(&words),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}}),
        json!({"type": "message_stop"}),
    ]);
    let rest = stream::once(async move {
        _ = flow.wait_for(|is_flowing| *is_flowing).await.map(drop);
        rest
    });
    ([("content-type", "text/event-stream")], Body::from_stream(stream::iter([first]).chain(rest)))
        .into_response()
}
