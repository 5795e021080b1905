//! An OTLP collector on loopback.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use prost::Message;
use serde_json::Value;

use crate::harness::wait_until;
use crate::network::origin::Origin;

pub(crate) struct Collector {
    pub(super) origin: Origin,
    spans: Arc<Mutex<Vec<Span>>>,
    bytes: Arc<Mutex<Vec<u8>>>,
    is_refusing: Arc<AtomicBool>,
}

#[derive(Clone, Debug)]
pub(super) struct Span {
    pub(super) name: String,
    pub(super) trace: String,
    pub(super) id: String,
    /// The parent's id, which is empty for a root span.
    pub(super) parent: String,
    pub(super) links: Vec<String>,
    pub(super) is_error: bool,
    /// The span's attributes, and those of its resource.
    pub(super) attributes: BTreeMap<String, Value>,
}

impl Collector {
    pub(crate) fn start() -> Self {
        let (spans, is_refusing) = (Arc::<Mutex<Vec<Span>>>::default(), Arc::<AtomicBool>::default());
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let shared = (Arc::clone(&spans), Arc::clone(&is_refusing), Arc::clone(&bytes));
        let origin = Origin::plain(move |_, peer| {
            let body = peer.body()?;
            shared.2.lock().unwrap().extend(&body);
            let export = ExportTraceServiceRequest::decode(&*body).unwrap();
            if shared.1.load(SeqCst) {
                return peer.answer(400, "", "");
            }
            shared.0.lock().unwrap().extend(read(export));
            peer.answer(200, "content-type: application/x-protobuf\r\n", "")
        });
        Self { origin, spans, bytes, is_refusing }
    }

    /// The variables that make a host export here without delay.
    pub(crate) fn env(&self) -> [(&str, &str); 2] {
        [("OTEL_EXPORTER_OTLP_ENDPOINT", &self.origin.url), ("OTEL_BSP_SCHEDULE_DELAY", "10")]
    }

    pub(super) fn set_refusing(&self, is_refusing: bool) {
        self.is_refusing.store(is_refusing, SeqCst);
    }

    pub(super) fn spans(&self) -> Vec<Span> {
        self.spans.lock().unwrap().clone()
    }

    /// Waits for the next span of that name.
    #[track_caller]
    pub(super) fn take(&self, name: &str) -> Span {
        let mut found = None;
        wait_until(&format!("a span is named {name:?}"), || {
            found = self.spans.lock().unwrap().extract_if(.., |span| span.name == name).next();
            found.is_some()
        });
        found.unwrap()
    }

    /// Whether any export holds `text`, in any field.
    pub(crate) fn has_seen(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).contains(text)
    }
}

impl Span {
    /// A null in `expected` stands for an attribute that must be absent.
    #[track_caller]
    pub(super) fn assert_has(&self, expected: Value) {
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(self.attributes.get(key).unwrap_or(&Value::Null), value, "{key} of {self:?}");
        }
    }

    #[track_caller]
    pub(super) fn assert_under(&self, trace: &str, parent: &str) {
        assert_eq!((&*self.trace, &*self.parent), (trace, parent), "{self:?}");
    }
}

fn read(export: ExportTraceServiceRequest) -> Vec<Span> {
    let hex = |id: &[u8]| id.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mut spans = Vec::new();
    for group in export.resource_spans {
        let resource = group.resource.unwrap().attributes;
        spans.extend(group.scope_spans.into_iter().flat_map(|scope| scope.spans).map(|span| Span {
            trace: hex(&span.trace_id),
            id: hex(&span.span_id),
            parent: hex(&span.parent_span_id),
            links: span.links.iter().map(|link| hex(&link.span_id)).collect(),
            is_error: span.status.is_some_and(|status| status.code == 2),
            attributes: resource.iter().chain(&span.attributes).map(attribute).collect(),
            name: span.name,
        }));
    }
    spans
}

fn attribute(pair: &KeyValue) -> (String, Value) {
    (pair.key.clone(), json(pair.value.clone().unwrap()))
}

fn json(value: AnyValue) -> Value {
    match value.value {
        Some(any_value::Value::StringValue(text)) => text.into(),
        Some(any_value::Value::IntValue(number)) => number.into(),
        Some(any_value::Value::DoubleValue(number)) => number.into(),
        Some(any_value::Value::BoolValue(is_so)) => is_so.into(),
        Some(any_value::Value::ArrayValue(array)) => array.values.into_iter().map(json).collect(),
        other => panic!("an attribute is {other:?}"),
    }
}
