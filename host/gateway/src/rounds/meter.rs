//! Reports each round, as a span and to an observer.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use toolcell_policy::Upstream;
use toolcell_wire::{Reply, Request, Tokens};
use tracing::Span;
use tracing::field::Empty;

use crate::failure::Result;

const MAX_NAME_BYTES: usize = 128;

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

/// What a round asks of an upstream.
pub(crate) struct RoundRequest<'a, 'b> {
    pub(crate) upstream: &'a Upstream,
    /// The request as the upstream gets it.
    pub(crate) sent: &'b Request,
    pub(crate) conversation: &'b str,
    /// Counts from 1 within the client's request.
    pub(crate) number: usize,
    pub(crate) is_first: bool,
    pub(crate) is_structured: bool,
}

impl<'a> RoundMeter<'a> {
    pub(crate) fn start(observer: &'a OnRound, request: &RoundRequest<'a, '_>) -> Self {
        let RoundRequest { upstream, sent, is_first, .. } = *request;
        let (api, model) = (sent.format(), sent.model().unwrap_or_default());
        // The macro evaluates its fields only if there is a tracer.
        // It is read once, and only if the span is recorded.
        let sampling = std::cell::LazyCell::new(|| sent.sampling());
        let span = tracing::info_span!(
            "round",
            otel.name = format_args!("chat {}", cut(model)),
            otel.kind = "client",
            otel.status_code = Empty,
            error.type = Empty,
            server.address = upstream.server().0,
            server.port = i64::from(upstream.server().1),
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = upstream.provider(api),
            gen_ai.conversation.id = request.conversation,
            gen_ai.output.type = request.is_structured.then_some("json"),
            gen_ai.request.model = cut(model),
            gen_ai.request.stream = sent.is_streamed().then_some(true),
            gen_ai.request.max_tokens = sampling.max_tokens,
            gen_ai.request.seed = sampling.seed,
            gen_ai.request.top_k = sampling.top_k,
            gen_ai.request.temperature = sampling.temperature,
            gen_ai.request.top_p = sampling.top_p,
            gen_ai.response.time_to_first_chunk = Empty,
            gen_ai.response.id = Empty,
            gen_ai.response.model = Empty,
            gen_ai.response.finish_reasons = Empty,
            gen_ai.usage.input_tokens = Empty,
            gen_ai.usage.output_tokens = Empty,
            gen_ai.usage.cache_read.input_tokens = Empty,
            gen_ai.usage.cache_write.input_tokens = Empty,
            gen_ai.usage.reasoning.output_tokens = Empty,
            toolcell.upstream = upstream.name,
            toolcell.api = %api,
            toolcell.round = request.number as i64,
            toolcell.outcome = Empty,
        );
        let record = RoundRecord {
            upstream: &upstream.name,
            is_first,
            outcome: "cancelled",
            ..RoundRecord::default()
        };
        Self { span, observer, started: Instant::now(), record }
    }

    pub(crate) fn end(mut self, reply: &Result<Reply>) {
        match reply {
            Ok(reply) => {
                self.record.outcome = "ok";
                let tokens = reply.usage(reply.format()).tokens();
                (self.record.input_tokens, self.record.output_tokens) = (tokens.input, tokens.output);
                self.describe(reply, tokens);
            }
            Err(failure) => {
                self.record.outcome = "error";
                self.span.record("otel.status_code", "error");
                // The upstream's own code could be any text.
                self.span.record("error.type", failure.status.as_str());
            }
        }
    }

    /// Puts what a reply in any API says of itself on the span.
    fn describe(&self, reply: &Reply, tokens: Tokens) {
        let span = &self.span;
        if span.is_disabled() {
            return;
        }
        span.record("gen_ai.response.id", reply.id().map(cut));
        span.record("gen_ai.response.model", reply.model().map(cut));
        span.record("gen_ai.response.finish_reasons", reply.stop_reason().map(cut));
        // OTLP's integers are signed.
        span.record("gen_ai.usage.input_tokens", tokens.input as i64);
        span.record("gen_ai.usage.output_tokens", tokens.output as i64);
        let if_any = |count: u64| (count > 0).then_some(count as i64);
        span.record("gen_ai.usage.cache_read.input_tokens", if_any(tokens.cache_read));
        span.record("gen_ai.usage.cache_write.input_tokens", if_any(tokens.cache_write));
        span.record("gen_ai.usage.reasoning.output_tokens", if_any(tokens.reasoning));
    }
}

fn cut(name: &str) -> &str {
    &name[..name.floor_char_boundary(MAX_NAME_BYTES)]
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
