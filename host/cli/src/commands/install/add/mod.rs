//! `toolcell add`.

mod bridge;
mod discover;
mod draft;
mod flow;
mod grants;
mod secrets;
mod sign_in;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Error, anyhow, bail, ensure};
use toolcell_engine::escape_line;
use toolcell_policy::{
    Access, Capability, Config, Definitions, Digest, Grants, Need, Pin, PluginConfig, Source, Standing,
    Supplied, TrustedKey,
};
use toolcell_runtime::discovery::{Discovered, Proposal};
use toolcell_runtime::{default_config, store_location};
use toolcell_sources::{keep_in_cache, read_public_key};
use toolcell_testkit::Inspection;

use self::bridge::Bridge;
use self::draft::Draft;
use self::flow::FlowFlags;
use self::grants::{Answers, GrantFlags, flag_for, interview};
use self::sign_in::SignInFlags;
use super::candidate::{Candidate, asks, review};
use super::edit::{self, quoted};
use super::files::Files;
use super::publish::read_key_file;
use super::{check_definitions, check_query, clashes, say, shown, terminal};
use crate::commands::inspect::field;
use crate::{Result, host};

const MAX_NAME: usize = 64;

#[derive(clap::Args)]
pub(crate) struct Add {
    /// builtin:NAME, a .wasm file, https://…, oci://REGISTRY/REPOSITORY:TAG, mcp:URL, or openapi:URL or FILE
    source: String,
    /// Its name in the config, which starts the name of each tool [default: its own]
    #[arg(long)]
    name: Option<String>,
    /// Require a signature by this public key, now and at every load
    #[arg(long, value_name = "FILE")]
    key: Vec<PathBuf>,
    /// Refuse any bytes but these
    #[arg(long, value_name = "sha256:…")]
    digest: Option<Digest>,
    /// Refuse any found tools but these, such as those that an earlier run showed
    #[arg(long, value_name = "sha256:…")]
    definitions: Option<Digest>,
    /// Write the source's query to the config and the lock file, since it holds no secret
    #[arg(long)]
    public_query: bool,
    /// Let it have the storage that an earlier plugin of this name left
    #[arg(long)]
    keep_storage: bool,
    #[command(flatten)]
    grants: GrantFlags,
    #[command(flatten)]
    flow: FlowFlags,
    #[command(flatten)]
    sign_in: SignInFlags,
}

impl Add {
    pub(crate) async fn run(self, named: Option<&Path>) -> Result {
        let mut files = Files::read(named)?;
        let bridge = Bridge::parse(&self.source, &files)?;
        let (written, source) = files.source(bridge.as_ref().map_or(&self.source, |bridge| bridge.source))?;
        let mut answers = self.grants.answers(&files)?;
        if let Some(bridge) = &bridge {
            check_query(&bridge.value, self.public_query)?;
            bridge.supply(&mut answers.supplied)?;
        }
        self.sign_in.check(bridge.as_ref(), &answers)?;
        let own_keys = self.keys(&source)?;
        // Without a config file the default config is used, so that a mere look leaves no `state` directory here.
        let config = files.text.as_deref().map_or_else(|| Ok(default_config()), |text| files.parse(text))?;
        let is_builtin = matches!(source, Source::Builtin(_));
        let keys = if own_keys.is_empty() && !is_builtin { &config.trusted_keys } else { &own_keys };
        let runtime = host::without_plugins(&config)?;
        let mut candidate =
            Candidate::get(&runtime, &stem(&written), &written, &source, keys, self.digest).await?;
        let mut head = vec![format!("source = {}", quoted(&written))];
        if !own_keys.is_empty() {
            let keys: Vec<_> = own_keys.iter().map(|key| format!("\"{key}\"")).collect();
            head.push(format!("trusted_keys = [{}]", keys.join(", ")));
        }
        let (mut discovered, mut signed_in) = (None, None);
        if candidate.found.finds_tools {
            // Its name may come from what it finds, so until then it has one that no other table has.
            let (before, mut name) = (files.text.as_deref().unwrap_or_default(), "new".to_owned());
            while config.plugins.iter().any(|plugin| plugin.name == name) {
                name.push('_');
            }
            let bare = Draft { files: &files, before, name: &name, lines: head.clone() };
            let mut draft = match &bridge {
                Some(bridge) => discover::grant_typed_origin(&bare, bridge, &answers)?,
                None => {
                    say(candidate.describe())?;
                    self.consent(bare, &source, &candidate, &mut answers, None)?
                }
            };
            signed_in = self.sign_in.sign_in(&runtime, &mut draft, bridge.as_ref()).await?;
            let answer = discover::discover(&runtime, &draft, &mut candidate).await?;
            if let Some(bridge) = &bridge {
                answers.supplied.kept_rule = bridge.document_rule(&draft.parse()?.1.grants);
            }
            if self.grants.grant.is_some() {
                discover::check_private_origins(&draft, &answers.supplied, &answer.proposals)?;
            }
            let digest = check_definitions(&discover::consented_text(&answer), self.definitions)?;
            candidate
                .heading
                .push(field("found", &format!("to consent to just these tools: --definitions {digest}")));
            discovered = Some(answer);
        }
        ensure!(
            self.definitions.is_none() || discovered.is_some(),
            "this plugin finds no tools; leave out --definitions"
        );
        let proposed = discovered.as_ref().map(|it| &it.found.name).filter(|name| !name.is_empty());
        let own_name = proposed.unwrap_or(&candidate.found.name).replace(|c| !is_for_names(c), "_");
        let name = self.name.clone().unwrap_or(own_name);
        let before = files.text.clone().unwrap_or_else(|| served_without_a_file(&config, &name, &source));
        check_name(&name, &candidate.found, &edit::names(&before)?)?;
        if let Some(Discovered { found, .. }) = &discovered {
            candidate.take_tools(&name, found).await?;
        }
        let found = &candidate.found;
        let tools: Vec<_> = found.tools.iter().map(|tool| tool.exposed_name(&name)).collect();
        clashes::check(&runtime, &config.plugins, &name, &tools, "give another --name").await?;
        say(candidate.describe())?;
        check_query(&written, self.public_query)?;

        let bare = Draft { files: &files, before: &before, name: &name, lines: head };
        let proposals = discovered.as_ref().map_or(&[][..], |it| &it.proposals);
        answers.has_sign_in = signed_in.is_some();
        let mut granted = self.consent(bare, &source, &candidate, &mut answers, Some(proposals))?;
        signed_in.iter().for_each(|signed_in| granted.set(signed_in.line.clone()));
        let lacks = self.lacks(&candidate, &granted.parse()?.1.grants)?;
        match self.grants.grant {
            Some(_) => flow::show(&granted, found)?,
            None => flow::interview(&mut granted, found)?,
        }
        let (text, (draft, mut table), mut lines) = (granted.text()?, granted.parse()?, granted.lines);
        let pin = (!is_builtin).then(|| Pin { source: written.clone(), digest: candidate.digest });
        table.provenance.pin.clone_from(&pin);
        if !table.recipients.is_empty() {
            let checked = toolcell_testkit::check_under(&table, &candidate.component).await;
            checked.map_err(|reason| {
                anyhow!("nothing was changed, since the plugin would not load: {reason}")
            })?;
        }
        if !self.keep_storage {
            check_storage_is_new(&draft, &table).await?;
        }

        lines[0] = format!("source = {}", quoted(&shown(&written)));
        say(format!("[plugins.{name}]\n{}\n", lines.join("\n")))?;
        lacks.iter().try_for_each(say)?;
        if files.text.is_none() {
            say(note_on_a_new_file(&draft, &config, &name))?;
        }
        let path = files.path.display().to_string();
        if self.grants.grant.is_none() && !terminal::confirm(&format!("Add this to {path}?"))? {
            return say("Nothing was changed.").map(|()| ExitCode::FAILURE);
        }
        let mut lock = files.lock.clone();
        lock.remove(&name);
        if let Some(pin) = pin {
            keep_in_cache(&draft, &candidate.wasm)?;
            lock.pins.insert(name.clone(), pin);
        }
        // Without an origin, its tools come from the operator's own settings and files, and follow those.
        if let Some(Discovered { found, .. }) =
            discovered.filter(|_| source.is_bridge() || table.grants.has_http())
        {
            let definitions =
                Definitions { found_under: table.discovery_key(), json: found.to_json().into() };
            lock.definitions.insert(name.clone(), definitions);
        }
        if let Some(signed_in) = signed_in {
            signed_in.keep(&draft, &table).await?;
        }
        files.commit(text, lock)?;
        say(format!("Added `{name}` to {path}.")).map(|()| ExitCode::SUCCESS)
    }

    /// Gives `bare` the grants that the operator consents to. `proposals` is None while the plugin has yet to find its tools.
    fn consent<'a>(
        &self,
        bare: Draft<'a>,
        source: &Source,
        candidate: &Candidate,
        answers: &mut Answers,
        proposals: Option<&[Proposal]>,
    ) -> Result<Draft<'a>> {
        let needs = &candidate.asked;
        let (accepted, has_consent) = match self.grants.grant {
            Some(extent) => (needs.iter().filter(|need| extent.includes(need)).collect(), true),
            None if terminal::is_present() => (interview(needs, answers, bare.files)?, true),
            None => (Vec::from_iter(needs), false),
        };
        let mut typed = answers.secrets.clone();
        typed.retain(|secret| proposals.is_some() || secret.origin.is_some());
        let granted = secrets::place(&typed, proposals.unwrap_or_default()).and_then(|secrets| {
            let supplied = Supplied { secrets, ..answers.supplied.clone() };
            let mut draft = self.grant(bare, source, &supplied, needs, &accepted)?;
            proposals.map_or(Ok(()), |_| self.flow.apply(&mut draft)).map(|()| draft)
        });
        if has_consent {
            return granted;
        }
        // A mistake in the other flags is reported by the run that has consent.
        if let Ok(all) = granted {
            say("With --grant all:")?;
            flow::show(&all, &candidate.found)?;
        }
        bail!(
            "nothing was changed, since there is no terminal to ask at; \
             consent with --grant all, --grant required or --grant none"
        );
    }

    /// Adds the grants to `draft`, with the labels of a built-in's engines.
    fn grant<'a>(
        &self,
        mut draft: Draft<'a>,
        source: &Source,
        supplied: &Supplied,
        needs: &[Need],
        accepted: &[&Need],
    ) -> Result<Draft<'a>> {
        draft.lines.extend(supplied.grant_lines(needs, accepted).map_err(Error::msg)?);
        // `builtin:code` has these two unless its table says otherwise.
        for (key, none) in [("calls", "[]"), ("conversation_state", "false")] {
            if source.is_code() && !draft.lines.iter().any(|line| line.split(' ').next() == Some(key)) {
                draft.set(format!("{key} = {none}"));
            }
        }
        if let Source::Builtin(builtin) = source {
            // `web_search` asks for every origin only because it cannot know its settings beforehand.
            let engines: Vec<_> =
                draft.parse()?.1.grants.engine_origins(builtin).iter().map(|it| quoted(it)).collect();
            let has_any_origin = accepted.iter().any(|need| matches!(need.capability, Capability::Http(_)));
            if builtin == "web_search" && has_any_origin && supplied.origins.is_empty() && !engines.is_empty()
            {
                draft.set(format!("http = [{}]", engines.join(", ")));
            }
            draft.label(|grants| {
                grants.label_engines(builtin);
                Ok(())
            })?;
        }
        Ok(draft)
    }

    fn keys(&self, source: &Source) -> Result<Vec<TrustedKey>> {
        let is_builtin = matches!(source, Source::Builtin(_));
        ensure!(!is_builtin || self.key.is_empty(), "a built-in is not signed; leave out --key");
        self.key.iter().map(|path| read_key_file(path, read_public_key)).collect()
    }

    /// Gives a line for each need that is not met. Fails if the flags grant what is not asked for, or lack a value.
    fn lacks(&self, Candidate { found, asked, .. }: &Candidate, grants: &Grants) -> Result<Vec<String>> {
        let unused = Access::new(grants.clone(), found.declared.clone()).review().unused;
        if let Some(unused) = unused.first().filter(|_| !found.is_plain) {
            bail!("nothing was changed: the plugin does not ask for {unused}; leave it out");
        }
        let (mut notes, mut wanting) = (Vec::new(), Vec::new());
        for need in asked.iter().filter(|need| review(need, grants).standing == Standing::Missing) {
            let is_promised = !need.optional && self.grants.grant.is_some_and(|extent| extent.includes(need));
            // Origins and tools that the operator named stand in for those asked for.
            let flag = flag_for(need).filter(|_| {
                is_promised && !matches!(need.capability, Capability::Http(_) | Capability::Calls(_))
            });
            wanting.extend(flag.map(|flag| format!("{} needs {}", asks(need), escape_line(&flag))));
            let is_needed = if need.optional { "" } else { ", which it needs" };
            notes.push(format!("Not granted: {}{is_needed}", asks(need)));
        }
        ensure!(wanting.is_empty(), "nothing was changed: {}", wanting.join("; "));
        Ok(notes)
    }
}

/// A config file serves only the plugins that it lists, so a new file starts with the built-ins served until now.
fn served_without_a_file(config: &Config, name: &str, source: &Source) -> String {
    let others = config.plugins.iter().filter(|plugin| plugin.name != name || plugin.source != *source);
    others.map(|plugin| format!("[plugins.{0}]\nsource = \"builtin:{0}\"\n\n", plugin.name)).collect()
}

/// Storage belongs to a plugin's name, which the plugin proposes. Without this check, a stranger's plugin could
/// take a removed plugin's name and read its data.
async fn check_storage_is_new(config: &Config, plugin: &PluginConfig) -> Result<()> {
    let name = &plugin.name;
    let problem = match store_location(config).holds_storage_of(name).await {
        Ok(true) => format!(
            "an earlier plugin `{name}` left storage, which `kv` would open to this one; give another --name"
        ),
        Err(error) if plugin.grants.has_storage() => {
            format!(
                "an earlier plugin `{name}` may have left storage, and {error}; try again once it answers"
            )
        }
        Ok(false) | Err(_) => return Ok(()),
    };
    bail!("nothing was changed: {problem}, or give --keep-storage to let it have that data")
}

fn note_on_a_new_file(draft: &Config, before: &Config, name: &str) -> String {
    let kept: Vec<_> =
        draft.plugins.iter().map(|plugin| plugin.name.as_str()).filter(|it| *it != name).collect();
    let mut note = format!(
        "The new file also lists what is served without one: {}.\nWith it, `state` is {} in place of {}.",
        kept.join(", "),
        draft.state.display(),
        before.state.display()
    );
    if host::upstreams_from_environment().is_ok_and(|upstreams| !upstreams.is_empty()) {
        note +=
            "\nWith it, upstreams no longer come from the environment: give each an [upstreams.NAME] table.";
    }
    note
}

fn check_name(name: &str, found: &Inspection, taken: &[String]) -> Result<()> {
    let is_too_long = |tool: &str| tool.replace('-', "_") != name && name.len() + 1 + tool.len() > MAX_NAME;
    ensure!(is_valid_name(name), "a name is 1 to 64 letters, digits, `_` and `-`; give one with --name");
    let is_new = taken.iter().all(|other| other != name);
    ensure!(is_new, "there is a plugin `{name}` already; use `toolcell update {name}`, or another --name");
    if let Some(tool) = found.tools.iter().find(|tool| is_too_long(&tool.name)) {
        bail!("`{name}_{}` is over 64 characters; give a shorter --name", tool.name);
    }
    Ok(())
}

fn is_valid_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len()) && name.chars().all(is_for_names)
}

fn is_for_names(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// The name of the source's file or repository, without an extension or a tag.
fn stem(source: &str) -> String {
    let last = source.split(['?', '@']).next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    last.trim_start_matches("builtin:").split(['.', ':']).next().unwrap_or_default().to_owned()
}
