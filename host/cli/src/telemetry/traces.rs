//! Exports spans over OTLP, from a thread of its own and through a bounded queue.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use opentelemetry::{Key, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};

use super::variable;
use crate::Result;

const QUEUE_SIZE: &str = "OTEL_BSP_MAX_QUEUE_SIZE";
/// The whole queue is allocated at the start, and an allocation that fails aborts.
const MAX_QUEUED_SPANS: usize = 1 << 18;

/// Gives None unless the environment names an endpoint.
pub(super) fn provider() -> Result<Option<SdkTracerProvider>> {
    let is = |name, value| variable(name).is_some_and(|it| it.eq_ignore_ascii_case(value));
    let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
    let Some((name, endpoint)) = setting("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };
    let is_http = url::Url::parse(&endpoint).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    ensure!(is_http, "{name} must be an http:// or https:// URL");
    if let Some((name, _)) = setting("PROTOCOL").filter(|(_, protocol)| protocol != "http/protobuf") {
        bail!("{name} must be http/protobuf, which collectors take on port 4318");
    }
    if let Some((name, _)) = setting("COMPRESSION").filter(|(_, compression)| compression != "none") {
        bail!("traces are sent uncompressed; unset {name}");
    }
    let fits = |size: String| size.parse::<usize>().is_ok_and(|size| (1..=MAX_QUEUED_SPANS).contains(&size));
    ensure!(
        variable(QUEUE_SIZE).is_none_or(fits),
        "{QUEUE_SIZE} must be a number from 1 to {MAX_QUEUED_SPANS}"
    );
    let otlp = opentelemetry_otlp::SpanExporter::builder().with_http().build();
    let otlp = otlp.map_err(|error| anyhow!("cannot export traces: {error}"))?;
    opentelemetry::global::set_text_map_propagator(TraceContextPropagator::new());
    let exporter = LoggingExporter { otlp, is_failing: AtomicBool::new(false) };
    Ok(Some(SdkTracerProvider::builder().with_resource(resource()).with_batch_exporter(exporter).build()))
}

/// The variable that decides `key`, and its value.
fn setting(key: &str) -> Option<(String, String)> {
    let names = [format!("OTEL_EXPORTER_OTLP_TRACES_{key}"), format!("OTEL_EXPORTER_OTLP_{key}")];
    names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
}

fn resource() -> Resource {
    let name = Resource::builder().build().get(&Key::new("service.name"));
    let name = name.filter(|name| !name.as_str().starts_with("unknown_service"));
    Resource::builder()
        .with_service_name(name.unwrap_or("toolcell".into()))
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .build()
}

/// Logs once when exports begin to fail, and once when they work again.
#[derive(Debug)]
struct LoggingExporter {
    otlp: opentelemetry_otlp::SpanExporter,
    is_failing: AtomicBool,
}

impl SpanExporter for LoggingExporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.otlp.export(batch).await;
        match (self.is_failing.swap(outcome.is_err(), Relaxed), &outcome) {
            // The error is left out, since it can quote a password in the URL.
            (false, Err(_)) => tracing::warn!(
                "the collector takes no spans, so they are dropped; check the OTEL_EXPORTER_OTLP_* variables"
            ),
            (true, Ok(())) => tracing::info!("the collector takes spans again"),
            _ => {}
        }
        outcome
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.otlp.shutdown_with_timeout(timeout)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}
