//! Makes an OpenTelemetry span of each `tracing` span, and keeps it current while that is entered.
//!
//! `tracing-opentelemetry` does the same, with more locks, copies and clock reads for each span.
//!
//! A span's parent is the current OpenTelemetry context, and a [`Link`] in that context becomes the span's link.
//! The fields `otel.name` and `otel.kind` set what they name as a span is made, and `otel.name` and
//! `otel.status_code` do so when they are recorded later. All other fields are attributes.

use std::cell::RefCell;
use std::fmt::{self, Write};

use opentelemetry::trace::{Link, Span as _, SpanBuilder, SpanKind, Status, TraceContextExt, Tracer};
use opentelemetry::{ContextGuard, KeyValue, StringValue, Value};
use opentelemetry_sdk::trace::{SdkTracer, Span};
use tracing::Subscriber;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

/// Enough for most names of spans.
const NAME_BYTES: usize = 48;
/// `tracing` has no arrays, so this field is recorded with commas between its items.
const FINISH_REASONS: &str = "gen_ai.response.finish_reasons";

thread_local! {
    /// The spans that this thread has entered, each with the guard that keeps it current.
    static ENTERED: RefCell<Vec<(Id, ContextGuard)>> = const { RefCell::new(Vec::new()) };
}

/// The layer exports spans and no events, since events hold what guests print.
pub(super) struct Spans(pub(super) SdkTracer);

struct OpenSpan {
    span: Span,
    /// Holds only the span's ids, so that a copy of it does not keep the span open.
    context: opentelemetry::Context,
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Spans {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, registry: Context<'_, S>) {
        let Some(entry) = registry.span(id) else { return };
        let mut builder = SpanBuilder::from_name(attributes.metadata().name());
        // With room for the fields that are recorded later.
        builder.attributes = Some(Vec::with_capacity(attributes.fields().len()));
        attributes.record(&mut Fields(|key, value| add_to_builder(&mut builder, key, value)));
        let parent = opentelemetry::Context::current();
        builder.links = parent.get::<Link>().map(|link| vec![link.clone()]);
        let span = self.0.build_with_context(builder, &parent);
        let context = opentelemetry::Context::new().with_remote_span_context(span.span_context().clone());
        entry.extensions_mut().insert(OpenSpan { span, context });
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, registry: Context<'_, S>) {
        if let Some(entry) = registry.span(id)
            && let Some(OpenSpan { span, .. }) = entry.extensions_mut().get_mut()
        {
            values.record(&mut Fields(|key, value: Value| match key {
                "otel.status_code" if value.as_str() == "error" => span.set_status(Status::error("")),
                "otel.status_code" => {}
                "otel.name" => span.update_name(value.to_string()),
                FINISH_REASONS => {
                    let items: Vec<StringValue> =
                        value.as_str().split(',').map(|it| it.to_owned().into()).collect();
                    span.set_attribute(KeyValue::new(key, Value::Array(items.into())));
                }
                _ => span.set_attribute(KeyValue::new(key, value)),
            }));
        }
    }

    fn on_enter(&self, id: &Id, registry: Context<'_, S>) {
        if let Some(entry) = registry.span(id)
            && let Some(OpenSpan { context, .. }) = entry.extensions().get()
        {
            let guard = context.clone().attach();
            ENTERED.with_borrow_mut(|entered| entered.push((id.clone(), guard)));
        }
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        ENTERED.with_borrow_mut(|entered| {
            if let Some(at) = entered.iter().rposition(|(entered, _)| entered == id) {
                entered.remove(at);
            }
        });
    }

    fn on_close(&self, id: Id, registry: Context<'_, S>) {
        if let Some(entry) = registry.span(&id)
            && let Some(OpenSpan { span, .. }) = entry.extensions_mut().get_mut()
        {
            span.end();
        }
    }
}

fn add_to_builder(builder: &mut SpanBuilder, key: &'static str, value: Value) {
    match (key, value) {
        ("otel.name", Value::String(name)) => builder.name = String::from(name).into(),
        ("otel.kind", kind) => {
            builder.span_kind = match &*kind.as_str() {
                "server" => Some(SpanKind::Server),
                "client" => Some(SpanKind::Client),
                _ => None,
            };
        }
        (key, value) => builder.attributes.get_or_insert_default().push(KeyValue::new(key, value)),
    }
}

/// Passes each field on as a name and a value. Whatever is not text, a boolean, a float or a signed integer is formatted.
struct Fields<F: FnMut(&'static str, Value)>(F);

impl<F: FnMut(&'static str, Value)> Visit for Fields<F> {
    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0(field.name(), value.into());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0(field.name(), value.into());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0(field.name(), value.into());
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0(field.name(), value.to_owned().into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let mut text = String::with_capacity(NAME_BYTES);
        _ = write!(text, "{value:?}");
        self.0(field.name(), text.into());
    }
}
