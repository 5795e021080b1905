//! HTTP requests, by the template of their route. Counting one allocates nothing.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::{OTHER, seconds};

/// The console's routes are not in the API's document, and count as one each.
const CONSOLE: [&str; 3] = ["/ui", "/ui/{*file}", "/admin/{*route}"];
/// An upstream can send a status outside these, which counts as the nearest.
const STATUSES: Range<u16> = 100..600;

type RouteLabel = [(&'static str, Arc<str>); 1];
type Counts = Family<(RouteLabel, [(&'static str, u16); 1]), Counter>;

pub(crate) struct Requests {
    routes: Vec<Route>,
    other: Route,
}

pub(crate) struct Route {
    label: RouteLabel,
    /// Where the template's parameter begins. It has at most one, at its end.
    parameter: Option<usize>,
    counts: Counts,
    durations: Family<RouteLabel, Histogram>,
    // Each is made when first needed, so that a scrape shows only what has happened.
    by_status: Box<[OnceLock<Counter>]>,
    duration: OnceLock<Histogram>,
}

impl Requests {
    pub(super) fn new<'a>(registry: &mut Registry, templates: impl Iterator<Item = &'a str>) -> Self {
        let counts = Counts::default();
        let durations = Family::<RouteLabel, Histogram>::new_with_constructor(seconds);
        registry.register("http_requests", "HTTP requests that were answered or given up", counts.clone());
        registry.register("http_request_duration_seconds", "Until the reply began", durations.clone());
        let route = |template: &str| Route {
            label: [("route", template.into())],
            parameter: template.find('{'),
            counts: counts.clone(),
            durations: durations.clone(),
            by_status: STATUSES.map(|_| OnceLock::new()).collect(),
            duration: OnceLock::new(),
        };
        Self { routes: templates.chain(CONSOLE).map(route).collect(), other: route(OTHER) }
    }

    pub(crate) fn route(&self, path: &str) -> &Route {
        self.routes.iter().find(|route| route.takes(path)).unwrap_or(&self.other)
    }
}

impl Route {
    pub(crate) fn template(&self) -> &str {
        &self.label[0].1
    }

    fn takes(&self, path: &str) -> bool {
        let Some(at) = self.parameter else { return path == self.template() };
        let (start, parameter) = self.template().split_at(at);
        path.strip_prefix(start).is_some_and(|rest| parameter.starts_with("{*") || !rest.contains('/'))
    }

    pub(crate) fn count(&self, status: u16, duration: Duration) {
        let status = status.clamp(STATUSES.start, STATUSES.end - 1);
        let create = || self.counts.get_or_create_owned(&(self.label.clone(), [("status", status)]));
        self.by_status[usize::from(status - STATUSES.start)].get_or_init(create).inc();
        let create = || self.durations.get_or_create_owned(&self.label);
        self.duration.get_or_init(create).observe(duration.as_secs_f64());
    }
}
