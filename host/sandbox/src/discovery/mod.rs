//! `toolcell:discovery`: the tools that a plugin finds at load.

mod found;
mod names;

use std::collections::HashMap;
use std::sync::Arc;

use serde::Deserialize;
use toolcell_engine::{CallContext, Stop};
use toolcell_policy::{Digest, Limits, Need, RequestSecrets};
use wasmtime::Store;

pub use self::found::Found;
use self::generated::DiscoveryPre;
use self::generated::exports::toolcell::discovery::finder;
use crate::capability::{Copies, InstanceState};
use crate::component::{Binding, Bound};
use crate::contract::{self, Failure, Manifest};
use crate::error::Skipped;
use crate::instance::{Job, Linked};
use crate::{Component, Plugin};

mod generated {
    wasmtime::component::bindgen!({
        path: ["../../wit", "../../wit/discovery"],
        world: "toolcell:discovery/discovery",
        exports: { default: async },
        with: { "toolcell:plugin/types": crate::contract::types },
    });
}

const MAX_FOUND_BYTES: u64 = 16 << 20;
const MAX_PROPOSALS: usize = 256;
const MAX_PROPOSED_PATHS: usize = 2 * found::MAX_TOOLS;

/// What a plugin answered when it was asked to find its tools.
pub struct Discovered {
    /// The part that is pinned.
    pub found: Found,
    /// The requests and secrets that those tools take.
    pub proposals: Vec<Proposal>,
}

/// Access that a plugin proposes for the tools that it found.
#[derive(Clone, Debug)]
pub struct Proposal {
    /// Requests, or a secret.
    pub need: Need,
    /// Where a secret goes, if the plugin says.
    pub placement: Option<Placement>,
}

/// Where a secret goes in a request. It is the plugin's text.
#[derive(Clone, Debug, Deserialize)]
#[expect(missing_docs, reason = "wit/discovery documents each")]
pub struct Placement {
    pub header: Option<String>,
    pub query: Option<String>,
    #[serde(default)]
    pub prefix: String,
}

impl Placement {
    /// Whether it names a query parameter rather than a header, and that name.
    pub fn place(&self) -> Option<(bool, &str)> {
        Some((self.query.is_some(), self.query.as_deref().or(self.header.as_deref())?))
    }
}

struct Discover(finder::Request);

impl Job for Discover {
    type Output = Result<finder::Found, Failure>;

    fn copies(&self, _: &Limits) -> Copies {
        Copies { max: MAX_FOUND_BYTES, expansion: 4, arguments: 0 }
    }

    async fn run(self, code: &Linked, store: &mut Store<InstanceState>) -> wasmtime::Result<Self::Output> {
        let guest = DiscoveryPre::new(code.instance.clone())?.instantiate_async(&mut *store).await?;
        store.data_mut().note_started();
        guest.toolcell_discovery_finder().call_discover(store, &self.0).await
    }
}

impl Plugin {
    /// Asks it for its tools. `files` has the content of each file that a setting names. The error is untrusted text.
    pub async fn discover(
        &self,
        files: Vec<(String, Vec<u8>)>,
        secrets: RequestSecrets,
    ) -> Result<Discovered, String> {
        let files = files.into_iter().map(|(setting, data)| finder::File { setting, data }).collect();
        let job = Discover(finder::Request { files, extensions: Vec::new() });
        let call = Arc::new(CallContext::for_discovery(self.state.limits.timeout, secrets));
        let (code, state) = (&self.component.code, self.state.for_discovery());
        let fault = match self.executor.run(job, code, state, Arc::clone(&call), None).await {
            Ok(Ok(mut found)) => {
                let proposals = proposals(std::mem::take(&mut found.needs))?;
                let found = tokio::task::spawn_blocking(|| Found::of(found)).await;
                return Ok(Discovered { found: found.map_err(|error| error.to_string())??, proposals });
            }
            Ok(Err(failure)) => format!("{:.1000}", failure.message),
            Err(Stop::InvalidOutput) => "its answer is unreadable, or over 16 MiB".to_owned(),
            Err(stop @ (Stop::OutOfFuel | Stop::OutOfMemory | Stop::Timeout)) => {
                format!("it {stop}; its `limits` apply to this as to a call")
            }
            Err(stop) => format!("it {stop}"),
        };
        let refused = call.effects.refusals().into_iter().next().map(|refusal| {
            let fix = refusal.fix.map(|line| format!("; to allow it: {line}")).unwrap_or_default();
            format!(" (the host refused {}: {}{fix})", refusal.target, refusal.reason)
        });
        Err(format!("its tools could not be found: {fault}{}", refused.unwrap_or_default()))
    }
}

fn proposals(needs: Vec<contract::Need>) -> Result<Vec<Proposal>, String> {
    use contract::Capability::{Http, Secret};
    let listed = |need: &contract::Need| if let Http(it) = &need.capability { it.paths.len() } else { 0 };
    if needs.len() > MAX_PROPOSALS || needs.iter().map(listed).sum::<usize>() > MAX_PROPOSED_PATHS {
        return Err(format!("it proposes over {MAX_PROPOSALS} needs, or over {MAX_PROPOSED_PATHS} paths"));
    }
    let proposal = |need: &contract::Need| {
        let placement = need.extensions.iter().find(|extension| extension.name == "placement");
        let placement = placement.and_then(|extension| serde_json::from_str(&extension.value).ok());
        let need = need.to_policy(MAX_PROPOSED_PATHS);
        Ok(Proposal {
            need: need.map_err(|why| format!("it proposes a need that is not valid: {why}"))?,
            placement,
        })
    };
    needs.iter().filter(|need| matches!(need.capability, Http(_) | Secret(_))).map(proposal).collect()
}

impl Component {
    /// The same code, with `found` beside the tools of its manifest and named to fit the table `plugin`.
    ///
    /// `key` stands for the settings that they were found under.
    #[must_use]
    pub fn with_found(&self, plugin: &str, found: &Found, key: Digest) -> Self {
        let mut manifest = Manifest::clone(&self.manifest);
        let (mut tools, mut skipped) = (HashMap::new(), found.skipped());
        let own = manifest.tools.iter().map(|tool| tool.name.as_str());
        for (name, (mut tool, json)) in
            names::choose(plugin, own, &found.names()).into_iter().zip(found.tools())
        {
            match name {
                Some(name) => {
                    tools.insert(
                        name.clone(),
                        Binding { name: std::mem::replace(&mut tool.name, name), json },
                    );
                    manifest.tools.push(tool);
                }
                None => skipped.push(Skipped { name: tool.name, reason: "another tool has its name".into() }),
            }
        }
        for (own, found) in
            [(&mut manifest.version, &found.version), (&mut manifest.description, &found.description)]
        {
            if !found.is_empty() {
                own.clone_from(found);
            }
        }
        let bound = Some(Arc::new(Bound { key, tools, skipped }));
        Self { manifest: Arc::new(manifest), bound, ..self.clone() }
    }

    /// Whether it has the export with which a plugin finds tools.
    pub fn finds_tools(&self) -> bool {
        self.code.pooled.native.as_ref().is_some_and(|native| native.finds_tools)
    }

    /// The `key` of [`Component::with_found`], if it came from that.
    pub fn found_under(&self) -> Option<Digest> {
        self.bound.as_ref().map(|bound| bound.key)
    }

    /// The plugin's own name for `tool` and its binding, if it is one that was found.
    pub fn binding(&self, tool: &str) -> Option<(&str, &str)> {
        self.bound.as_ref()?.tools.get(tool).map(|binding| (&*binding.name, &*binding.json))
    }
}
