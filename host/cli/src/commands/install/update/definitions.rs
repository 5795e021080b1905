//! Compares the tools that a plugin finds now with those that are pinned.

use toolcell_engine::escape_line;
use toolcell_policy::{Capability, Config, Definitions, PluginConfig};
use toolcell_runtime::Runtime;
use toolcell_runtime::discovery::{self, Discovered};
use toolcell_testkit::{Inspection, inspect_found};

use super::super::candidate::Candidate;
use super::changes::Changes;
use crate::Result;
use crate::commands::inspect::field;

/// What a plugin has found, and how that differs from what it serves.
pub(super) struct Rediscovery {
    pub(super) definitions: Definitions,
    pub(super) changes: Changes,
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
    if earlier.is_err() {
        changes.asks_for_more = true;
        changes
            .lines
            .push(field("UNKNOWN", "the pinned tools cannot be read to compare with, so all of this is new"));
    }
    let newly_skipped = new.found.skipped.iter().filter(|skipped| !old.skipped.contains(skipped));
    changes.lines.extend(newly_skipped.map(|skipped| field("skipped", skipped)));
    for proposal in &proposals {
        let Capability::Http(rule) = &proposal.need.capability else { continue };
        if let Some(entry) = table.grants.entry_lacking_for(rule) {
            changes.lines.push(field(
                "lacks",
                &format!("a grant; to give it, add to `http`: {}", escape_line(&entry)),
            ));
        }
    }
    Ok(Rediscovery { definitions: Definitions { found_under, json: found.to_json().into() }, changes })
}
