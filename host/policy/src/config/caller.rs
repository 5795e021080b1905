//! Who may call, and which tools.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use wildmatch::WildMatch;

use crate::limits::Rate;
use crate::reader::{Node, Result, check_name};

const DEFAULT_MAX_USERS: u64 = 100_000;

/// One `[callers.NAME]` table.
#[derive(Clone)]
pub struct Caller {
    name: String,
    pub(crate) key_sha256: Option<[u8; 32]>,
    tools: Option<Arc<[WildMatch]>>,
    models: Option<Arc<[WildMatch]>>,
    rate: Option<Rate>,
    model_rate: Option<Rate>,
    max_users: u64,
}

impl Caller {
    /// Whoever is at this machine: the command line, and any client of a host without `[callers]`.
    pub const LOCAL: Self = Self {
        name: String::new(),
        key_sha256: None,
        tools: None,
        models: None,
        rate: None,
        model_rate: None,
        max_users: DEFAULT_MAX_USERS,
    };

    /// The caller among `callers` whose key this is.
    pub fn with_key<'a>(callers: &'a [Self], key: &[u8]) -> Option<&'a Self> {
        let digest: [u8; 32] = Sha256::digest(key).into();
        callers.iter().find(|caller| caller.key_sha256.is_some_and(|known| known.ct_eq(&digest).into()))
    }

    /// The name of its table. It is empty only for [`Caller::LOCAL`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the tool with this exposed name exists for the caller.
    pub fn may_use(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(tool)))
    }

    /// Whether it may ask this model through the gateway.
    pub fn may_ask(&self, model: &str) -> bool {
        self.models.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(model)))
    }

    /// The limit on its tool calls, over all doors.
    pub fn rate(&self) -> Option<Rate> {
        self.rate
    }

    /// The limit on its requests to the gateway.
    pub fn model_rate(&self) -> Option<Rate> {
        self.model_rate
    }

    /// How many of its users may have storage in one plugin, or a folder in one grant.
    pub fn max_users(&self) -> u64 {
        self.max_users
    }

    /// Whether it is [`Caller::LOCAL`].
    pub fn is_local(&self) -> bool {
        self.key_sha256.is_none()
    }

    /// The SHA-256 of its key.
    pub fn key_digest(&self) -> Option<[u8; 32]> {
        self.key_sha256
    }

    fn read(name: &str, node: &Node<'_>) -> Result<Self> {
        check_name(name, node)?;
        let table =
            node.table(&["key", "key_sha256", "tools", "models", "rate", "model_rate", "max_users"])?;
        let key_sha256 = match (table.get("key"), table.get("key_sha256")) {
            (Some(key), None) => key.parsed(hash_key)?,
            (None, Some(digest)) => digest.parsed(parse_digest)?,
            _ => return Err(node.error("needs exactly one of `key` and `key_sha256`")),
        };
        let tools = table.required("tools", "[\"notes_*\", \"datetime\"], or [\"*\"] for all")?;
        let patterns = |node: &Node<'_>| node.list(Node::pattern).map(Arc::from);
        Ok(Self {
            name: name.to_owned(),
            key_sha256: Some(key_sha256),
            tools: Some(patterns(tools)?),
            models: table.optional("models", patterns)?,
            rate: table.parsed("rate", Rate::parse)?,
            model_rate: table.parsed("model_rate", Rate::parse)?,
            max_users: table
                .optional("max_users", |node| node.integer(1, 1 << 40))?
                .unwrap_or(DEFAULT_MAX_USERS),
        })
    }
}

impl std::fmt::Debug for Caller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Caller").field(&self.name).finish()
    }
}

pub(crate) fn read_all(node: &Node<'_>) -> Result<Vec<Caller>> {
    let mut callers: Vec<Caller> = Vec::new();
    for (name, node) in node.entries()? {
        let caller = Caller::read(name, &node)?;
        if let Some(twin) = callers.iter().find(|other| other.key_sha256 == caller.key_sha256) {
            return Err(node.error(format!("has the same key as `{}`; give each caller its own", twin.name)));
        }
        callers.push(caller);
    }
    Ok(callers)
}

pub(crate) fn hash_key(key: &str) -> Result<[u8; 32], String> {
    if key.is_empty() || !key.bytes().all(|b| b.is_ascii_graphic()) {
        return Err("a key is visible ASCII characters, with no space or line break, and not empty".into());
    }
    Ok(Sha256::digest(key).into())
}

pub(crate) fn parse_digest(text: &str) -> Result<[u8; 32], String> {
    let digest: [u8; 32] = hex::FromHex::from_hex(text)
        .map_err(|_| "expected 64 hex digits: `printf %s \"$KEY\" | sha256sum`")?;
    // That command prints this digest when KEY is not set, and it would admit a client with no key.
    if digest == <[u8; 32]>::from(Sha256::digest("")) {
        return Err("is the digest of an empty key; set the key and compute it again".into());
    }
    Ok(digest)
}
