//! `toolcell update`.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use toolcell_policy::{Digest, Pin, PluginConfig, Source};
use toolcell_runtime::Runtime;
use toolcell_sources::{fetch_pinned, keep_in_cache};
use toolcell_testkit::Inspection;

use super::candidate::Candidate;
use super::changes::Changes;
use super::files::Files;
use super::{Failed, check_query, clashes, edit, report_failure, say, terminal};
use crate::commands::inspect::field;
use crate::{Result, host};

#[derive(clap::Args)]
pub(crate) struct Update {
    /// The plugin [default: each that is pinned or remote]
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
                plugin.provenance.pin.is_some() || matches!(plugin.source, Source::Oci(_) | Source::Web(_))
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
        let (written, source) = match &self.source {
            Some(typed) => files.source(typed)?,
            None => (provenance.written_source.clone(), plugin.source.clone()),
        };
        if [&source, &plugin.source].iter().any(|source| matches!(source, Source::Builtin(_))) {
            bail!("a built-in changes only with toolcell itself; to replace one, use `remove` and `add`");
        }
        let new =
            Candidate::get(runtime, name, &written, &source, &provenance.trusted_keys, self.digest).await?;
        let pin = Pin { source: written.clone(), digest: new.digest };
        let is_moved = written != provenance.written_source;
        if provenance.pin.as_ref() == Some(&pin) && !is_moved {
            keep_in_cache(&runtime.config(), &new.wasm)?;
            if !files.lock.pins.contains_key(name) {
                files.commit(files.existing_text()?.to_owned(), files.lock.clone())?;
            }
            return say(format!("`{name}` is up to date.")).map(|()| ExitCode::SUCCESS);
        }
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
        let text = if is_moved { edit::set_source(text, name, &written)? } else { text.to_owned() };
        // The config is read again, since this run may have changed the pins of other plugins.
        let draft = files.parse_draft(&text)?;
        check_it_would_be_served(runtime, &draft.plugins, plugin, &new).await?;
        if is_moved || provenance.pinned_digest().is_none() {
            check_query(&written, self.public_query)?;
        }
        if !self.consents(name, changes.asks_for_more, new.digest)? {
            return Ok(ExitCode::FAILURE);
        }
        let mut lock = files.lock.clone();
        lock.pins.insert(name.clone(), pin);
        keep_in_cache(&runtime.config(), &new.wasm)?;
        files.commit(text, lock)?;
        say(format!("Updated `{name}`.")).map(|()| ExitCode::SUCCESS)
    }

    /// Whether the operator consents to the update. Without a terminal, a refusal prints the command that would consent.
    fn consents(&self, name: &str, asks_for_more: bool, digest: Digest) -> Result<bool> {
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
            "Held `{name}`: {why}. To consent: toolcell update {name}{source} {flag} --digest {digest}"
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
    toolcell_testkit::check_under(runtime, plugin, Arc::clone(&new.wasm)).await.map_err(|reason| {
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
