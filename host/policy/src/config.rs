//! The whole of `toolcell.toml`.

use std::io::Read;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use crate::admin::OperatorToken;
use crate::apart::{self, Protected};
use crate::caller::{self, Caller};
use crate::database::DatabaseUrl;
use crate::limits::CompileLimits;
use crate::lock::Lock;
use crate::oversight::{ApprovalSettings, AuditSettings};
use crate::plugin::PluginConfig;
use crate::provenance::TrustedKey;
use crate::reader::{ConfigError, Document, Node, Result, Table};
use crate::source::Source;
use crate::tool_search::ToolSearch;
use crate::units::MIB;
use crate::upstream::{GatewayLimits, Upstream};

/// The file that is read when no other is named.
pub const CONFIG_FILE: &str = "toolcell.toml";

const MAX_FILE_SIZE: u64 = 4 * MIB;
const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8722);
const DEFAULT_STATE: &str = ".toolcell";

const KEYS: &[&str] = &[
    "listen",
    "state",
    "database",
    "concurrency",
    "queue",
    "ca_file",
    "trusted_keys",
    "compile",
    "plugins",
    "tool_search",
    "callers",
    "admin",
    "upstreams",
    "gateway",
    "audit",
    "approvals",
];

/// Everything that the operator decided.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Config {
    /// Where it was read from, if anywhere.
    pub file: Option<PathBuf>,
    /// Where to serve.
    pub listen: SocketAddr,
    /// The directory for the database and compiled code.
    pub state: PathBuf,
    /// PostgreSQL, in place of SQLite in `state`.
    pub database: Option<DatabaseUrl>,
    /// Calls that run at once, over all plugins.
    pub concurrency: usize,
    /// Calls that may wait for a slot, for each plugin.
    pub queue: usize,
    /// PEM certificates that outbound TLS trusts, beside the system's.
    pub ca_file: Option<PathBuf>,
    /// One of these must have signed each plugin that is not built in and lists no keys of its own.
    pub trusted_keys: Vec<TrustedKey>,
    /// What compiling one plugin may use.
    pub compile: CompileLimits,
    /// In file order.
    pub plugins: Vec<PluginConfig>,
    /// None if models are given every tool.
    pub tool_search: Option<ToolSearch>,
    /// With none, anyone on loopback may call every tool.
    pub callers: Vec<Caller>,
    /// From `[admin]`. With none, the host generates one.
    pub operator_token: Option<OperatorToken>,
    /// In file order, which is the order in which they are tried for a model.
    pub upstreams: Vec<Upstream>,
    /// What one request to a model may use.
    pub gateway: GatewayLimits,
    /// What is recorded of each call, and for how long.
    pub audit: AuditSettings,
    /// How long a call waits for a person.
    pub approvals: ApprovalSettings,
    /// What is likely a mistake, but stops nothing from loading.
    pub warnings: Vec<String>,
    /// `listen` as the file has it, whatever a flag has made of it since.
    written_listen: SocketAddr,
}

impl Config {
    /// What the host does when there is no file: serve the named built-ins, with no grants.
    pub fn without_file(builtins: &[&str]) -> Self {
        // Not the working directory: a command should not litter wherever it is run.
        let home = || std::env::home_dir().map(|home| home.join(".local/state"));
        let base = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let state = base.or_else(home).map_or_else(|| DEFAULT_STATE.into(), |dir| dir.join("toolcell"));
        let plugins = builtins.iter().map(|name| PluginConfig::builtin(name)).collect();
        Self { plugins, ..Self::empty(state) }
    }

    fn empty(state: PathBuf) -> Self {
        Self {
            file: None,
            listen: DEFAULT_LISTEN,
            state,
            database: None,
            concurrency: 64,
            queue: 256,
            ca_file: None,
            trusted_keys: Vec::new(),
            compile: CompileLimits::default(),
            plugins: Vec::new(),
            tool_search: None,
            callers: Vec::new(),
            operator_token: None,
            upstreams: Vec::new(),
            gateway: GatewayLimits::default(),
            audit: AuditSettings::default(),
            approvals: ApprovalSettings::default(),
            warnings: Vec::new(),
            written_listen: DEFAULT_LISTEN,
        }
    }

    /// Reads `file`, taking `${NAME}` from this process's environment.
    pub fn load(file: &Path) -> Result<Self> {
        Self::parse(&Self::read_text(file)?, file, &|name| std::env::var(name).ok())
    }

    /// Reads only these top-level `keys` of `file`, and leaves the rest at their defaults.
    ///
    /// It is for commands that run no plugin, and so need neither the others' variables nor their directories.
    pub fn load_only(file: &Path, keys: &[&str]) -> Result<Self> {
        let text = Self::read_text(file)?;
        let document = Document { file, text: &text, env: &|name| std::env::var(name).ok() };
        let root = document.parse()?;
        Self::read(&Node::root(&document, &root).table(KEYS)?.only(keys), file, &Lock::default(), None)
    }

    /// Whether `file` sets the operator's token. Its variable need not be set.
    pub fn sets_operator_token(file: &Path) -> Result<bool> {
        let text = Self::read_text(file)?;
        let document = Document { file, text: &text, env: &|_| None };
        let root = document.parse()?;
        let admin = Node::root(&document, &root).table(KEYS)?.optional("admin", Node::entries)?;
        Ok(admin.is_some_and(|entries| !entries.is_empty()))
    }

    /// The text of `file`, which must be UTF-8 and of a sensible size.
    pub fn read_text(file: &Path) -> Result<String> {
        let fail = |message| ConfigError { file: file.to_owned(), line: None, message };
        let mut bytes = Vec::new();
        std::fs::File::open(file)
            .and_then(|opened| opened.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes))
            .map_err(|error| fail(format!("cannot read the config file: {error}")))?;
        if bytes.len() as u64 > MAX_FILE_SIZE {
            return Err(fail("a config file is at most 4 MiB; check that this is the right file".into()));
        }
        String::from_utf8(bytes)
            .map_err(|_| fail("the file is not UTF-8 text; save it with the UTF-8 encoding".into()))
    }

    /// Reads `text` as the content of `file`, taking `${NAME}` from `env`.
    pub fn parse(text: &str, file: &Path, env: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        Self::parse_beside(text, file, env, None)
    }

    fn parse_beside(
        text: &str,
        file: &Path,
        env: &dyn Fn(&str) -> Option<String>,
        state_in_use: Option<&Path>,
    ) -> Result<Self> {
        let document = Document { file, text, env };
        let root = document.parse()?;
        Self::read(&Node::root(&document, &root).table(KEYS)?, file, &Lock::load(file)?, state_in_use)
    }

    fn read(table: &Table<'_>, file: &Path, lock: &Lock, state_in_use: Option<&Path>) -> Result<Self> {
        let state = file.with_file_name(DEFAULT_STATE);
        let default = Self::empty(std::path::absolute(&state).unwrap_or(state));
        let count = |key, least, most| table.optional(key, |node| Ok(node.integer(least, most)? as usize));
        let plugins = table.optional("plugins", Node::entries)?.unwrap_or_default();
        let upstreams = table.optional("upstreams", Upstream::read_all)?.unwrap_or_default();
        let trusted_keys = table.optional("trusted_keys", TrustedKey::read_all)?.unwrap_or_default();
        let listen =
            table.optional("listen", |node| node.parsed(Self::parse_listen))?.unwrap_or(default.listen);
        let callers = table.optional("callers", caller::read_all)?.unwrap_or_default();
        let mut config = Self {
            file: Some(file.to_owned()),
            listen,
            written_listen: listen,
            state: table.optional("state", Node::path)?.unwrap_or(default.state),
            database: table.optional("database", |node| node.parsed(DatabaseUrl::parse))?,
            concurrency: count("concurrency", 1, 4096)?.unwrap_or(default.concurrency),
            queue: count("queue", 0, 65_536)?.unwrap_or(default.queue),
            ca_file: table.optional("ca_file", Node::path)?,
            compile: table.optional("compile", CompileLimits::read)?.unwrap_or_default(),
            plugins: plugins
                .iter()
                .map(|(name, node)| PluginConfig::read(name, node, &upstreams, lock, &trusted_keys))
                .collect::<Result<_>>()?,
            tool_search: table.optional("tool_search", |node| ToolSearch::read(node, &plugins))?.flatten(),
            operator_token: table.optional("admin", |node| OperatorToken::read(node, &callers))?.flatten(),
            callers,
            upstreams,
            trusted_keys,
            gateway: table.optional("gateway", GatewayLimits::read)?.unwrap_or_default(),
            audit: table.optional("audit", AuditSettings::read)?.unwrap_or_default(),
            approvals: table.optional("approvals", ApprovalSettings::read)?.unwrap_or_default(),
            warnings: lock.strays(file, &plugins),
        };
        let mut protected = config.protected(file);
        protected.extend(
            state_in_use.map(|state| Protected::hidden("the `state` directory that is in use", state)),
        );
        apart::check(&mut config.plugins, &plugins, &protected)?;
        Ok(config)
    }

    /// Takes from `running` the settings that only a start can change, and names those that differed.
    pub fn keep_what_needs_a_restart(&mut self, running: &Self) -> Vec<&'static str> {
        fn keep<T: Clone + PartialEq>(edited: &mut T, running: &T) -> bool {
            std::mem::replace(edited, running.clone()) != *running
        }
        self.listen = running.listen;
        let kept = [
            ("listen", keep(&mut self.written_listen, &running.written_listen)),
            ("state", keep(&mut self.state, &running.state)),
            ("database", keep(&mut self.database, &running.database)),
            ("concurrency", keep(&mut self.concurrency, &running.concurrency)),
            ("queue", keep(&mut self.queue, &running.queue)),
            ("ca_file", keep(&mut self.ca_file, &running.ca_file)),
            ("gateway.concurrency", keep(&mut self.gateway.concurrency, &running.gateway.concurrency)),
        ];
        kept.into_iter().filter_map(|(key, has_changed)| has_changed.then_some(key)).collect()
    }

    /// Reads `file` again for a host that was started with `running`, whose `state` must stay out of every grant.
    pub fn reload(file: &Path, running: &Self) -> Result<Self> {
        Self::parse_beside(
            &Self::read_text(file)?,
            file,
            &|name| std::env::var(name).ok(),
            Some(&running.state),
        )
    }

    /// Reads an address such as `127.0.0.1:8722` or `localhost:8722`.
    pub fn parse_listen(text: &str) -> std::result::Result<SocketAddr, String> {
        let address = text.trim().to_lowercase().replacen("localhost:", "127.0.0.1:", 1).parse();
        address.map_err(|_| "expected an IP address and a port, such as \"127.0.0.1:8722\"".to_owned())
    }

    fn protected(&self, file: &Path) -> Vec<Protected> {
        let mut protected = vec![
            Protected::hidden("this config file", file),
            Protected::hidden("the host's `state` directory", &self.state),
            Protected::fixed("the lock file", &Lock::beside(file)),
        ];
        protected.extend(self.ca_file.iter().map(|path| Protected::fixed("the `ca_file`", path)));
        protected.extend(std::env::current_exe().map(|path| Protected::fixed("the toolcell program", &path)));
        for plugin in &self.plugins {
            if let Source::File(path) = &plugin.source {
                protected.push(Protected::fixed(&format!("the code of plugin `{}`", plugin.name), path));
            }
        }
        protected
    }
}
