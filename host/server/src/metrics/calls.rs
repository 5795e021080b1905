//! Tool calls, counted in batches after they have ended.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use toolcell_engine::{CallRecord, Catalog};
use toolcell_policy::{AccessKind, Caller, ToolSearch};

use super::{OTHER, seconds};

/// The tools that get series of their own. Plugins choose their tools' names, and each reload may bring new ones.
const MAX_TOOLS: usize = 500;

type ToolLabels = [(&'static str, Arc<str>); 2];
type ToolLabelsAndOne = (ToolLabels, [(&'static str, &'static str); 1]);

pub(super) struct CallMetrics {
    families: Families,
    /// The series of each tool, by plugin and then by tool.
    series: HashMap<Arc<str>, HashMap<Arc<str>, ToolSeries>>,
    tools: usize,
}

struct Families {
    calls: Family<ToolLabelsAndOne, Counter>,
    refusals: Family<ToolLabelsAndOne, Counter>,
    holds: Family<ToolLabelsAndOne, Counter>,
    durations: Family<ToolLabels, Histogram>,
    fuel: Family<ToolLabels, Counter>,
}

/// One tool's handles, kept so that counting a call builds no labels.
struct ToolSeries {
    labels: ToolLabels,
    outcomes: BTreeMap<&'static str, Counter>,
    refusals: BTreeMap<&'static str, Counter>,
    holds: BTreeMap<&'static str, Counter>,
    duration: Histogram,
    fuel: Counter,
}

impl CallMetrics {
    pub(super) fn new(registry: &mut Registry) -> Self {
        let families = Families {
            calls: Family::default(),
            refusals: Family::default(),
            holds: Family::default(),
            durations: Family::new_with_constructor(seconds),
            fuel: Family::default(),
        };
        registry.register("calls", "Tool calls that have ended", families.calls.clone());
        registry.register("call_duration_seconds", "From input to result", families.durations.clone());
        registry.register("fuel", "Fuel that calls have used", families.fuel.clone());
        registry.register("refusals", "Distinct accesses that calls were refused", families.refusals.clone());
        registry.register("holds", "Requests and writes that the flow rules held", families.holds.clone());
        Self { families, series: HashMap::new(), tools: 0 }
    }

    pub(super) fn count(&mut self, batch: &[CallRecord]) {
        for call @ CallRecord { receipt, .. } in batch {
            let known = self.series.get_mut(&*receipt.plugin).and_then(|tools| tools.get_mut(&*call.tool));
            if let Some(series) = known {
                series.count(&self.families, call);
                continue;
            }
            // The name of a tool that does not exist is the client's free text, so it never becomes a label.
            let has_room = self.tools < MAX_TOOLS && call.is_of_known_tool();
            self.tools += usize::from(has_room);
            let (plugin, tool) = if has_room { (&*receipt.plugin, &*call.tool) } else { (OTHER, OTHER) };
            let series = self.series.entry(plugin.into()).or_default().entry(tool.into());
            series
                .or_insert_with(|| ToolSeries::new(&self.families, plugin, tool))
                .count(&self.families, call);
        }
    }

    /// At the cap, forgets the tools that are no longer served. Call it after a scrape, which has their last counts.
    pub(super) fn make_room(&mut self, catalog: &Catalog) {
        if self.tools < MAX_TOOLS || !catalog.is_complete {
            return;
        }
        for (plugin, tools) in self.series.iter_mut().filter(|(plugin, _)| &***plugin != OTHER) {
            let is_served = |name: &str| {
                [ToolSearch::SEARCH, ToolSearch::CALL].contains(&name)
                    || catalog.tool(&Caller::LOCAL, name).is_some_and(|it| it.plugin.name == *plugin)
            };
            for (_, series) in tools.extract_if(|name, _| !is_served(name)) {
                series.remove(&self.families);
                self.tools -= 1;
            }
        }
        self.series.retain(|_, tools| !tools.is_empty());
    }
}

impl ToolSeries {
    fn new(families: &Families, plugin: &str, tool: &str) -> Self {
        let labels = [("plugin", plugin.into()), ("tool", tool.into())];
        Self {
            outcomes: BTreeMap::new(),
            refusals: BTreeMap::new(),
            holds: BTreeMap::new(),
            duration: families.durations.get_or_create_owned(&labels),
            fuel: families.fuel.get_or_create_owned(&labels),
            labels,
        }
    }

    fn count(&mut self, families: &Families, call: &CallRecord) {
        self.duration.observe(call.receipt.duration.as_secs_f64());
        self.fuel.inc_by(call.receipt.fuel_used);
        for kind in call.receipt.refusals.iter().map(|refusal| kind(refusal.access)) {
            let create = || families.refusals.get_or_create_owned(&(self.labels.clone(), [("kind", kind)]));
            self.refusals.entry(kind).or_insert_with(create).inc();
        }
        for outcome in call.receipt.holds.iter().map(|hold| hold.outcome.as_str()) {
            let create =
                || families.holds.get_or_create_owned(&(self.labels.clone(), [("outcome", outcome)]));
            self.holds.entry(outcome).or_insert_with(create).inc();
        }
        let outcome = [("outcome", call.outcome)];
        let create = || families.calls.get_or_create_owned(&(self.labels.clone(), outcome));
        self.outcomes.entry(call.outcome).or_insert_with(create).inc();
    }

    fn remove(self, families: &Families) {
        families.durations.remove(&self.labels);
        families.fuel.remove(&self.labels);
        for outcome in self.outcomes.into_keys() {
            families.calls.remove(&(self.labels.clone(), [("outcome", outcome)]));
        }
        for outcome in self.holds.into_keys() {
            families.holds.remove(&(self.labels.clone(), [("outcome", outcome)]));
        }
        for kind in self.refusals.into_keys() {
            families.refusals.remove(&(self.labels.clone(), [("kind", kind)]));
        }
    }
}

fn kind(access: AccessKind) -> &'static str {
    match access {
        AccessKind::Dirs => "dirs",
        AccessKind::Http => "http",
        AccessKind::Kv => "kv",
        AccessKind::Config => "config",
        AccessKind::Models => "models",
        AccessKind::Calls => "calls",
        AccessKind::Sockets => "sockets",
        AccessKind::Transcript => "transcript",
    }
}
