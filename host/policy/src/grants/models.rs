//! Which models a plugin may ask, and on which upstreams.

use wildmatch::WildMatch;

use crate::reader::{Node, Result, quote};
use crate::upstream::Upstream;

/// One entry of a plugin's `models`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ModelGrant {
    /// `None` allows any upstream that serves the model.
    pub(crate) upstream: Option<String>,
    pub(crate) model: WildMatch,
}

impl ModelGrant {
    pub(crate) fn read(node: &Node<'_>, upstreams: &[Upstream]) -> Result<Self> {
        if !node.is_table() {
            return Ok(Self { upstream: None, model: node.pattern()? });
        }
        let table = node.table(&["upstream", "model"])?;
        let upstream = table.required("upstream", "\"claude\"")?.parsed(|name| {
            let is_known = upstreams.iter().any(|upstream| upstream.name == name);
            is_known.then(|| name.to_owned()).ok_or_else(|| "names no [upstreams.NAME] table".to_owned())
        })?;
        Ok(Self { upstream: Some(upstream), model: table.required("model", "\"claude-*\"")?.pattern()? })
    }

    pub(crate) fn to_toml(&self) -> String {
        let model = quote(&self.model.to_string());
        self.upstream
            .as_ref()
            .map_or(model.clone(), |name| format!("{{ upstream = \"{name}\", model = {model} }}"))
    }
}
