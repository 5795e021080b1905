//! Who may call, and which tools.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use wildmatch::WildMatch;

use crate::credentials::TokenRule;
use crate::limits::{Budget, Rate};
use crate::reader::{Node, Result, Table, check_name};
use crate::user::User;

const DEFAULT_MAX_USERS: u64 = 100_000;
const MAX_NARROWING_PATTERNS: usize = 64;
const MAX_NARROWING_PATTERN_BYTES: usize = 128;
const NO_TOOLS: &str = "none";
const KEYS: [&str; 11] = [
    "key",
    "key_sha256",
    "issuer",
    "tools",
    "models",
    "rate",
    "model_rate",
    "budget",
    "user_budget",
    "max_users",
    "show",
];

/// One `[callers.NAME]` table.
#[derive(Clone)]
pub struct Caller {
    name: String,
    /// None for the local caller.
    proof: Option<Arc<Proof>>,
    /// The digest of the key that a request came with, or of the rule that its token met.
    credential: Option<[u8; 32]>,
    /// The subject of the token that a request came with.
    subject: Option<User>,
    tools: Option<Arc<[WildMatch]>>,
    models: Option<Arc<[WildMatch]>>,
    rate: Option<Rate>,
    model_rate: Option<Rate>,
    budget: Option<Budget>,
    user_budget: Option<Budget>,
    max_users: u64,
    shows_calls: bool,
    narrowing: Option<Arc<Narrowing>>,
}

/// How a request shows that it is a caller's.
enum Proof {
    /// The SHA-256 of each key.
    Keys(Vec<[u8; 32]>),
    Token(TokenRule),
}

impl Proof {
    fn read(table: &Table<'_>) -> Result<Self> {
        let keys = match (table.get("key"), table.get("key_sha256"), table.get("issuer")) {
            (Some(key), None, None) => key.parsed_keys(hash_key)?,
            (None, Some(digest), None) => digest.parsed_keys(parse_digest)?,
            (None, None, Some(issuer)) => return TokenRule::read(issuer, table).map(Self::Token),
            _ => return Err(table.node.error("needs exactly one of `key`, `key_sha256` and `issuer`")),
        };
        match TokenRule::KEYS.iter().find_map(|key| table.get(key)) {
            Some(stray) => {
                Err(stray.error("is for a caller with an `issuer`, and this one has a key; remove it"))
            }
            None => Ok(Self::Keys(keys)),
        }
    }
}

/// The tools to which one request limits itself with `Toolcell-Tools`.
struct Narrowing {
    header: String,
    patterns: Vec<WildMatch>,
}

impl Narrowing {
    fn parse(header: &str) -> Result<Self, String> {
        let mut patterns: Vec<_> = header.split(',').map(str::trim).filter(|it| !it.is_empty()).collect();
        let is_none = |pattern: &&str| pattern.eq_ignore_ascii_case(NO_TOOLS);
        if patterns.len() == 1 && patterns.iter().any(is_none) {
            return Ok(Self { header: NO_TOOLS.to_owned(), patterns: Vec::new() });
        }
        let is_pattern = |pattern: &&str| {
            pattern.len() <= MAX_NARROWING_PATTERN_BYTES
                && pattern.bytes().all(|b| b.is_ascii_alphanumeric() || b"_-*?".contains(&b))
        };
        if patterns.is_empty() || patterns.iter().any(is_none) || !patterns.iter().all(is_pattern) {
            return Err(format!(
                "Toolcell-Tools is `none` alone, or patterns between commas, such as `notes_*, datetime`. \
                 A pattern is up to {MAX_NARROWING_PATTERN_BYTES} letters, digits, `_`, `-`, `*` and `?`."
            ));
        }
        if patterns.len() > MAX_NARROWING_PATTERNS {
            return Err(format!(
                "Toolcell-Tools has more than {MAX_NARROWING_PATTERNS} patterns. Cover several tools with a `*`."
            ));
        }
        patterns.sort_unstable();
        patterns.dedup();
        Ok(Self { header: patterns.join(","), patterns: patterns.into_iter().map(WildMatch::new).collect() })
    }
}

impl Caller {
    /// Whoever is at this machine: the command line, and any client of a host without `[callers]`.
    pub const LOCAL: Self = Self {
        name: String::new(),
        proof: None,
        credential: None,
        subject: None,
        tools: None,
        models: None,
        rate: None,
        model_rate: None,
        budget: None,
        user_budget: None,
        max_users: DEFAULT_MAX_USERS,
        shows_calls: false,
        narrowing: None,
    };

    /// The caller among `callers` whose key this is.
    pub fn with_key(callers: &[Self], key: &[u8]) -> Option<Self> {
        let digest: [u8; 32] = Sha256::digest(key).into();
        let caller =
            callers.iter().find(|caller| caller.keys().iter().any(|known| known.ct_eq(&digest).into()))?;
        Some(Self { credential: Some(digest), ..caller.clone() })
    }

    pub(crate) fn keys(&self) -> &[[u8; 32]] {
        if let Some(Proof::Keys(keys)) = self.proof.as_deref() { keys } else { &[] }
    }

    /// The tokens that it takes in place of a key.
    pub fn token_rule(&self) -> Option<&TokenRule> {
        if let Some(Proof::Token(rule)) = self.proof.as_deref() { Some(rule) } else { None }
    }

    /// The same caller, for a request whose token has met its rule.
    pub fn with_subject(&self, subject: User) -> Self {
        Self { subject: Some(subject), ..self.clone() }
    }

    /// The end user that the request's token names. The request cannot be made for any other.
    pub fn subject(&self) -> Option<&User> {
        self.subject.as_ref()
    }

    /// Whether the key or token that made a request `earlier`'s is still good for this caller.
    pub fn accepts(&self, earlier: &Self) -> bool {
        self.credential == earlier.credential
            || earlier.credential.is_some_and(|it| self.keys().contains(&it))
    }

    /// The name of its table. It is empty only for [`Caller::LOCAL`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether the tool with this exposed name exists for the caller.
    pub fn may_use(&self, tool: &str) -> bool {
        let allow = |patterns: &[WildMatch]| patterns.iter().any(|pattern| pattern.matches(tool));
        self.tools.as_deref().is_none_or(allow)
            && self.narrowing.as_ref().is_none_or(|it| allow(&it.patterns))
    }

    /// The same caller, with only those of its tools that a `Toolcell-Tools` header names. The error is for the client.
    ///
    /// It keeps its name, so whatever is cached by name must not be built from it: see [`Caller::without_narrowing`].
    pub fn narrowed(&self, header: &str) -> Result<Self, String> {
        if self.narrowing.is_some() {
            return Err("Toolcell-Tools is given twice. Send one, with commas between its patterns.".into());
        }
        Ok(Self { narrowing: Some(Arc::new(Narrowing::parse(header)?)), ..self.clone() })
    }

    /// The header that narrowed it: `none`, or its patterns in order with only commas between.
    pub fn narrowing(&self) -> Option<&str> {
        self.narrowing.as_ref().map(|narrowing| narrowing.header.as_str())
    }

    /// Whether it was narrowed to `none`, which also takes away tool search.
    pub fn wants_no_tools(&self) -> bool {
        self.narrowing() == Some(NO_TOOLS)
    }

    /// The caller with all the tools that the config gives it, for building what its requests share.
    pub fn without_narrowing(&self) -> Self {
        Self { narrowing: None, ..self.clone() }
    }

    /// Whether the gateway shows it the host's calls when a request does not say.
    pub fn shows_calls(&self) -> bool {
        self.shows_calls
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

    /// The model tokens that all its requests may spend together.
    pub fn budget(&self) -> Option<Budget> {
        self.budget
    }

    /// The model tokens that each of its users may spend. Requests that name none count as one user's.
    pub fn user_budget(&self) -> Option<Budget> {
        self.user_budget
    }

    /// How many of its users may have storage in one plugin, or a folder in one grant.
    pub fn max_users(&self) -> u64 {
        self.max_users
    }

    /// Whether it is [`Caller::LOCAL`].
    pub fn is_local(&self) -> bool {
        self.proof.is_none()
    }

    /// The SHA-256 of the key that the request came with, or of the rule that its token met.
    pub fn credential(&self) -> Option<[u8; 32]> {
        self.credential
    }

    fn read(name: &str, node: &Node<'_>) -> Result<Self> {
        check_name(name, node)?;
        let table = node.table(&[&KEYS[..], &TokenRule::KEYS].concat())?;
        let proof = Proof::read(&table)?;
        let tools = table.required("tools", "[\"notes_*\", \"datetime\"], or [\"*\"] for all")?;
        let patterns = |node: &Node<'_>| node.list(Node::pattern).map(Arc::from);
        Ok(Self {
            name: name.to_owned(),
            credential: match &proof {
                Proof::Keys(keys) => keys.first().copied(),
                Proof::Token(rule) => Some(rule.digest()),
            },
            proof: Some(Arc::new(proof)),
            subject: None,
            tools: Some(patterns(tools)?),
            models: table.optional("models", patterns)?,
            rate: table.parsed("rate", Rate::parse)?,
            model_rate: table.parsed("model_rate", Rate::parse)?,
            budget: table.parsed("budget", Budget::parse)?,
            user_budget: table.parsed("user_budget", Budget::parse)?,
            max_users: table
                .optional("max_users", |node| node.integer(1, 1 << 40))?
                .unwrap_or(DEFAULT_MAX_USERS),
            shows_calls: table.switch("show", "none", "calls")?,
            narrowing: None,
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
        let is_twin = |other: &&Caller| {
            other.accepts(&caller) || other.keys().iter().any(|it| caller.keys().contains(it))
        };
        if let Some(twin) = callers.iter().find(is_twin) {
            let what = if caller.token_rule().is_some() { "rule for tokens" } else { "key" };
            return Err(
                node.error(format!("has the same {what} as `{}`; give each caller its own", twin.name))
            );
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
