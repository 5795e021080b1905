//! Replaces the config lines in a stored receipt or approval with lines for today's config.

use serde_json::Value;
use toolcell_engine::escape_hidden;
use toolcell_policy::{Config, PastRefusal, Recheck};

/// Gives each refusal and hold its `fix`, `fix_table`, `fix_replaces` and `is_allowed_now`.
pub fn refresh_receipt(config: &Config, receipt: &mut Value) {
    let plugin = text(&receipt["plugin"]).to_owned();
    for list in ["refusals", "holds"] {
        for entry in receipt.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            let target = text(&entry["target"]).to_owned();
            refresh(config, &plugin, &target, entry);
        }
    }
}

/// Does the same for the `flow` of an approval.
pub fn refresh_flow(config: &Config, flow: &mut Value) {
    if flow["reason"].is_string() {
        let plugin = text(&flow["fix_table"]).trim_start_matches("plugins.").to_owned();
        let url = text(&flow["request"]["url"]).split('?').next().unwrap_or_default();
        refresh(config, &plugin, &format!("{} {url}", text(&flow["request"]["method"])), flow);
    }
}

fn refresh(config: &Config, plugin: &str, target: &str, entry: &mut Value) {
    let plugin = config.plugins.iter().find(|table| table.name == plugin);
    let past = entry["fix"].as_str().map(|fix| PastRefusal { target, reason: text(&entry["reason"]), fix });
    // A command that needs only the database runs without the rest of a config that does not load.
    let today = past
        .filter(|_| !config.plugins.is_empty())
        .map_or(Recheck::NoFix, |past| past.recheck(plugin, config.flow));
    let Some(entry) = entry.as_object_mut() else { return };
    entry.insert("is_allowed_now".into(), (today == Recheck::Allowed).into());
    let values = match today {
        Recheck::Fix { table, line, replaces } => {
            [Some(escape_hidden(&line).into_owned()), Some(table), replaces]
        }
        Recheck::Allowed | Recheck::NoFix => Default::default(),
    };
    entry.extend(
        ["fix", "fix_table", "fix_replaces"].map(String::from).into_iter().zip(values.map(Value::from)),
    );
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
