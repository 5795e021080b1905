//! A component with each of its tools checked separately, so that one bad tool hides no other.

use std::collections::HashSet;
use std::sync::Arc;

use toolcell_engine::{Definition, escape_line};
use toolcell_policy::CompileLimits;
use toolcell_runtime::{Runtime, manifest};
use toolcell_sandbox::{Component, Skipped};

pub(crate) struct Survey {
    /// The name that an operator would most likely give the plugin in the config.
    pub(crate) name: String,
    pub(crate) component: Component,
    /// The outcome of checking each tool of the manifest. Empty if there are too many tools to check.
    pub(crate) tools: Vec<Result<Definition, String>>,
}

impl Survey {
    /// `name` is used if the component has no name of its own. The error is safe to print.
    pub(crate) async fn of(
        runtime: &Runtime,
        name: &str,
        wasm: Arc<[u8]>,
        limits: CompileLimits,
    ) -> Result<Self, String> {
        let name = as_key(name).unwrap_or_else(|| "plugin".to_owned());
        let component = runtime.sandbox.load(&name, wasm, limits).await;
        let component = component.map_err(|error| escape_line(&error.to_string()))?;
        let name = as_key(&component.manifest().name).unwrap_or(name);
        Self::of_component(name, component).await
    }

    pub(crate) async fn of_component(name: String, component: Component) -> Result<Self, String> {
        let mut tools = manifest::check_each(&name, &component).await?;
        let mut names = HashSet::new();
        for tool in &mut tools {
            if tool.as_ref().is_ok_and(|definition| !names.insert(definition.name.clone())) {
                *tool = Err("another tool has the same name; rename one of them".to_owned());
            }
        }
        Ok(Self { name, component, tools })
    }

    /// Why a host would not serve the component, escaped for printing. Some tools can be skipped instead.
    pub(crate) fn faults(&self) -> Vec<String> {
        if let Err(fault) = manifest::check_count(&self.component) {
            return vec![fault];
        }
        let has_any = self.tools.iter().any(Result::is_ok);
        if !has_any && self.component.found_under().is_some() {
            let refused =
                self.refused().map(|(name, reason)| Skipped { name: name.clone(), reason: reason.clone() });
            let skipped = Vec::from_iter(refused.chain(self.component.skipped().iter().cloned()));
            return vec![escape_line(&manifest::none_found(&skipped))];
        }
        self.refused()
            .filter(|(name, _)| !has_any || !manifest::may_skip(&self.component, name))
            .map(|(name, reason)| escape_line(&format!("tool `{name:.64}`: {reason:.2000}")))
            .collect()
    }

    /// Each tool that fails its checks, and why.
    pub(crate) fn refused(&self) -> impl Iterator<Item = (&String, &String)> {
        let tools = self.component.manifest().tools.iter().zip(&self.tools);
        tools.filter_map(|(tool, checked)| Some((&tool.name, checked.as_ref().err()?)))
    }
}

fn as_key(name: &str) -> Option<String> {
    let fit = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    (1..=64).contains(&name.len()).then(|| name.chars().map(fit).collect())
}
