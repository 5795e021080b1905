//! One `[plugins.NAME]` table.

use std::time::Duration;

use crate::dirs::DirGrant;
use crate::http_grant::HttpGrant;
use crate::limits::Limits;
use crate::lock::Lock;
use crate::model_grant::ModelGrant;
use crate::provenance::{Provenance, TrustedKey};
use crate::reader::{Node, Result, check_name, is_variable_name};
use crate::secret::Secret;
use crate::source::Source;
use crate::units::{self, GIB, MIB};
use crate::upstream::Upstream;

/// A model can take minutes to answer.
const DEFAULT_TIMEOUT_WITH_MODELS: Duration = Duration::from_mins(5);
const MAX_DESCRIPTION_BYTES: usize = 16 << 10;
pub(crate) const DEFAULT_KV_QUOTA: u64 = 16 * MIB;
pub(crate) const MAX_KV_QUOTA: u64 = 1024 * GIB;

/// A plugin as the operator set it up.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PluginConfig {
    /// The table's key, which starts the name of each tool.
    pub name: String,
    /// Where its component is.
    pub source: Source,
    /// What its bytes must satisfy.
    pub provenance: Provenance,
    /// What it may use.
    pub limits: Limits,
    /// What it may reach. A native plugin must also declare the need.
    pub grants: Grants,
    /// Whether its text reaches the model without a fence.
    pub trust_output: bool,
    /// Whether the gateway answers Anthropic's editor and memory tools with it, in the client's place.
    pub answer_anthropic_tools: bool,
    /// The tools to expose. None is all.
    pub tools: Option<Vec<String>>,
    /// What the model is told of its tools, in place of the plugin's own words.
    pub descriptions: Vec<Description>,
    /// The tools that wait for a person, named as in `tools`, or `*`. None is those that say they are destructive.
    pub approval: Option<Vec<String>>,
    /// The file and line of `source`, for faults that show only when the plugin loads.
    pub source_place: Option<String>,
    /// The same for `tools`.
    pub tools_place: Option<String>,
    /// The same for `approval`.
    pub approval_place: Option<String>,
    /// Of all that its table says.
    fingerprint: u64,
}

/// The operator's description of one tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Description {
    /// The plugin's own name for the tool, or its exposed name.
    pub tool: String,
    /// Never blank.
    pub text: String,
    /// Its file and line.
    pub place: String,
}

/// What the operator granted. The default is nothing.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    pub(crate) dirs: Vec<DirGrant>,
    pub(crate) env: Vec<Setting>,
    pub(crate) config: Vec<Setting>,
    pub(crate) http: Vec<HttpGrant>,
    pub(crate) secrets: Vec<Secret>,
    pub(crate) kv_quota: Option<u64>,
    pub(crate) models: Vec<ModelGrant>,
    pub(crate) transcript: bool,
}

/// An entry of `env` or `config`.
#[derive(Clone)]
pub(crate) struct Setting {
    pub(crate) name: String,
    pub(crate) value: String,
    /// As TOML, with `${NAME}` left in place.
    pub(crate) written: String,
}

impl std::fmt::Debug for Setting {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.name)
    }
}

impl PluginConfig {
    pub(crate) fn builtin(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            source: Source::Builtin(name.to_owned()),
            provenance: Provenance::default(),
            limits: Limits::default(),
            grants: Grants::default(),
            trust_output: false,
            answer_anthropic_tools: false,
            tools: None,
            descriptions: Vec::new(),
            source_place: None,
            tools_place: None,
            // With no grants there is nothing to destroy.
            approval: Some(Vec::new()),
            approval_place: None,
            fingerprint: 0,
        }
    }

    pub(crate) fn read(
        name: &str,
        node: &Node<'_>,
        upstreams: &[Upstream],
        lock: &Lock,
        host_keys: &[TrustedKey],
    ) -> Result<Self> {
        check_name(name, node)?;
        let table = node.table(&[
            "source",
            "trusted_keys",
            "limits",
            "dirs",
            "http",
            "secrets",
            "env",
            "config",
            "kv",
            "models",
            "transcript",
            "trust_output",
            "answer_anthropic_tools",
            "tools",
            "descriptions",
            "approval",
        ])?;
        let http = table.list("http", HttpGrant::read)?;
        let grants = Grants {
            dirs: table.list("dirs", DirGrant::read)?,
            env: table.optional("env", |node| read_settings(node, true))?.unwrap_or_default(),
            config: table.optional("config", |node| read_settings(node, false))?.unwrap_or_default(),
            secrets: table.optional("secrets", |node| Secret::read_all(node, &http))?.unwrap_or_default(),
            http,
            kv_quota: table.optional("kv", read_kv)?.flatten(),
            models: table.list("models", |node| ModelGrant::read(node, upstreams))?,
            transcript: table.optional("transcript", Node::bool)?.unwrap_or(false),
        };
        let mut limits = Limits::default();
        if !grants.models.is_empty() {
            limits.timeout = DEFAULT_TIMEOUT_WITH_MODELS;
        }
        let source = Source::read(table.required("source", "\"tool.wasm\" or \"builtin:files\"")?)?;
        // As without a config. So `apply_patch` needs no `approval = []`, which would outlast a later grant.
        let is_harmless = matches!(source, Source::Builtin(_)) && !grants.allow_changes();
        Ok(Self {
            name: name.to_owned(),
            source,
            provenance: Provenance::read(name, &table, lock, host_keys)?,
            limits: table.optional("limits", |node| Limits::read(node, &limits))?.unwrap_or(limits),
            grants,
            trust_output: table.optional("trust_output", Node::bool)?.unwrap_or(false),
            answer_anthropic_tools: table.optional("answer_anthropic_tools", Node::bool)?.unwrap_or(false),
            tools: table.optional("tools", |node| node.list(Node::string))?,
            descriptions: table.optional("descriptions", read_descriptions)?.unwrap_or_default(),
            source_place: table.get("source").map(Node::place),
            tools_place: table.get("tools").map(Node::place),
            approval: table
                .optional("approval", |node| node.list(Node::string))?
                .or(is_harmless.then(Vec::new)),
            approval_place: table.get("approval").map(Node::place),
            fingerprint: node.fingerprint(),
        })
    }

    /// Whether a reload from this to `other` changes nothing.
    pub fn is_same_as(&self, other: &Self) -> bool {
        // The same words may lead to another directory, once a link has changed.
        self.fingerprint == other.fingerprint
            && self.has_source_of(other)
            && other.grants.covers(&self.grants)
    }

    /// Whether the code that `other` may run comes from the same place, under the same checks.
    pub fn has_source_of(&self, other: &Self) -> bool {
        self.source == other.source && self.provenance == other.provenance
    }

    /// Whether what was loaded under `earlier` may go on running: no grant and no trusted key is withdrawn.
    pub fn covers(&self, earlier: &Self) -> bool {
        self.grants.covers(&earlier.grants) && self.provenance.trusts_all_of(&earlier.provenance)
    }
}

impl Grants {
    /// Whether `kv` is granted.
    pub fn has_storage(&self) -> bool {
        self.kv_quota.is_some()
    }

    fn allow_changes(&self) -> bool {
        self.dirs.iter().any(|dir| dir.write)
            || self.has_storage()
            || self.has_models()
            || !self.http.is_empty()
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
        all_in(&earlier.dirs, &self.dirs, |new, old| new.host == old.host && (new.write || !old.write))
            && all_in(&earlier.http, &self.http, |new, old| {
                new.rule.covers(&old.rule) && (new.private || !old.private)
            })
            && all_in(&earlier.secrets, &self.secrets, |new, old| new.origin == old.origin)
            && all_in(&earlier.env, &self.env, |new, old| new.name == old.name)
            && all_in(&earlier.config, &self.config, |new, old| new.name == old.name)
            && all_in(&earlier.models, &self.models, ModelGrant::eq)
            && (self.kv_quota.is_some() || earlier.kv_quota.is_none())
            && (self.transcript || !earlier.transcript)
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

fn read_descriptions(node: &Node<'_>) -> Result<Vec<Description>> {
    let descriptions = node.entries()?.into_iter().map(|(tool, node)| {
        let text = node.string()?;
        if text.trim().is_empty() || text.len() > MAX_DESCRIPTION_BYTES {
            return Err(node.error("a description says what the tool does, in at most 16 KiB"));
        }
        Ok(Description { tool: tool.to_owned(), text, place: node.place() })
    });
    descriptions.collect()
}

fn read_kv(node: &Node<'_>) -> Result<Option<u64>> {
    if !node.is_table() {
        let granted = node.bool().map_err(|_| node.expected("true, false or { quota = \"16MiB\" }"))?;
        return Ok(granted.then_some(DEFAULT_KV_QUOTA));
    }
    let quota = node.table(&["quota"])?.optional("quota", |node| units::size(node, 1, MAX_KV_QUOTA))?;
    Ok(Some(quota.unwrap_or(DEFAULT_KV_QUOTA)))
}
