//! Lets an upstream continue the host's trace.

use http::{HeaderMap, HeaderName, HeaderValue};
use opentelemetry::global;
use opentelemetry::propagation::Injector;

/// Names the current span in `headers`, if there is a tracer.
pub(crate) fn propagate(headers: &mut HeaderMap) {
    global::get_text_map_propagator(|propagator| propagator.inject(&mut Headers(headers)));
}

struct Headers<'a>(&'a mut HeaderMap);

impl Injector for Headers<'_> {
    fn set(&mut self, name: &str, value: String) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value))
            && !value.is_empty()
        {
            self.0.insert(name, value);
        }
    }
}
