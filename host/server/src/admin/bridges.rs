//! Asks bridged servers for their tools, and shows how those differ from the tools that are served.
//!
//! A change stays held until `toolcell update` pins it. Nothing here changes what is served.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use axum::{Extension, Json};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;
use toolcell_engine::{escape_hidden, escape_json, escape_line};
use toolcell_policy::{Config, PluginConfig, Source};
use toolcell_runtime::discovery::{Found, served_and_current};

use super::JsonReply;
use crate::http::rejection::Rejection;
use crate::http::{App, AppState, PathParam};

/// An open console asks a server no more often than this.
const MAX_AGE: Duration = Duration::from_mins(5);
const MAX_CHANGES_LISTED: usize = 100;

/// The latest check of each bridge, by name.
#[derive(Clone, Default)]
pub(super) struct Checks(Arc<Mutex<HashMap<String, Check>>>);

struct Check {
    table: PluginConfig,
    began: Instant,
    /// None while it runs.
    found: watch::Receiver<Option<Value>>,
}

impl Checks {
    /// Starts a check, unless one is running or has begun within `max_age`.
    fn within(&self, max_age: Duration, app: &App, table: &PluginConfig) -> watch::Receiver<Option<Value>> {
        let (mut checks, config) = (self.0.lock(), app.runtime.config());
        checks.retain(|_, check| config.plugins.iter().any(|table| table.is_same_as(&check.table)));
        let is_fresh = |check: &&Check| check.found.borrow().is_none() || check.began.elapsed() < max_age;
        if let Some(check) = checks.get(&table.name).filter(is_fresh) {
            return check.found.clone();
        }
        let ((sender, found), sandbox, table) =
            (watch::channel(None), Arc::clone(&app.runtime.sandbox), table.clone());
        checks.insert(
            table.name.clone(),
            Check { table: table.clone(), began: Instant::now(), found: found.clone() },
        );
        tokio::spawn(async move {
            sender.send(Some(outcome(served_and_current(&sandbox, &config, &table).await)))
        });
        found
    }
}

fn bridges(config: &Config) -> impl Iterator<Item = &PluginConfig> {
    config.plugins.iter().filter(|table| table.source.is_bridge())
}

pub(super) async fn list(app: AppState, checks: Extension<Checks>) -> Json<Value> {
    let config = app.runtime.config();
    let each = bridges(&config).map(|table| describe(&app, table, &checks.within(MAX_AGE, &app, table)));
    Json(json!({"bridges": Vec::from_iter(each)}))
}

pub(super) async fn check(app: AppState, checks: Extension<Checks>, name: PathParam) -> JsonReply {
    let (config, name) = (app.runtime.config(), name?.0);
    let table = bridges(&config)
        .find(|table| table.name == name)
        .ok_or(Rejection::Absent("No bridge has this name."))?;
    let mut found = checks.within(Duration::ZERO, &app, table);
    _ = found.wait_for(Option::is_some).await;
    Ok(Json(describe(&app, table, &found)))
}

fn describe(app: &App, table: &PluginConfig, found: &watch::Receiver<Option<Value>>) -> Value {
    let running = || json!({"state": "checking", "checked_at": null, "error": null, "changes": []});
    let (mut bridge, catalog) = (found.borrow().clone().unwrap_or_else(running), app.runtime.catalog());
    let tools =
        catalog.tools(const { &toolcell_policy::Caller::LOCAL }).filter(|it| *it.plugin.name == table.name);
    bridge["tools"] = tools.count().into();
    bridge["name"] = table.name.clone().into();
    bridge["kind"] = if table.source == Source::Builtin("mcp".into()) { "mcp" } else { "openapi" }.into();
    bridge["server"] = table.grants.bridged_server().as_deref().map(escape_hidden).into();
    bridge["is_pinned"] = table.definitions.is_some().into();
    bridge
}

fn outcome(found: Result<(Option<Found>, Found), String>) -> Value {
    let (state, error, changes) = match found {
        Err(error) => ("unreachable", Some(escape_line(&format!("{error:.1000}"))), Vec::new()),
        Ok((served, current)) => {
            let changes = served.map(|served| changes(&served, &current)).unwrap_or_default();
            (if changes.is_empty() { "current" } else { "changed" }, None, changes)
        }
    };
    let checked_at = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    json!({"state": state, "checked_at": checked_at, "error": error, "changes": changes})
}

fn changes(served: &Found, current: &Found) -> Vec<Value> {
    let (before, after) = (served.definitions(), current.definitions());
    let changed = BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter().filter_map(|tool| {
        let (before, after) = (before.get(tool), after.get(tool));
        let change = match (before, after) {
            _ if before == after => return None,
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        Some(json!({"tool": escape_line(tool), "change": change, "fields": changed_fields([before, after])}))
    });
    changed.take(MAX_CHANGES_LISTED).collect()
}

fn changed_fields(versions: [Option<&Value>; 2]) -> Vec<Value> {
    let names =
        versions.iter().flatten().filter_map(|tool| tool.as_object()).flat_map(|fields| fields.keys());
    let field = |name: &String| {
        let [before, after] = versions.map(|tool| match tool.and_then(|tool| tool.get(name)) {
            Some(Value::String(text)) => escape_hidden(text).into_owned(),
            other => other.map(|value| escape_json(value, true)).unwrap_or_default(),
        });
        (before != after && name != "name").then(|| json!({"name": name, "before": before, "after": after}))
    };
    BTreeSet::from_iter(names).into_iter().filter_map(field).collect()
}
