//! Which upstream serves a model's name, and under what name of its own.

use toolcell_wire::Format;
use wildmatch::WildMatch;

use super::Upstream;
use crate::reader::{Node, Result};

/// One entry of `aliases`.
#[derive(Clone)]
pub(super) struct Alias {
    key: String,
    pattern: WildMatch,
    model: String,
}

impl Alias {
    pub(super) fn read_all(node: &Node<'_>) -> Result<Vec<Self>> {
        let read = |(key, node): (&str, Node<'_>)| {
            // TOML reads a bare `gpt-4.1` as a table `gpt-4` with the key `1`.
            if node.is_table() {
                return Err(node.error("a name with a dot in it needs quotes, as in \"gpt-4.1\" = \"qwen3\""));
            }
            let model = node.string()?.trim().to_owned();
            if key.is_empty() || model.is_empty() || is_pattern(&model) {
                return Err(node.error(
                    "expected a client's name or pattern, and then one model of the upstream, as in \"gpt-*\" = \"qwen3\"",
                ));
            }
            Ok(Self { key: key.to_owned(), pattern: WildMatch::new(key), model })
        };
        node.entries()?.into_iter().map(read).collect()
    }
}

fn is_pattern(name: &str) -> bool {
    name.contains(['*', '?'])
}

impl Upstream {
    /// The upstream for a request in `format`, and the API in which to ask it.
    ///
    /// That is the first to serve `model` in `format`, or else the first to serve it at all.
    pub fn route<'a>(upstreams: &'a [Self], format: Format, model: &str) -> Option<(&'a Self, Format)> {
        let first = |is_candidate: &dyn Fn(&Self) -> bool| {
            let mut serving = upstreams.iter().filter(|it| it.serves(model) && is_candidate(it));
            match serving.clone().find(|upstream| upstream.apis.contains(&format)) {
                Some(upstream) => Some((upstream, format)),
                None => serving.find_map(|upstream| Some((upstream, *upstream.apis.first()?))),
            }
        };
        first(&|upstream| !upstream.is_wrong_vendor_for(model)).or_else(|| first(&|_| true))
    }

    /// With no `models` a vendor's own API takes any name, though it has none of the other vendor's models.
    fn is_wrong_vendor_for(&self, model: &str) -> bool {
        let is_foreign = match self.host.as_str() {
            "api.anthropic.com" => !model.starts_with("claude"),
            "api.openai.com" => model.starts_with("claude"),
            _ => false,
        };
        is_foreign && self.models.is_none() && self.alias(model).is_none()
    }

    /// Whether `model` is among its `models` or its `aliases`.
    pub fn serves(&self, model: &str) -> bool {
        self.models.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(model)))
            || self.alias(model).is_some()
    }

    /// The upstream's own name for a client's `model`, if that is an alias. An exact key wins, then the first pattern.
    pub fn alias(&self, model: &str) -> Option<&str> {
        let exact = self.aliases.iter().find(|alias| alias.key == model);
        let found = exact.or_else(|| self.aliases.iter().find(|alias| alias.pattern.matches(model)));
        found.map(|alias| alias.model.as_str())
    }

    /// The keys of its `aliases` that are names and no patterns.
    pub fn alias_names(&self) -> impl Iterator<Item = &str> {
        self.aliases.iter().map(|alias| alias.key.as_str()).filter(|key| !is_pattern(key))
    }

    /// The first of its `models` that is a name and no pattern.
    pub fn named_model(&self) -> Option<String> {
        self.models.iter().flatten().map(WildMatch::to_string).find(|name| !is_pattern(name))
    }
}
