//! What differs between two versions of a plugin.

use serde_json::{Value, json};
use similar::TextDiff;
use toolcell_engine::escape_line;
use toolcell_policy::{Need, PluginConfig, Standing};
use toolcell_testkit::{InspectedTool, Inspection};

use super::super::candidate::{asks, describe_need, describe_tool, review};
use crate::commands::inspect::field;

#[derive(Default)]
pub(super) struct Changes {
    pub(super) lines: Vec<String>,
    /// Whether the new version could do something that the old one could not.
    pub(super) asks_for_more: bool,
}

impl Changes {
    pub(super) fn between(old: &Inspection, new: &Inspection, plugin: &PluginConfig) -> Self {
        let mut changes = Self::default();
        changes.text("its name", &old.name, &new.name);
        changes.text("its version", &old.version, &new.version);
        changes.text("its description", &old.description, &new.description);
        changes.tools(old, new);
        // Changes to access come last, so that no long description can scroll them out of sight.
        changes.approvals(old, new, plugin);
        changes.recipients(old, new, plugin);
        changes.needs(old, new, plugin);
        changes
    }

    /// Shows in full the tools that both versions have, for a person who has not seen them yet.
    pub(super) fn add_unseen(&mut self, old: &Inspection, new: &Inspection) {
        let unseen = new.tools.iter().filter(|tool| same_tool(old, tool).is_some());
        self.lines.splice(..0, unseen.map(|tool| field("tool", &in_full(tool))));
    }

    fn tools(&mut self, old: &Inspection, new: &Inspection) {
        for tool in old.tools.iter().filter(|tool| same_tool(new, tool).is_none()) {
            self.lines.push(field("tool gone", &tool.name));
        }
        for tool in &new.tools {
            let Some(was) = same_tool(old, tool) else {
                self.lines.push(field("new tool", &in_full(tool)));
                continue;
            };
            for ((what, was), (_, is)) in parts(was).iter().zip(&parts(tool)) {
                self.text(&format!("the {what} of `{}`", tool.name), was, is);
            }
        }
    }

    fn approvals(&mut self, old: &Inspection, new: &Inspection, plugin: &PluginConfig) {
        let gone = old.tools.iter().find(|tool| tool.waits_under(plugin) && same_tool(new, tool).is_none());
        for tool in new.tools.iter().filter(|tool| !tool.waits_under(plugin)) {
            let was = same_tool(old, tool);
            let why = match (was, gone) {
                (Some(was), _) if was.waits_under(plugin) => {
                    "no longer says that it is destructive".to_owned()
                }
                _ if !tool.is_served_under(plugin) => continue,
                _ if tool.is_destructive() && was.is_none_or(|was| parts(was) != parts(tool)) => {
                    "is destructive and `approval` does not list it".to_owned()
                }
                // A renamed tool looks like a new one, so a new tool may be one that needed approval.
                (None, Some(gone)) if !tool.is_read_only() => {
                    format!("may replace `{}`, which waited for approval, and it does not wait", gone.name)
                }
                _ => continue,
            };
            self.more(&format!("`{}` {why}, so it would run unapproved", tool.name));
        }
    }

    /// The recipient rule reads only the listed fields, so a new one such as `bcc` would go unchecked.
    fn recipients(&mut self, old: &Inspection, new: &Inspection, plugin: &PluginConfig) {
        for tool in &new.tools {
            let Some((rule, was)) = tool.recipients_under(plugin).zip(same_tool(old, tool)) else { continue };
            let fields = tool.input_schema["properties"].as_object().into_iter().flat_map(|all| all.keys());
            let is_new = |field: &&String| was.input_schema["properties"].get(field).is_none();
            for field in fields.filter(is_new).filter(|field| !rule.fields.contains(field)) {
                self.more(&format!(
                    "`{}` has a new field `{:.100}`; if it names who gets a message, list it in `recipients`",
                    tool.name,
                    escape_line(field)
                ));
            }
        }
    }

    fn needs(&mut self, old: &Inspection, new: &Inspection, plugin: &PluginConfig) {
        let covers = |version: &Inspection, need: &Need| {
            version.declared.iter().any(|declared| declared.capability.covers(&need.capability))
        };
        for need in old.declared.iter().filter(|need| !new.is_plain && !covers(new, need)) {
            self.lines.push(field("gives up", &asks(need)));
        }
        let (known, added): (Vec<_>, Vec<_>) = new.declared.iter().partition(|need| covers(old, need));
        let described: Vec<_> = old.declared.iter().map(describe_need).collect();
        for need in known.into_iter().map(describe_need).filter(|need| !described.contains(need)) {
            self.lines.push(field("now asks", &need));
        }
        for need in added {
            let review = review(need, &plugin.grants);
            let effect = match (review.standing, review.fix) {
                (Standing::Granted, _) => "the config grants this, so it would have it at once".to_owned(),
                (Standing::Narrowed, _) => {
                    "the config grants part of this, which it would have at once".to_owned()
                }
                (Standing::Missing, Some(fix)) => format!("not granted; to grant it: {}", escape_line(&fix)),
                (Standing::Missing, None) => "not granted".to_owned(),
            };
            self.more(&format!("{}\n{effect}", describe_need(need)));
        }
        if new.is_plain && !old.is_plain {
            self.more("it is a plain component, so it would have all that is granted");
        }
    }

    fn more(&mut self, text: &str) {
        self.asks_for_more = true;
        self.lines.push(field("ASKS MORE", text));
    }

    fn text(&mut self, what: &str, old: &str, new: &str) {
        if old == new {
            return;
        }
        let (old, new, mut text) = (format!("{old}\n"), format!("{new}\n"), what.to_owned());
        let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&old, &new);
        for change in diff.grouped_ops(2).iter().flatten().flat_map(|op| diff.iter_changes(op)) {
            text += &format!("\n{} {}", change.tag(), change.value().trim_end());
        }
        self.lines.push(field("changed", &text));
    }
}

fn in_full(tool: &InspectedTool) -> String {
    let output = tool.output_schema.as_ref().map(|it| format!("\noutput: {it}")).unwrap_or_default();
    let binding = tool.binding.as_ref().map(|it| format!("\nbinding: {it}")).unwrap_or_default();
    format!("{}\ninput: {}{output}{binding}", describe_tool(tool), tool.input_schema)
}

fn same_tool<'a>(version: &'a Inspection, tool: &InspectedTool) -> Option<&'a InspectedTool> {
    version.tools.iter().find(|other| other.name == tool.name)
}

fn parts(tool: &InspectedTool) -> [(&'static str, String); 7] {
    let pretty = |value: Value| format!("{value:#}");
    [
        ("description", tool.description.clone()),
        ("hints", if tool.hints.is_empty() { "none".to_owned() } else { tool.hints.join(", ") }),
        ("input schema", pretty(json!(tool.input_schema))),
        ("examples", pretty(json!(tool.input_examples))),
        ("output schema", pretty(json!(tool.output_schema))),
        ("parameters", pretty(json!(tool.parameters_schema))),
        ("binding", pretty(json!(tool.binding))),
    ]
}
