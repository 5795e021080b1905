//! Reports each round, as a span and to an observer.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use toolcell_wire::token_counts;
use tracing::Span;
use tracing::field::Empty;

use crate::failure::Result;

const MAX_MODEL_BYTES: usize = 128;

/// One round: a request to an upstream and its reply, with any retries.
#[derive(Debug, Default)]
pub struct RoundRecord<'a> {
    /// The upstream's name in the config.
    pub upstream: &'a str,
    /// Whether this is the first round of its request.
    pub is_first: bool,
    /// `ok`, `error`, or `cancelled` if its client went away.
    pub outcome: &'static str,
    /// The time until the reply had ended.
    pub duration: Duration,
    /// Input tokens, cached ones included.
    pub input_tokens: u64,
    /// Output tokens, thinking included.
    pub output_tokens: u64,
}

pub(crate) type OnRound = OnceLock<Box<dyn Fn(&RoundRecord<'_>) + Send + Sync>>;

/// A round that is under way. It reports when dropped, so that a cancelled one does too.
pub(crate) struct RoundMeter<'a> {
    pub(crate) span: Span,
    observer: &'a OnRound,
    started: Instant,
    record: RoundRecord<'a>,
}

impl<'a> RoundMeter<'a> {
    pub(crate) fn start(
        observer: &'a OnRound,
        upstream: &'a str,
        model: &str,
        number: usize,
        is_first: bool,
    ) -> Self {
        let span = tracing::info_span!(
            "round",
            otel.name = format!("round {upstream}"),
            otel.kind = "client",
            otel.status_code = Empty,
            gen_ai.operation.name = "chat",
            gen_ai.request.model = &model[..model.floor_char_boundary(MAX_MODEL_BYTES)],
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            toolcell.upstream = upstream,
            toolcell.round = number as i64,
            toolcell.outcome = Empty,
        );
        let record = RoundRecord { upstream, is_first, outcome: "cancelled", ..RoundRecord::default() };
        Self { span, observer, started: Instant::now(), record }
    }

    pub(crate) fn end(mut self, reply: &Result<Value>) {
        let Ok(reply) = reply else {
            self.record.outcome = "error";
            self.span.record("otel.status_code", "error");
            return;
        };
        let (input, output) = token_counts(reply);
        (self.record.outcome, self.record.input_tokens, self.record.output_tokens) = ("ok", input, output);
        self.span.record("gen_ai.usage.input_tokens", input as i64);
        self.span.record("gen_ai.usage.output_tokens", output as i64);
    }
}

impl Drop for RoundMeter<'_> {
    fn drop(&mut self) {
        self.record.duration = self.started.elapsed();
        self.span.record("toolcell.outcome", self.record.outcome);
        if let Some(observer) = self.observer.get() {
            observer(&self.record);
        }
    }
}
