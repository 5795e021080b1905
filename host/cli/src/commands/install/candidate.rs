//! A component that has been fetched and looked at, and has no access yet.

use std::sync::Arc;

use anyhow::{bail, ensure};
use toolcell_engine::escape_line;
use toolcell_policy::{
    Access, CompileLimits, Config, Digest, Grants, Need, NeedReview, PluginConfig, Source, TrustedKey,
};
use toolcell_runtime::Runtime;
use toolcell_runtime::discovery::{self, Component, Discovered, Found};
use toolcell_sources::{fetch, is_signed, verify};
use toolcell_testkit::{InspectedTool, Inspection, inspect, inspect_found};

use super::{Failed, shown};
use crate::Result;
use crate::commands::inspect::field;

pub(super) struct Candidate {
    pub(super) wasm: Arc<[u8]>,
    pub(super) digest: Digest,
    /// Once it has taken the tools that it found, it has those too.
    pub(super) component: Component,
    pub(super) found: Inspection,
    /// What it declares, or what it proposes for the tools that it found.
    pub(super) asked: Vec<Need>,
    /// The lines that show the component's source, digest and signer.
    pub(super) heading: Vec<String>,
}

impl Candidate {
    /// Fetches, verifies and inspects a component. `name` is used if the component has no name of its own.
    pub(super) async fn get(
        runtime: &Runtime,
        name: &str,
        written: &str,
        source: &Source,
        keys: &[TrustedKey],
        expected: Option<Digest>,
    ) -> Result<Self> {
        let fail = |reason: String| Failed(format!("{}: {reason}", shown(written)));
        let config: &Config = &runtime.config();
        let wasm: Arc<[u8]> = fetch(config, source).await.map_err(|it| fail(it.to_string()))?.into();
        let digest = Digest::of(&wasm);
        if let Some(expected) = expected.filter(|expected| *expected != digest) {
            bail!(fail(format!("it is {digest}, and --digest asks for {expected}; review it again")));
        }
        // The signature is checked before any of the component is compiled or run.
        let signer = verify(&wasm, keys).map_err(|error| fail(error.to_string()))?;
        let signed = match signer {
            Some(key) => format!("by the trusted key {key}"),
            None if matches!(source, Source::Builtin(_)) => "it is part of toolcell".to_owned(),
            None if is_signed(&wasm) => "not checked: no key is trusted for it".to_owned(),
            None => "no".to_owned(),
        };
        let found = inspect(runtime, name, Arc::clone(&wasm), compile_limits(config, source)).await;
        ensure!(found.errors.is_empty(), fail(format!("it would not load: {}", found.errors.join("; "))));
        let heading = vec![
            field("source", &shown(written)),
            field("digest", &digest.to_string()),
            field("signed", &signed),
        ];
        let component = runtime.sandbox.load(name, Arc::clone(&wasm), compile_limits(config, source)).await?;
        Ok(Self { asked: found.declared.clone(), wasm, digest, component, found, heading })
    }

    /// Asks it for its tools, under the grants of `table`.
    pub(super) async fn discover(
        &self,
        runtime: &Runtime,
        config: &Config,
        table: &PluginConfig,
    ) -> Result<Discovered> {
        let discovered = discovery::discover(
            &runtime.sandbox,
            config,
            table,
            &self.component,
            crate::requester::secrets()?,
        )
        .await;
        runtime.tokens.finish().await;
        Ok(discovered
            .map_err(|reason| Failed(escape_line(&format!("nothing was changed, since {reason}"))))?)
    }

    /// Gives it the tools that it `found`, as a plugin named `name` would serve them.
    pub(super) async fn take_tools(&mut self, name: &str, found: &Found) -> Result<()> {
        self.component = self.component.with_found(name, found, Digest::of(&[]));
        self.found = inspect_found(name, self.component.clone()).await;
        let errors = &self.found.errors;
        ensure!(errors.is_empty(), Failed(format!("`{name}` would not load: {}", errors.join("; "))));
        Ok(())
    }

    pub(super) fn describe(&self) -> String {
        let found = &self.found;
        let mut lines = vec![format!("plugin {} {}", found.name, found.version).trim_end().to_owned()];
        lines.extend(self.heading.clone());
        lines.extend((!found.description.is_empty()).then(|| field("about", &found.description)));
        lines.extend(
            found.tools.iter().map(|tool| field("tool", &(describe_tool(tool) + &found_schemas(tool)))),
        );
        lines.extend(found.skipped.iter().map(|skipped| field("skipped", skipped)));
        if found.finds_tools && self.component.found_under().is_none() {
            lines.push(field("finds", "its tools, with what you grant; they are shown before it is added"));
        }
        for warning in &found.warnings {
            let tool = warning.tool.as_ref().map(|tool| format!("`{tool}`: ")).unwrap_or_default();
            lines.push(field("warning", &format!("{tool}{}", warning.message)));
        }
        // The needs come last, so that no long description can scroll them out of sight.
        lines.extend(self.asked.iter().map(|need| field("asks for", &describe_need(need))));
        if found.is_plain {
            lines.push(field("asks for", "a plain component cannot say, so it has all that is granted"));
        } else if self.asked.is_empty() {
            lines.push(field("asks for", "nothing"));
        }
        lines.join("\n") + "\n"
    }
}

/// The config's `[compile]` limits do not apply to built-ins.
pub(super) fn compile_limits(config: &Config, source: &Source) -> CompileLimits {
    if matches!(source, Source::Builtin(_)) { CompileLimits::default() } else { config.compile }
}

pub(super) fn describe_tool(tool: &InspectedTool) -> String {
    let hints = if tool.hints.is_empty() { String::new() } else { format!(" ({})", tool.hints.join(", ")) };
    format!("{}{hints}\n{}", tool.name, tool.description).trim_end().to_owned()
}

/// A model reads the descriptions in a schema too, so a server could hide instructions there.
fn found_schemas(tool: &InspectedTool) -> String {
    let schemas = [("input", Some(&tool.input_schema)), ("output", tool.output_schema.as_ref())];
    let found = schemas.into_iter().filter(|_| tool.binding.is_some());
    found.filter_map(|(what, schema)| Some(format!("\n{what}: {}", schema?))).collect()
}

pub(super) fn describe_need(need: &Need) -> String {
    let optional = if need.optional { " (optional)" } else { "" };
    format!("{}{optional}\nit says: {:.500}", asks(need), escape_line(&need.reason))
}

/// Describes a need in full, since a rule that was cut short could hide its widest part.
pub(super) fn asks(need: &Need) -> String {
    escape_line(&review(need, &Grants::default()).asks)
}

pub(super) fn review(need: &Need, grants: &Grants) -> NeedReview {
    Access::new(grants.clone(), vec![need.clone()]).review().needs.remove(0)
}
