//! The gateway's rounds, by upstream.

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use toolcell_gateway::RoundRecord;

use super::{OTHER, seconds};

/// The upstreams that get series of their own, counted over all reloads.
const MAX_UPSTREAMS: usize = 100;

type UpstreamLabel = [(&'static str, Arc<str>); 1];
type UpstreamLabelAndOne = (UpstreamLabel, [(&'static str, &'static str); 1]);

pub(super) struct RoundMetrics {
    upstreams: Mutex<HashSet<Arc<str>>>,
    requests: Family<UpstreamLabel, Counter>,
    rounds: Family<UpstreamLabelAndOne, Counter>,
    tokens: Family<UpstreamLabelAndOne, Counter>,
    durations: Family<UpstreamLabel, Histogram>,
}

impl RoundMetrics {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let it = Self {
            upstreams: Mutex::default(),
            requests: Family::default(),
            rounds: Family::default(),
            tokens: Family::default(),
            durations: Family::new_with_constructor(seconds),
        };
        registry.register("gateway_requests", "Model requests that went to an upstream", it.requests.clone());
        registry.register("gateway_rounds", "Replies that were asked of an upstream", it.rounds.clone());
        registry.register("gateway_round_duration_seconds", "With any retries", it.durations.clone());
        registry.register("gateway_tokens", "As the upstream reports them", it.tokens.clone());
        it
    }

    pub(super) fn count(&self, round: &RoundRecord<'_>) {
        let upstream = [("upstream", self.label(round.upstream))];
        self.requests.get_or_create(&upstream).inc_by(round.is_first.into());
        self.durations.get_or_create(&upstream).observe(round.duration.as_secs_f64());
        for (direction, tokens) in [("input", round.input_tokens), ("output", round.output_tokens)] {
            self.tokens.get_or_create(&(upstream.clone(), [("direction", direction)])).inc_by(tokens);
        }
        self.rounds.get_or_create(&(upstream, [("outcome", round.outcome)])).inc();
    }

    fn label(&self, name: &str) -> Arc<str> {
        let mut known = self.upstreams.lock();
        if known.len() < MAX_UPSTREAMS && !known.contains(name) {
            known.insert(name.into());
        }
        known.get(name).cloned().unwrap_or_else(|| OTHER.into())
    }
}
