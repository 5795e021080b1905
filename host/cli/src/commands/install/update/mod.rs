//! `toolcell update`.

mod changes;
mod definitions;

use std::path::Path;
use std::process::ExitCode;

use anyhow::bail;
use toolcell_policy::{Definitions, Digest, Pin, PluginConfig, Source};
use toolcell_runtime::Runtime;
use toolcell_sources::{fetch_pinned, keep_in_cache};
use toolcell_testkit::Inspection;

use self::changes::Changes;
use self::definitions::{Rediscovery, rediscover};
use super::candidate::Candidate;
use super::files::Files;
use super::{Failed, check_definitions, check_query, clashes, edit, report_failure, say, terminal};
use crate::commands::inspect::field;
use crate::{Result, host};

#[derive(clap::Args)]
pub(crate) struct Update {
    /// The plugin [default: each that is pinned, remote or a bridge]
    name: Option<String>,
    /// Consent to updates that ask for no more access
    #[arg(long, short)]
    yes: bool,
    /// Consent to this plugin's update even if it asks for more. No grant is added
    #[arg(long, requires = "name")]
    accept_more_access: bool,
    /// Move it to another tag, address or file
    #[arg(long, requires = "name")]
    source: Option<String>,
    /// Refuse any bytes but these, such as those that an earlier run showed
    #[arg(long, requires = "name", value_name = "sha256:…")]
    digest: Option<Digest>,
    /// Refuse any found tools but these, such as those that an earlier run showed
    #[arg(long, requires = "name", value_name = "sha256:…")]
    definitions: Option<Digest>,
    /// Write the source's query to the config and the lock file, since it holds no secret
    #[arg(long, requires = "name")]
    public_query: bool,
}

impl Update {
    pub(crate) async fn run(self, named: Option<&Path>) -> Result {
        let mut files = Files::read(named)?;
        let config = files.parse(files.existing_text()?)?;
        let is_chosen = |plugin: &&PluginConfig| match &self.name {
            Some(name) => plugin.name == *name,
            None => {
                plugin.provenance.pin.is_some()
                    || plugin.source.is_bridge()
                    || matches!(plugin.source, Source::Oci(_) | Source::Web(_))
            }
        };
        let chosen: Vec<_> = config.plugins.iter().filter(is_chosen).collect();
        match &self.name {
            _ if !chosen.is_empty() => {}
            Some(name) => return Err(files.no_such_plugin(name, config.plugins.iter().map(|it| &*it.name))),
            None => say("No plugin is pinned or remote, so there is nothing to update.")?,
        }
        let (runtime, mut code) = (host::without_plugins(&config)?, ExitCode::SUCCESS);
        for plugin in chosen {
            // A plugin that is held back or cannot be fetched does not stop the updates of the rest.
            if self.update(&runtime, &mut files, plugin).await.or_else(report_failure)? != ExitCode::SUCCESS {
                code = ExitCode::FAILURE;
            }
        }
        Ok(code)
    }

    async fn update(&self, runtime: &Runtime, files: &mut Files, plugin: &PluginConfig) -> Result {
        let (name, provenance) = (&plugin.name, &plugin.provenance);
        let (written, source) = match (&self.source, &plugin.source) {
            (Some(typed), _) => files.source(typed)?,
            (None, Source::Builtin(builtin)) => (format!("builtin:{builtin}"), plugin.source.clone()),
            (None, _) => (provenance.written_source.clone(), plugin.source.clone()),
        };
        let is_bridge = plugin.source.is_bridge() && self.source.is_none();
        if !is_bridge && [&source, &plugin.source].iter().any(|source| matches!(source, Source::Builtin(_))) {
            bail!("a built-in changes only with toolcell itself; to replace one, use `remove` and `add`");
        }
        let mut new =
            Candidate::get(runtime, name, &written, &source, &provenance.trusted_keys, self.digest).await?;
        let (mut text, mut lock, mut table) =
            (files.existing_text()?.to_owned(), files.lock.clone(), plugin.clone());
        let mut is_changed = false;
        if !is_bridge {
            let pin = Pin { source: written.clone(), digest: new.digest };
            is_changed = provenance.pin.as_ref() != Some(&pin) || written != provenance.written_source;
            if is_changed {
                // New code runs under the grants only once it has consent, even to find its tools.
                let Some(edited) = self.review_code(runtime, files, plugin, &new, &written).await? else {
                    return Ok(ExitCode::FAILURE);
                };
                text = edited;
            }
            (table.provenance.pin, table.provenance.written_source) = (Some(pin.clone()), written);
            lock.pins.insert(name.clone(), pin);
        }
        lock.definitions.remove(name);
        if new.found.finds_tools {
            let Some(definitions) = self.review_tools(runtime, files, (plugin, &table), &mut new).await?
            else {
                return Ok(ExitCode::FAILURE);
            };
            if is_bridge || plugin.definitions.is_some() || table.grants.has_http() {
                is_changed |= plugin.definitions.as_ref() != Some(&definitions);
                lock.definitions.insert(name.clone(), definitions);
            }
        }
        if !is_bridge {
            keep_in_cache(&runtime.config(), &new.wasm)?;
        }
        if is_changed || lock != files.lock {
            files.commit(text, lock)?;
        }
        say(if is_changed { format!("Updated `{name}`.") } else { format!("`{name}` is up to date.") })?;
        Ok(ExitCode::SUCCESS)
    }

    /// Shows how the tools that it finds now differ. Gives them, unless they are held.
    async fn review_tools(
        &self,
        runtime: &Runtime,
        files: &Files,
        (plugin, table): (&PluginConfig, &PluginConfig),
        new: &mut Candidate,
    ) -> Result<Option<Definitions>> {
        let (name, config) = (&plugin.name, files.parse(files.existing_text()?)?);
        let Rediscovery { definitions, changes, lacks } =
            rediscover(runtime, &config, (plugin, table), new).await?;
        let digest = check_definitions(&definitions.json, self.definitions)?;
        if plugin.definitions.as_ref() == Some(&definitions) {
            lacks.iter().try_for_each(say)?;
            return Ok(Some(definitions));
        }
        let heading =
            [format!("plugin {name}"), field("tools", &format!("{}, {digest}", new.found.tools.len()))];
        say([&heading[..], &changes.lines, &lacks].concat().join("\n"))?;
        check_it_would_be_served(runtime, &config.plugins, plugin, new).await?;
        let code =
            if plugin.source.is_bridge() { String::new() } else { format!("--digest {} ", new.digest) };
        let is_given =
            self.consents(name, changes.asks_for_more, &format!("{code}--definitions {digest}"))?;
        Ok(is_given.then_some(definitions))
    }

    /// Shows how the `new` component differs. Gives the config's text with its source, unless it is held.
    async fn review_code(
        &self,
        runtime: &Runtime,
        files: &Files,
        plugin: &PluginConfig,
        new: &Candidate,
        written: &str,
    ) -> Result<Option<String>> {
        let (name, provenance) = (&plugin.name, &plugin.provenance);
        let is_moved = written != provenance.written_source;
        let is_same_code = provenance.pin.as_ref().is_some_and(|old| old.digest == new.digest);
        let old = if is_same_code { Some(new.found.clone()) } else { pinned(runtime, files, plugin).await };
        let mut lines = vec![format!("plugin {name}")];
        lines.extend(new.heading.clone());
        lines.extend(provenance.pin.as_ref().map(|old| field("was", &old.digest.to_string())));
        let mut changes =
            Changes::between(old.as_ref().unwrap_or(&Inspection::default()), &new.found, plugin);
        if old.is_none() && provenance.pin.is_some() {
            changes.asks_for_more = true;
            let why = "the pinned version cannot be had to compare with, so all of this is new";
            changes.lines.push(field("UNKNOWN", why));
        } else if changes.lines.is_empty() && !is_same_code {
            changes.lines.push(field("changed", "its code, but not its tools or what it asks for"));
        }
        lines.append(&mut changes.lines);
        say(lines.join("\n"))?;
        let text = files.existing_text()?;
        let text = if is_moved { edit::set_source(text, name, written)? } else { text.to_owned() };
        // The config is read again, since this run may have changed the pins of other plugins.
        let draft = files.parse_draft(&text)?;
        if !new.found.finds_tools {
            check_it_would_be_served(runtime, &draft.plugins, plugin, new).await?;
        }
        if is_moved || provenance.pinned_digest().is_none() {
            check_query(written, self.public_query)?;
        }
        Ok(self.consents(name, changes.asks_for_more, &format!("--digest {}", new.digest))?.then_some(text))
    }

    /// Whether the operator consents to the update. Without a terminal, a refusal prints the command that would consent.
    fn consents(&self, name: &str, asks_for_more: bool, pinning_flags: &str) -> Result<bool> {
        if self.accept_more_access || (self.yes && !asks_for_more) {
            return Ok(true);
        }
        if !self.yes && terminal::is_present() {
            let is_given = if asks_for_more {
                let question = format!("`{name}` asks for more access. Type `accept` to update it:");
                terminal::ask(&question)?.is_some_and(|answer| answer == "accept")
            } else {
                terminal::confirm(&format!("Update `{name}`?"))?
            };
            return if is_given { Ok(true) } else { say(format!("Held `{name}`.")).map(|()| false) };
        }
        let (why, flag) = match asks_for_more {
            true => ("it asks for more access", "--accept-more-access"),
            false => ("there is no terminal to ask at", "--yes"),
        };
        let source = if self.source.is_some() { " --source …" } else { "" };
        say(format!(
            "Held `{name}`: {why}. To consent: toolcell update {name}{source} {flag} {pinning_flags}"
        ))?;
        Ok(false)
    }
}

async fn check_it_would_be_served(
    runtime: &Runtime,
    plugins: &[PluginConfig],
    plugin: &PluginConfig,
    new: &Candidate,
) -> Result<()> {
    let name = &plugin.name;
    toolcell_testkit::check_under(plugin, &new.component).await.map_err(|reason| {
        Failed(format!(
            "`{name}` was not updated, since the new version would not load: {reason}\n\
             Make [plugins.{name}] fit the new version's tools, and update again."
        ))
    })?;
    let served = new.found.tools.iter().filter(|tool| tool.is_served_under(plugin));
    let tools: Vec<_> = served.map(|tool| tool.exposed_name(name)).collect();
    clashes::check(runtime, plugins, name, &tools, "leave one out with `tools`, and update again").await
}

/// The version that the lock file pins, if its bytes can still be had.
async fn pinned(runtime: &Runtime, files: &Files, plugin: &PluginConfig) -> Option<Inspection> {
    let (config, pin) = (&runtime.config(), plugin.provenance.pin.as_ref()?);
    let source = Source::parse(&pin.source, &files.path).unwrap_or_else(|_| plugin.source.clone());
    let wasm = fetch_pinned(config, &source, pin.digest).await.ok()?;
    Some(toolcell_testkit::inspect(runtime, &plugin.name, wasm.into(), config.compile).await)
        .filter(|old| old.errors.is_empty())
}
