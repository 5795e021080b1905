//! Lists the plugins, with what each asks for and what it is granted.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use toolcell_policy::{Access, Caller, format_duration, format_size};
use toolcell_runtime::{Plugin, Runtime, Tool};

use super::redact::drop_fixes_with_values;
use crate::http::App;

pub(super) async fn list(State(app): State<Arc<App>>) -> Json<Value> {
    let runtime = app.runtime.now();
    let is_loading = |name: &&str| {
        runtime.plugins().all(|plugin| plugin.name() != *name)
            && runtime.problems().iter().all(|problem| problem.plugin != *name)
    };
    let names = runtime.config().plugins.iter().map(|table| table.name.as_str());
    Json(json!({
        "plugins": runtime.plugins().map(|plugin| describe(&runtime, plugin)).collect::<Vec<_>>(),
        "loading": names.filter(is_loading).collect::<Vec<_>>(),
        "problems": runtime.problems(),
        "bad_edit": runtime.bad_edit(),
        "callers": runtime.config().callers.iter().map(Caller::name).collect::<Vec<_>>(),
    }))
}

fn describe(runtime: &Runtime, plugin: &Plugin) -> Value {
    let tools = runtime.tools(const { &Caller::LOCAL }).filter(|tool| tool.plugin().name() == plugin.name());
    let summary = |tool: &Tool| json!({"name": tool.name(), "read_only": tool.is_read_only(), "needs_approval": tool.needs_approval()});
    let table = runtime.config().plugins.iter().find(|table| table.name == plugin.name());
    let limits = table.map(|table| &table.limits).map(|limits| {
        json!({"fuel": limits.fuel, "memory": format_size(limits.memory), "timeout": format_duration(limits.timeout)})
    });
    let review = plugin.review();
    // All grants of the plugin's table are listed, since a need that is granted "in part" does not say which part.
    let granted = table.and_then(|table| Access::as_granted(table.grants.clone()).review().granted);
    let mut described = json!({
        "name": plugin.name(),
        "version": plugin.version(),
        "digest": plugin.digest(),
        "limits": limits,
        "tools": tools.map(summary).collect::<Vec<_>>(),
        "skipped": plugin.skipped(),
        "needs": review.needs,
        "is_plain": review.granted.is_some(),
        "granted": granted.unwrap_or_default(),
        "unused": review.unused,
    });
    drop_fixes_with_values(described.get_mut("needs"));
    described
}
