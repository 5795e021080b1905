//! HTTP requests, by the template of their route. Counting one allocates nothing.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::seconds;

/// An upstream can send a status outside this range. It is counted as the nearest one inside.
const STATUSES: Range<u16> = 100..600;

type RouteLabel = [(&'static str, Arc<str>); 1];
type StatusLabel = [(&'static str, u16); 1];

#[derive(Clone)]
pub(crate) struct Requests {
    counts: Family<(RouteLabel, StatusLabel), Counter>,
    durations: Family<RouteLabel, Histogram>,
}

pub(crate) struct RouteMetrics {
    families: Requests,
    label: RouteLabel,
    // Each series is made when it is first needed, so that a scrape shows only what has happened.
    by_status: Box<[OnceLock<Counter>]>,
    duration: OnceLock<Histogram>,
}

impl Requests {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let it = Self { counts: Family::default(), durations: Family::new_with_constructor(seconds) };
        registry.register("http_requests", "HTTP requests that were answered or given up", it.counts.clone());
        registry.register("http_request_duration_seconds", "Until the reply began", it.durations.clone());
        it
    }

    pub(crate) fn route(&self, template: &str) -> RouteMetrics {
        let (label, by_status) = ([("route", template.into())], STATUSES.map(|_| OnceLock::new()).collect());
        RouteMetrics { families: self.clone(), label, by_status, duration: OnceLock::new() }
    }
}

impl RouteMetrics {
    pub(crate) fn template(&self) -> &str {
        &self.label[0].1
    }

    pub(crate) fn count(&self, status: u16, duration: Duration) {
        let status = status.clamp(STATUSES.start, STATUSES.end - 1);
        let create = || self.families.counts.get_or_create_owned(&(self.label.clone(), [("status", status)]));
        self.by_status[usize::from(status - STATUSES.start)].get_or_init(create).inc();
        let create = || self.families.durations.get_or_create_owned(&self.label);
        self.duration.get_or_init(create).observe(duration.as_secs_f64());
    }
}
