//! Puts a plugin's flow review into words, for `check` and `add`.

use toolcell_policy::{
    Access, Change, Config, FlowMode, FlowReview, FlowSettings, Marks, PluginConfig, PossibleHold,
    ReviewedPlugin, ReviewedTool, Suggestion,
};

/// A longer list ends in a count. `check --json` has all of it.
const MAX_LISTED: usize = 6;

/// The plugin of `table`, which is one of `config`'s, as the flow rules see it.
pub(crate) fn reviewed<'a>(
    config: &'a Config,
    table: &'a PluginConfig,
    access: &'a Access,
    tools: Vec<ReviewedTool>,
) -> ReviewedPlugin<'a> {
    ReviewedPlugin {
        name: &table.name,
        builtin: table.source.vouched_for(),
        trust_output: table.trust_output,
        access,
        recipients: &table.recipients,
        tools,
        all_dirs: config.plugins.iter().flat_map(|plugin| plugin.grants.dirs()).collect(),
    }
}

/// The `[flow]` table's settings, and what they do.
pub(crate) fn describe_mode(flow: FlowSettings) -> String {
    let effect = match flow.mode {
        FlowMode::Ask => "what is held waits for a person",
        FlowMode::Refuse => "what is held fails at once",
        FlowMode::Report => "what would be held goes on, and its receipt says so",
        FlowMode::Off => "nothing is held, so a hijacked model can send what it has read",
    };
    format!("[flow]  mode = \"{}\"{}: {effect}", flow.mode, if flow.strict { ", strict" } else { "" })
}

/// The label and the text of each row, for a plugin with `tool_count` tools.
///
/// A label is suggested only if it would lower one of the marks that `matter`.
pub(crate) fn rows(review: &FlowReview, tool_count: usize, matter: Marks) -> Vec<(&'static str, String)> {
    let raising = |marks: Marks| {
        let places: Vec<_> =
            review.reads.iter().filter(|it| it.marks == marks).map(|it| it.place.clone()).collect();
        (!places.is_empty()).then(|| format!("{marks}: {}", listed(&places, ", ")))
    };
    let raises: Vec<_> =
        [Marks::BOTH, Marks::UNTRUSTED, Marks::PRIVATE].into_iter().filter_map(raising).collect();
    let mut rows = vec![("raises", if raises.is_empty() { "no mark".to_owned() } else { raises.join("\n") })];
    for label in &review.labels {
        let mark = if label.change == Change::Public { Marks::PRIVATE } else { Marks::UNTRUSTED };
        if matter.contains(mark) {
            let places = listed(&label.places, ", ");
            rows.push(("label", format!("{places} can be `{}`, {}", label.change, with_lines(label))));
        }
    }
    rows.extend(review.holds.iter().map(|hold| ("held", describe_hold(hold, tool_count))));
    rows.extend(review.holds.is_empty().then(|| ("held", "never, by the flow rules".to_owned())));
    rows
}

fn describe_hold(hold: &PossibleHold, tool_count: usize) -> String {
    let tools = match hold.tools.len() {
        count if count == tool_count && count > 1 => format!("all {count} tools"),
        _ => listed(&hold.tools, ", "),
    };
    let marks: Vec<_> = hold.when.names().collect();
    let verb = if marks.len() > 1 { "are" } else { "is" };
    let mut lines =
        vec![format!("{tools}, once {} {verb} up: {}", marks.join(" and "), listed(&hold.what, "; "))];
    lines.extend(hold.unless.map(|unless| format!("unless {unless}")));
    for (index, release) in hold.releases.iter().enumerate() {
        lines.push(format!("{}, {}", if index == 0 { "to release it" } else { "or" }, with_lines(release)));
    }
    lines.join("\n")
}

/// The condition, and then each line by itself, so that it can be copied whole.
fn with_lines(suggestion: &Suggestion) -> String {
    let lines = suggestion
        .lines
        .iter()
        .map(|it| format!("\n  {}{}", it.line, if it.table == "flow" { "  # in [flow]" } else { "" }));
    format!("{}:{}", suggestion.condition, lines.collect::<String>())
}

fn listed(items: &[String], separator: &str) -> String {
    match items.split_at_checked(MAX_LISTED) {
        Some((first, rest)) if rest.len() > 1 => format!("{} and {} more", first.join(separator), rest.len()),
        _ => items.join(separator),
    }
}
