//! Which models a plugin may ask, and on which upstreams.

use toolcell_wire::Format;
use wildmatch::WildMatch;

use crate::access::{Access, AccessKind, Capability, Refusal, UNDECLARED};
use crate::reader::{Node, Result, array, quote};
use crate::upstream::Upstream;

/// One entry of a plugin's `models`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ModelGrant {
    /// None is whichever serves the model.
    upstream: Option<String>,
    model: WildMatch,
}

impl ModelGrant {
    pub(crate) fn any() -> Self {
        Self { upstream: None, model: WildMatch::new("*") }
    }

    pub(crate) fn read(node: &Node<'_>, upstreams: &[Upstream]) -> Result<Self> {
        if !node.is_table() {
            return Ok(Self { upstream: None, model: WildMatch::new(&node.string()?) });
        }
        let table = node.table(&["upstream", "model"])?;
        let upstream = table.required("upstream", "\"claude\"")?.parsed(|name| {
            let known = upstreams.iter().find(|upstream| upstream.name == name);
            known
                .map(|upstream| upstream.name.clone())
                .ok_or_else(|| "names no [upstreams.NAME] table".to_owned())
        })?;
        Ok(Self {
            upstream: Some(upstream),
            model: WildMatch::new(&table.required("model", "\"claude-*\"")?.string()?),
        })
    }

    fn to_toml(&self) -> String {
        let model = quote(&self.model.to_string());
        self.upstream
            .as_ref()
            .map_or(model.clone(), |name| format!("{{ upstream = \"{name}\", model = {model} }}"))
    }
}

impl Access {
    /// Whether a call could change anything beyond its own memory.
    pub fn can_change_things(&self) -> bool {
        self.has_network() || self.grants.kv_quota.is_some() || self.dirs().iter().any(|dir| dir.write)
    }

    /// Whether any grant leads off this host: to an origin, or to a model.
    pub fn has_network(&self) -> bool {
        !self.grants.http.is_empty() || !self.grants.models.is_empty()
    }

    /// The names and patterns of the models that the guest may ask.
    pub fn models(&self) -> Vec<String> {
        let granted = self.grants.models.iter().filter(|_| self.declares_models());
        granted.map(|grant| grant.model.to_string()).collect()
    }

    pub(crate) fn declares_models(&self) -> bool {
        self.declares(|capability| matches!(capability, Capability::Models))
    }

    /// The first upstream on which `model` is granted and served, with its first API among `apis`.
    pub fn check_model<'a>(
        &self,
        upstreams: &'a [Upstream],
        model: &str,
        apis: &[Format],
    ) -> std::result::Result<(&'a Upstream, Format), Refusal> {
        let refusal = |reason| Refusal::new(AccessKind::Models, model, reason);
        if !self.declares_models() {
            return Err(refusal(UNDECLARED));
        }
        let grants = || self.grants.models.iter().filter(|grant| grant.model.matches(model));
        if grants().next().is_none() {
            // A pattern would grant more than was asked for.
            let fix = (model.len() <= 256 && !model.contains(['*', '?'])).then(|| self.models_line(model));
            return Err(refusal("the model is not granted").fixed_by(fix));
        }
        let is_granted = |upstream: &&Upstream| {
            upstream.serves(model)
                && grants().any(|grant| grant.upstream.as_ref().is_none_or(|name| *name == upstream.name))
        };
        let with_api =
            |upstream: &'a Upstream| Some((upstream, *upstream.apis.iter().find(|api| apis.contains(api))?));
        let found = upstreams.iter().filter(is_granted).find_map(with_api);
        found.ok_or_else(|| refusal("no granted upstream serves the model in an API that can do this"))
    }

    pub(crate) fn models_line(&self, model: &str) -> String {
        format!(
            "models = {}",
            array(self.grants.models.iter().map(ModelGrant::to_toml).chain([quote(model)]))
        )
    }

    /// Whether the guest is given the conversation.
    pub fn has_transcript(&self) -> bool {
        self.grants.transcript && self.declares(|capability| matches!(capability, Capability::Transcript))
    }
}
