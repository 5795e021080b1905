//! The gauges, which are read at each scrape.

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use toolcell_policy::Caller;
use toolcell_runtime::Runtime;

use super::{MAX_STORE_WAIT, PREFIX};

pub(super) async fn read(runtime: &Runtime) -> Registry {
    let pending = tokio::time::timeout(MAX_STORE_WAIT, runtime.store().pending()).await;
    let catalog = runtime.catalog();
    let pending = pending.ok().and_then(Result::ok).map(|ids| ids.len());
    let mut registry = Registry::with_prefix(PREFIX);
    let mut gauge = |name, help, value: usize| registry.register(name, help, ConstGauge::new(value as i64));
    gauge("ready", "Whether every plugin has loaded or failed", catalog.is_complete.into());
    gauge("tools", "Tools that are served", catalog.tools(&Caller::LOCAL).count());
    gauge("config_bad_edit", "Whether the config's last edit was refused", catalog.bad_edit.is_some().into());
    gauge("store_up", "Whether the database answered this scrape", pending.is_some().into());
    let load = runtime.load();
    gauge("memory_budget_bytes", "Memory that all calls together may hold", load.memory_budget as usize);
    gauge("memory_reserved_bytes", "Memory that calls have reserved", load.memory_reserved as usize);
    gauge("calls_running", "Calls that have been admitted and have not ended", load.running);
    gauge("calls_queued", "Calls that wait to be admitted", load.queued);
    if let Some(pending) = pending {
        gauge("approvals_pending", "Calls that nobody has approved or refused yet", pending);
    }

    let plugins = Family::<[(&str, &str); 1], Gauge>::default();
    let count = |state| plugins.get_or_create_owned(&[("state", state)]);
    let (loaded, failed, loading) = (count("loaded"), count("failed"), count("loading"));
    for name in catalog.config.plugins.iter().map(|plugin| &*plugin.name) {
        if catalog.problems.iter().any(|problem| problem.plugin == name) {
            failed.inc();
        } else if catalog.plugins.iter().any(|plugin| *plugin.name == *name) {
            loaded.inc();
        } else {
            loading.inc();
        }
    }
    registry.register("plugins", "Plugins of the config", plugins);

    let build = Family::<[(&str, &str); 1], Gauge>::default();
    build.get_or_create(&[("version", env!("CARGO_PKG_VERSION"))]).set(1);
    registry.register("build_info", "The host's version", build);
    registry
}
