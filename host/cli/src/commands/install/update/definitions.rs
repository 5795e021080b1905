//! Compares the tools that a plugin finds now with those that are pinned.

use toolcell_engine::escape_line;
use toolcell_policy::{Capability, Config, Definitions, Grants, PluginConfig};
use toolcell_runtime::Runtime;
use toolcell_runtime::discovery::{self, Discovered, Proposal};
use toolcell_testkit::{Inspection, inspect_found};

use super::super::candidate::Candidate;
use super::changes::Changes;
use crate::Result;
use crate::commands::inspect::field;

/// What a plugin has found, and how that differs from what it serves.
pub(super) struct Rediscovery {
    pub(super) definitions: Definitions,
    pub(super) changes: Changes,
    /// A line for each proposal that the grants do not meet.
    pub(super) lacks: Vec<String>,
}

/// `table` is `plugin` with the pin that the update would give it. `new` has the tools afterwards.
pub(super) async fn rediscover(
    runtime: &Runtime,
    config: &Config,
    (plugin, table): (&PluginConfig, &PluginConfig),
    new: &mut Candidate,
) -> Result<Rediscovery> {
    let (name, found_under) = (&plugin.name, table.discovery_key());
    let Discovered { found, proposals } = new.discover(runtime, config, table).await?;
    let (earlier, mut old) =
        (discovery::known(config, plugin, new.component.digest()), Inspection::default());
    if let Ok(Some(earlier)) = &earlier {
        old = inspect_found(name, new.component.with_found(name, earlier, found_under)).await;
    }
    new.take_tools(name, &found).await?;
    // The update of its code has shown what it asks for.
    old.declared.clone_from(&new.found.declared);
    let mut changes = Changes::between(&old, &new.found, plugin);
    if plugin.definitions.is_none() {
        changes.add_unseen(&old, &new.found);
    }
    if earlier.is_err() {
        changes.asks_for_more = true;
        changes
            .lines
            .push(field("UNKNOWN", "the pinned tools cannot be read to compare with, so all of this is new"));
    }
    let newly_skipped = new.found.skipped.iter().filter(|skipped| !old.skipped.contains(skipped));
    changes.lines.extend(newly_skipped.map(|skipped| field("skipped", skipped)));
    let lacks = proposals.iter().filter_map(|proposal| lack(&table.grants, proposal));
    let lacks = lacks.map(|lack| field("lacks", &escape_line(&lack))).collect();
    let json = found.to_json();
    // An editor may have changed the white space of what is pinned.
    let is_same = matches!(earlier, Ok(Some(earlier)) if earlier.to_json() == json);
    let pinned = plugin.definitions.clone().filter(|pinned| is_same && pinned.found_under == found_under);
    Ok(Rediscovery {
        definitions: pinned.unwrap_or(Definitions { found_under, json: json.into() }),
        changes,
        lacks,
    })
}

fn lack(grants: &Grants, Proposal { need, placement }: &Proposal) -> Option<String> {
    match &need.capability {
        Capability::Http(rule) => {
            Some(format!("a grant; to give it, add to `http`: {}", grants.entry_lacking_for(rule)?))
        }
        Capability::Secret(rule) if !need.optional => {
            let (is_in_query, name) = placement.as_ref()?.place()?;
            let kind = if is_in_query { "query parameter" } else { "header" };
            (!grants.has_secret_in(rule, is_in_query, name)).then(|| {
                format!("a secret for {} in the {kind} `{name}`; to give it, edit `secrets`", rule.origin())
            })
        }
        _ => None,
    }
}
