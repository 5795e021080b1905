//! The log and the traces, as the environment sets them up.

mod json;
mod spans;
mod traces;

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, bail};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use toolcell_engine::escape_hidden;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::{self, Layer, SubscriberExt};

use self::spans::Spans;
use crate::Result;

const FORMAT: &str = "TOOLCELL_LOG_FORMAT";
/// For how long a collector may hold up the exit.
const MAX_FLUSH: Duration = Duration::from_secs(3);

/// Dropping this exports the spans that are left.
pub(crate) struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Call it outside the async runtime, since the exporter blocks.
    pub(crate) fn start(may_trace: bool) -> Result<Self> {
        let level = variable("TOOLCELL_LOG").map_or(Ok(LevelFilter::INFO), |level| level.parse());
        let level = level.context("TOOLCELL_LOG must be off, error, warn, info or debug")?;
        let log = Log::new()?;
        let provider = if may_trace { traces::provider()? } else { None };
        // Without a tracer no span is made.
        let span_level = if provider.is_some() { LevelFilter::INFO } else { LevelFilter::OFF };
        let wanted =
            filter_fn(move |it| is_ours(it) && *it.level() <= if it.is_event() { level } else { span_level });
        let registry =
            tracing_subscriber::registry().with(log).with(wanted.with_max_level_hint(level.max(span_level)));
        match &provider {
            Some(provider) => {
                tracing::subscriber::set_global_default(registry.with(Spans(provider.tracer("toolcell"))))?
            }
            None => tracing::subscriber::set_global_default(registry)?,
        }
        Ok(Self(provider))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if self.0.as_ref().is_some_and(|provider| provider.shutdown_with_timeout(MAX_FLUSH).is_err()) {
            tracing::warn!("the last spans did not reach the collector");
        }
    }
}

/// Says why the command failed, whatever the log's level.
pub(crate) fn report(error: &str) {
    let error = escape_hidden(error);
    let line = if is_json() { json::error(&error) } else { format!("error: {error}") };
    _ = writeln!(std::io::stderr(), "{line}");
}

/// Whether stderr goes to a person, and not to a file or a collector.
pub(crate) fn is_read_at_a_terminal() -> bool {
    std::io::stderr().is_terminal() && !is_json()
}

fn is_json() -> bool {
    variable(FORMAT).is_some_and(|format| format == "json")
}

/// Passes events to a subscriber that knows of no span. So the lines are the same with a tracer, and a span costs
/// the log nothing.
struct Log(Box<dyn Subscriber + Send + Sync>);

impl Log {
    fn new() -> Result<Self> {
        let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
        let lines = match variable(FORMAT).as_deref() {
            None | Some("text") => {
                let is_coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
                lines.with_ansi(is_coloured).with_target(false).boxed()
            }
            Some("json") => {
                std::panic::set_hook(Box::new(|panic| report(&panic.to_string())));
                lines.event_format(json::Lines::new()).boxed()
            }
            Some(_) => bail!("{FORMAT} must be text or json"),
        };
        Ok(Self(Box::new(tracing_subscriber::registry().with(lines))))
    }
}

impl<S: Subscriber> Layer<S> for Log {
    fn on_event(&self, event: &Event<'_>, _: layer::Context<'_, S>) {
        self.0.event(event);
    }
}

/// Only the host's own events and spans are kept, since a library's could quote a request with its secrets.
fn is_ours(metadata: &Metadata<'_>) -> bool {
    metadata.target().starts_with("toolcell")
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
