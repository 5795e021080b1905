//! Lists the plugins, with what each asks for and what it is granted.

use axum::Json;
use serde_json::{Value, json};
use toolcell_engine::escaped_review;
use toolcell_engine::{Catalog, Plugin, Tool};
use toolcell_policy::{Access, Caller, format_duration, format_size};

use super::redact::drop_fixes_with_values;
use crate::http::AppState;

pub(super) async fn list(app: AppState) -> Json<Value> {
    let catalog = app.runtime.catalog();
    let is_loading = |name: &&str| {
        catalog.plugins.iter().all(|plugin| *plugin.name != **name)
            && catalog.problems.iter().all(|problem| problem.plugin != *name)
    };
    let names = catalog.config.plugins.iter().map(|table| table.name.as_str());
    Json(json!({
        "plugins": catalog.plugins.iter().map(|plugin| describe(&catalog, plugin)).collect::<Vec<_>>(),
        "loading": names.filter(is_loading).collect::<Vec<_>>(),
        "problems": catalog.problems,
        "bad_edit": catalog.bad_edit,
        "needs_restart": catalog.needs_restart,
        "callers": catalog.config.callers.iter().map(Caller::name).collect::<Vec<_>>(),
    }))
}

fn describe(catalog: &Catalog, plugin: &Plugin) -> Value {
    let tools = catalog.tools(const { &Caller::LOCAL }).filter(|tool| tool.plugin.name == plugin.name);
    let summary = |tool: &Tool| json!({"name": tool.name(), "read_only": tool.definition.hints.is_read_only, "needs_approval": tool.definition.needs_approval});
    let table = catalog.config.plugins.iter().find(|table| table.name == *plugin.name);
    let limits = table.map(|table| &table.limits).map(|limits| {
        json!({"fuel": limits.fuel, "memory": format_size(limits.memory), "timeout": format_duration(limits.timeout)})
    });
    let review = escaped_review(plugin.runner.access());
    // All grants of the plugin's table are listed, since a need that is granted "in part" does not say which part.
    let granted = table.map(|table| Access::as_granted(table.grants.clone()).granted(true));
    let mut described = json!({
        "name": plugin.name,
        "version": plugin.version,
        "digest": plugin.digest,
        "limits": limits,
        "tools": tools.map(summary).collect::<Vec<_>>(),
        "skipped": plugin.skipped,
        "needs": review.needs,
        "is_plain": review.granted.is_some(),
        "granted": granted.unwrap_or_default(),
        "unused": review.unused,
    });
    drop_fixes_with_values(described.get_mut("needs"));
    described
}
