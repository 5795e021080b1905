//! What an operator can grant to a plugin, as its table in the config says it.

mod calls;
pub(crate) mod dirs;
mod engines;
mod http;
mod in_code;
mod labelling;
mod labels;
mod models;
mod paths;
mod secret;
mod storage;

use std::sync::Arc;

pub use self::calls::ToolPatterns;
pub use self::dirs::{DirGrant, Quota, parse_guest_path};
pub(crate) use self::http::HttpGrant;
pub use self::http::HttpRule;
pub use self::labels::Labels;
pub(crate) use self::models::ModelGrant;
pub use self::secret::{Placement, Secret, SecretValue};
pub(crate) use self::storage::MAX_KV_QUOTA;
pub use self::storage::StorageGrant;
use crate::credentials::OAuth;
use crate::reader::{Node, Result, Table, is_variable_name};
use crate::upstream::Upstream;

/// What the operator granted. The default is nothing.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    pub(crate) dirs: Vec<DirGrant>,
    pub(crate) env: Vec<Setting>,
    pub(crate) config: Vec<Setting>,
    pub(crate) http: Vec<HttpGrant>,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) kv: Option<StorageGrant>,
    pub(crate) models: Vec<ModelGrant>,
    pub(crate) transcript: bool,
    pub(crate) calls: ToolPatterns,
    pub(crate) conversation_state: bool,
    /// Whether they are those of the built-in `web_search`, whose requests go only to its engines.
    pub(crate) is_for_search: bool,
}

/// An entry of `env` or `config`.
#[derive(Clone)]
pub(crate) struct Setting {
    pub(crate) name: String,
    pub(crate) value: String,
    /// The value as TOML, with `${NAME}` left in place.
    pub(crate) written: String,
}

impl std::fmt::Debug for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl Grants {
    /// `builtin` is the plugin's name as a built-in. `code` has two grants unless its table takes them away.
    pub(crate) fn read(
        plugin: &str,
        table: &Table<'_>,
        upstreams: &[Upstream],
        builtin: Option<&str>,
    ) -> Result<Self> {
        let is_code = builtin == Some("code");
        let calls = table.optional("calls", |node| node.list(Node::pattern))?.map(ToolPatterns);
        let http = table.list("http", HttpGrant::read)?;
        let config = table.optional("config", |node| read_settings(node, false))?.unwrap_or_default();
        let url = config.iter().find(|setting| setting.name == "url").map(|setting| setting.value.as_str());
        let secrets = table.optional("secrets", |node| Secret::read_all(node, plugin, &http, url))?;
        Ok(Self {
            dirs: table.list("dirs", DirGrant::read)?,
            env: table.optional("env", |node| read_settings(node, true))?.unwrap_or_default(),
            config,
            secrets: secrets.unwrap_or_default(),
            http,
            kv: table.optional("kv", StorageGrant::read)?.flatten(),
            models: table.list("models", |node| ModelGrant::read(node, upstreams))?,
            transcript: table.optional("transcript", Node::bool)?.unwrap_or(false),
            calls: calls.or(is_code.then(ToolPatterns::all)).unwrap_or_default(),
            conversation_state: table.optional("conversation_state", Node::bool)?.unwrap_or(is_code),
            is_for_search: builtin == Some("web_search"),
        })
    }

    /// The origin of a bridge's server, or the file of its description. A URL's path or query may hold a token.
    pub fn bridged_server(&self) -> Option<String> {
        let setting = self.config.iter().find(|it| matches!(&*it.name, "url" | "document"))?;
        let url = url::Url::parse(&setting.value);
        Some(url.map_or_else(|_| setting.value.clone(), |url| url.origin().ascii_serialization()))
    }

    /// Whether `kv` is granted.
    pub fn has_storage(&self) -> bool {
        self.kv.is_some()
    }

    /// The entries of `dirs`.
    pub fn dirs(&self) -> &[DirGrant] {
        &self.dirs
    }

    pub(crate) fn allow_changes(&self) -> bool {
        self.dirs.iter().any(|dir| dir.write)
            || self.has_storage()
            || self.has_models()
            || !self.http.is_empty()
    }

    /// Whether any origin is granted.
    pub fn has_http(&self) -> bool {
        !self.http.is_empty()
    }

    /// The entry of `http` that would add the part of `rule` that is not granted, if there is such a part.
    pub fn entry_lacking_for(&self, rule: &HttpRule) -> Option<String> {
        rule.beyond(&self.http).map(|rest| HttpGrant::of(rest).with_all_paths())
    }

    /// Whether a secret goes to the origin of `rule`, in the query parameter or else the header `name`.
    pub fn has_secret_in(&self, rule: &HttpRule, is_in_query: bool, name: &str) -> bool {
        self.secrets.iter().filter(|secret| rule.origin.matches(&secret.origin)).any(|secret| {
            match secret.placement() {
                Placement::Query(own) => is_in_query && own == name,
                Placement::Header(own) => !is_in_query && own.as_str().eq_ignore_ascii_case(name),
            }
        })
    }

    /// The `oauth` of each secret that has one.
    pub fn oauth_clients(&self) -> impl Iterator<Item = &Arc<OAuth>> {
        self.secrets.iter().filter_map(|secret| match secret.value() {
            SecretValue::OAuth(oauth) => Some(oauth),
            SecretValue::Text(_) => None,
        })
    }

    /// The value of a setting.
    pub fn setting(&self, name: &str) -> Option<&str> {
        self.config.iter().find(|setting| setting.name == name).map(|setting| setting.value.as_str())
    }

    /// The origin of each setting that is a URL whose path may come from a variable, and so may hold a token.
    pub fn origins_with_hidden_paths(&self) -> Vec<String> {
        let has_variable = |it: &&Setting| it.written.split('?').next().is_some_and(|url| url.contains("${"));
        let urls = self.config.iter().filter(has_variable).filter_map(|it| url::Url::parse(&it.value).ok());
        urls.map(|url| url.origin().ascii_serialization()).collect()
    }

    /// Whether `calls` names any tool.
    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Whether any model is granted.
    pub fn has_models(&self) -> bool {
        !self.models.is_empty()
    }

    /// Whether it still gives all that `earlier` gave. A new value or quota takes nothing away.
    pub fn covers(&self, earlier: &Self) -> bool {
        fn all_in<T>(earlier: &[T], now: &[T], covers: impl Fn(&T, &T) -> bool) -> bool {
            earlier.iter().all(|old| now.iter().any(|new| covers(new, old)))
        }
        all_in(&earlier.dirs, &self.dirs, DirGrant::covers)
            && all_in(&earlier.http, &self.http, |new, old| {
                new.rule.covers(&old.rule) && (new.private || !old.private) && new.labels.covers(old.labels)
            })
            && all_in(&earlier.secrets, &self.secrets, |new, old| new.origin == old.origin)
            && all_in(&earlier.env, &self.env, |new, old| new.name == old.name)
            && all_in(&earlier.config, &self.config, |new, old| new.name == old.name)
            && all_in(&earlier.models, &self.models, ModelGrant::eq)
            && earlier.kv.is_none_or(|old| self.kv.is_some_and(|new| new.covers(old)))
            && (self.transcript || !earlier.transcript)
            && self.calls.covers(&earlier.calls)
            && (self.conversation_state || !earlier.conversation_state)
    }
}

fn read_settings(node: &Node<'_>, are_variables: bool) -> Result<Vec<Setting>> {
    let settings = node.entries()?.into_iter().map(|(name, node)| {
        if are_variables && !is_variable_name(name) {
            return Err(node.error("a variable's name is letters, digits and `_`"));
        }
        Ok(Setting { name: name.to_owned(), value: node.string()?, written: node.requoted()? })
    });
    settings.collect()
}
