//! Reports each round, as a span and to an observer.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use toolcell_policy::Upstream;
use toolcell_wire::{Format, token_counts};
use tracing::Span;
use tracing::field::Empty;

use crate::failure::Result;

const MAX_NAME_BYTES: usize = 128;
const OUTPUT_LIMITS: [&str; 3] = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
/// Each attribute, and where Messages, Chat and Responses have its count.
const TOKEN_DETAILS: [(&str, [&str; 3]); 3] = [
    (
        "gen_ai.usage.cache_read.input_tokens",
        [
            "/usage/cache_read_input_tokens",
            "/usage/prompt_tokens_details/cached_tokens",
            "/usage/input_tokens_details/cached_tokens",
        ],
    ),
    (
        "gen_ai.usage.cache_write.input_tokens",
        [
            "/usage/cache_creation_input_tokens",
            "/usage/prompt_tokens_details/cache_write_tokens",
            "/usage/input_tokens_details/cache_write_tokens",
        ],
    ),
    (
        "gen_ai.usage.reasoning.output_tokens",
        [
            "/usage/output_tokens_details/thinking_tokens",
            "/usage/completion_tokens_details/reasoning_tokens",
            "/usage/output_tokens_details/reasoning_tokens",
        ],
    ),
];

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
    /// The upstream's API, which need not be the client's.
    pub(crate) api: Format,
    /// The upstream's own name for the model.
    pub(crate) model: &'b str,
    pub(crate) conversation: &'b str,
    /// Counts from 1 within the client's request.
    pub(crate) number: usize,
    pub(crate) is_first: bool,
    pub(crate) is_streamed: bool,
    pub(crate) is_structured: bool,
    /// The top-level fields that the upstream gets. Only a few numbers are read, and only with a tracer.
    pub(crate) fields: &'b Value,
}

impl<'a> RoundMeter<'a> {
    pub(crate) fn start(observer: &'a OnRound, request: &RoundRequest<'a, '_>) -> Self {
        let RoundRequest { upstream, api, model, is_first, fields, .. } = *request;
        // The macro evaluates its fields only if there is a tracer.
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
            gen_ai.request.stream = request.is_streamed.then_some(true),
            gen_ai.request.max_tokens = OUTPUT_LIMITS.iter().find_map(|key| fields[key].as_i64()),
            gen_ai.request.choice.count = fields["n"].as_i64().filter(|count| *count != 1),
            gen_ai.request.seed = fields["seed"].as_i64(),
            gen_ai.request.top_k = fields["top_k"].as_i64(),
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

    pub(crate) fn end(mut self, reply: &Result<Value>) {
        match reply {
            Ok(reply) => {
                self.record.outcome = "ok";
                (self.record.input_tokens, self.record.output_tokens) = token_counts(reply);
                self.describe(reply);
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
    fn describe(&self, reply: &Value) {
        let span = &self.span;
        if span.is_disabled() {
            return;
        }
        span.record("gen_ai.response.id", reply["id"].as_str().map(cut));
        span.record("gen_ai.response.model", reply["model"].as_str().map(cut));
        let first =
            |pointers: &[&str]| pointers.iter().find_map(|at| reply.pointer(at).filter(|it| !it.is_null()));
        let reason =
            first(&["/stop_reason", "/choices/0/finish_reason", "/incomplete_details/reason", "/status"]);
        span.record("gen_ai.response.finish_reasons", reason.and_then(Value::as_str).map(cut));
        // OTLP's integers are signed.
        span.record("gen_ai.usage.input_tokens", self.record.input_tokens as i64);
        span.record("gen_ai.usage.output_tokens", self.record.output_tokens as i64);
        for (attribute, pointers) in TOKEN_DETAILS {
            span.record(attribute, first(&pointers).and_then(Value::as_i64).filter(|count| *count > 0));
        }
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
