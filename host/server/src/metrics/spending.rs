//! Model tokens and budgets, by caller. Only the config names callers, so that bounds these series.

use futures::future::join_all;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use toolcell_engine::Spender;
use toolcell_runtime::Runtime;

use super::{MAX_STORE_WAIT, PREFIX};

type ByCaller<M> = Family<[(&'static str, String); 1], M>;

pub(super) async fn read(runtime: &Runtime) -> Registry {
    let (tokens, refusals) =
        (Family::<[(&str, String); 3], Counter>::default(), ByCaller::<Counter>::default());
    for (caller, counts) in runtime.budgets.counts() {
        let caller = ("caller", caller.to_string());
        for (spender, spent) in counts.tokens {
            let source =
                ("source", if spender == Spender::Gateway { "gateway" } else { "plugin" }.to_owned());
            for (direction, count) in [("input", spent.input), ("output", spent.output)] {
                tokens
                    .get_or_create(&[caller.clone(), source.clone(), ("direction", direction.into())])
                    .inc_by(count);
            }
        }
        refusals.get_or_create(&[caller]).inc_by(counts.refusals);
    }
    let (budgets, spent, config) =
        (ByCaller::<Gauge>::default(), ByCaller::<Gauge>::default(), runtime.config());
    let reads = config.callers.iter().map(async |caller| {
        let (label, Some(budget)) = ([("caller", caller.name().to_owned())], caller.budget()) else { return };
        budgets.get_or_create(&label).set(budget.tokens as i64);
        if let Ok(count) = runtime.budgets.spent_of_budget(caller).await {
            spent.get_or_create(&label).set(count as i64);
        }
    });
    _ = tokio::time::timeout(MAX_STORE_WAIT, join_all(reads)).await;
    let mut registry = Registry::with_prefix(PREFIX);
    registry.register("model_tokens", "As budgets count them", tokens);
    registry.register("budget_refusals", "Requests to a model that a budget stopped", refusals);
    registry.register("budget_tokens", "A caller's budget for one period", budgets);
    registry.register("budget_spent_tokens", "Of that budget, in this period and over all replicas", spent);
    registry
}
