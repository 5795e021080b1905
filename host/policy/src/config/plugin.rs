//! One `[plugins.NAME]` table.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Definitions, Digest, Lock, Provenance, Source, TrustedKey};
use crate::flow::RecipientRule;
use crate::grants::Grants;
use crate::limits::Limits;
use crate::reader::{Node, Result, check_name};
use crate::upstream::Upstream;

/// A model can take minutes to answer, and so can a series of calls to other tools.
const LONGER_DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);
/// An interpreter needs over a thousand instructions for one turn of a loop.
const DEFAULT_FUEL_OF_CODE: u64 = 100_000_000_000;
const MAX_DESCRIPTION_BYTES: usize = 16 << 10;

/// A plugin as the operator set it up.
#[derive(Clone, Debug)]
pub struct PluginConfig {
    /// The table's key, which starts the name of each tool.
    pub name: String,
    /// Where its component is.
    pub source: Source,
    /// What its bytes must satisfy.
    pub provenance: Provenance,
    /// The tools that the lock file pins for it, which may have been found under other settings.
    pub definitions: Option<Definitions>,
    /// What it may use.
    pub limits: Limits,
    /// What it may reach. A native plugin must also declare the need.
    pub grants: Grants,
    /// Whether its text reaches the model without a fence.
    pub trust_output: bool,
    /// Whether the gateway answers Anthropic's editor and memory tools with it, in the client's place.
    pub answer_anthropic_tools: bool,
    /// Which of its calls are kept for `toolcell replay`.
    pub record: Record,
    /// The tools to expose. `None` means all of them.
    pub tools: Option<Vec<String>>,
    /// What the model is told of its tools, in place of the plugin's own words.
    pub descriptions: Vec<Description>,
    /// The tools that wait for a person, named as in `tools`, or `*`. `None` means the destructive ones.
    pub approval: Option<Vec<String>>,
    /// The tools that only other tools may call, named as in `approval`.
    pub programs_only: Vec<String>,
    /// The tools that no other tool may call, named as in `approval`.
    pub direct_only: Vec<String>,
    /// The input fields in which its tools name who gets a message.
    pub recipients: Vec<RecipientRule>,
    /// The file and line of `source`, for faults that show only when the plugin loads.
    pub source_place: Option<String>,
    /// The file and line of `tools`.
    pub tools_place: Option<String>,
    /// The file and line of `approval`.
    pub approval_place: Option<String>,
    /// The file and line of `programs_only`.
    pub programs_only_place: Option<String>,
    /// The file and line of `direct_only`.
    pub direct_only_place: Option<String>,
    /// A hash of all that its table says.
    fingerprint: u64,
}

/// A plugin's `record`, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Record {
    /// `false`.
    #[default]
    Nothing,
    /// `"errors"`: the calls that fail.
    Errors,
    /// `true`.
    All,
}

impl Record {
    fn read(node: &Node<'_>) -> Result<Self> {
        match (node.value().as_bool(), node.value().as_str()) {
            (Some(is_on), _) => Ok(if is_on { Self::All } else { Self::Nothing }),
            (_, Some(word)) if word.eq_ignore_ascii_case("errors") => Ok(Self::Errors),
            _ => Err(node.expected("true, false or \"errors\"")),
        }
    }
}

/// The operator's description of one tool.
#[derive(Clone, Debug)]
pub struct Description {
    /// The plugin's own name for the tool, or its exposed name.
    pub tool: String,
    /// The description, which is never blank.
    pub text: String,
    /// Its file and line.
    pub place: String,
}

impl PluginConfig {
    pub(crate) fn read(
        name: &str,
        node: &Node<'_>,
        upstreams: &[Upstream],
        lock: &Lock,
        host_keys: &[TrustedKey],
    ) -> Result<Self> {
        check_name(name, node)?;
        let is_label = |key: &str| matches!(key, "trusted" | "public" | "safe_to_send");
        if let Some((key, label)) = node.entries()?.into_iter().find(|(key, _)| is_label(key)) {
            let example = format!("http = [{{ origin = \"https://api.example.com\", {key} = true }}]");
            return Err(label.error(format!("goes on one grant, such as {example}")));
        }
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
            "calls",
            "conversation_state",
            "trust_output",
            "answer_anthropic_tools",
            "record",
            "tools",
            "descriptions",
            "approval",
            "programs_only",
            "direct_only",
            "recipients",
        ])?;
        let source = Source::read(table.required("source", "\"tool.wasm\" or \"builtin:files\"")?)?;
        let grants = Grants::read(name, &table, upstreams, source.vouched_for())?;
        let mut limits = Limits::default();
        if grants.has_models() || grants.has_calls() {
            limits.timeout = LONGER_DEFAULT_TIMEOUT;
        }
        if source.is_code() {
            limits.fuel = DEFAULT_FUEL_OF_CODE;
        }
        // A built-in that can change nothing needs no approval. Otherwise the operator would write `approval = []`
        // for `apply_patch`, and that line would stay when the plugin is later granted more.
        let is_harmless = matches!(source, Source::Builtin(_)) && !grants.allow_changes();
        Ok(Self {
            definitions: lock.definitions.get(name).cloned(),
            name: name.to_owned(),
            source,
            provenance: Provenance::read(name, &table, lock, host_keys)?,
            limits: table.optional("limits", |node| Limits::read(node, &limits))?.unwrap_or(limits),
            grants,
            trust_output: table.optional("trust_output", Node::bool)?.unwrap_or(false),
            answer_anthropic_tools: table.optional("answer_anthropic_tools", Node::bool)?.unwrap_or(false),
            record: table.optional("record", Record::read)?.unwrap_or_default(),
            tools: table.optional("tools", |node| node.list(Node::string))?,
            descriptions: table.optional("descriptions", read_descriptions)?.unwrap_or_default(),
            source_place: table.get("source").map(Node::place),
            tools_place: table.get("tools").map(Node::place),
            approval: table
                .optional("approval", |node| node.list(Node::string))?
                .or(is_harmless.then(Vec::new)),
            recipients: table.optional("recipients", RecipientRule::read_all)?.unwrap_or_default(),
            approval_place: table.get("approval").map(Node::place),
            programs_only: table.list("programs_only", Node::string)?,
            direct_only: table.list("direct_only", Node::string)?,
            programs_only_place: table.get("programs_only").map(Node::place),
            direct_only_place: table.get("direct_only").map(Node::place),
            fingerprint: node.fingerprint(),
        })
    }

    /// A hash of what decides the tools that it finds: its code, and its settings with `${NAME}` left in place.
    ///
    /// Lock files hold it, so its input must never change.
    pub fn discovery_key(&self) -> Digest {
        let code = match &self.source {
            Source::Builtin(name) => Some(name.clone()),
            _ => self.provenance.pinned_digest().map(|digest| digest.to_string()),
        };
        let settings = BTreeMap::from_iter(self.grants.config.iter().map(|it| (&it.name, &it.written)));
        Digest::of(serde_json::json!([code, settings]).to_string().as_bytes())
    }

    /// Whether a reload from this to `other` changes nothing.
    pub fn is_same_as(&self, other: &Self) -> bool {
        // An unchanged path may lead to another directory once a link has changed, so the grants are compared too.
        self.fingerprint == other.fingerprint
            && self.grants.secrets == other.grants.secrets
            && self.has_source_of(other)
            && other.grants.covers(&self.grants)
    }

    /// Whether the code that `other` may run comes from the same place, under the same checks.
    pub fn has_source_of(&self, other: &Self) -> bool {
        self.source == other.source
            && self.provenance == other.provenance
            && self.definitions == other.definitions
    }

    /// Whether what was loaded under `earlier` may go on running: no grant and no trusted key is withdrawn.
    pub fn covers(&self, earlier: &Self) -> bool {
        self.grants.covers(&earlier.grants) && self.provenance.trusts_all_of(&earlier.provenance)
    }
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
