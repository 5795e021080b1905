//! Reads `toolcell.toml`, with one file for each of its tables, and the lock file beside it.

mod admin;
mod approvals;
mod audit;
mod caller;
mod database;
mod gateway;
mod lock;
mod memory;
mod plugin;
mod provenance;
mod source;
mod tool_search;
mod user_dirs;

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use url::Url;

pub use self::admin::OperatorToken;
pub use self::approvals::ApprovalSettings;
pub use self::audit::AuditSettings;
pub use self::caller::Caller;
pub use self::database::DatabaseUrl;
pub use self::gateway::GatewayLimits;
pub use self::lock::{Definitions, Digest, Lock, Pin};
pub use self::plugin::{Description, PluginConfig, Record};
pub use self::provenance::{Provenance, TrustedKey};
pub use self::source::{Source, is_loopback, may_follow};
pub use self::tool_search::ToolSearch;
pub use self::user_dirs::UserDirs;
use crate::credentials::{OAuth, TokenKeys};
use crate::flow::FlowSettings;
use crate::grants::dirs::isolation::{self, Protected};
use crate::limits::CompileLimits;
use crate::proxy::ProxySettings;
use crate::reader::{ConfigError, Document, Node, Result, SecretFile, Table, read_text, stamp};
use crate::upstream::Upstream;

/// The file that is read when no other is named.
pub const CONFIG_FILE: &str = "toolcell.toml";

const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 8722);
const DEFAULT_STATE: &str = ".toolcell";

const KEYS: &[&str] = &[
    "listen",
    "public_url",
    "state",
    "database",
    "concurrency",
    "queue",
    "memory",
    "ca_file",
    "proxy",
    "token_key",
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
    "flow",
];

/// Everything that the operator decided.
#[derive(Clone, Debug)]
pub struct Config {
    /// Where it was read from, if anywhere.
    pub file: Option<PathBuf>,
    /// Where to serve.
    pub listen: SocketAddr,
    /// The address at which clients reach the host, if their `Host` header does not tell it.
    pub public_url: Option<Url>,
    /// The directory for the database and compiled code.
    pub state: PathBuf,
    /// PostgreSQL, in place of SQLite in `state`.
    pub database: Option<DatabaseUrl>,
    /// Calls that run at once, over all plugins.
    pub concurrency: usize,
    /// Calls that may wait for a slot, for each plugin.
    pub queue: usize,
    /// The bytes that running calls may hold together. `None` means a share of the machine's.
    pub memory: Option<u64>,
    /// PEM certificates that outbound TLS trusts, beside the system's.
    pub ca_file: Option<PathBuf>,
    /// The proxy that outbound connections go through.
    pub proxy: ProxySettings,
    /// Encrypts stored OAuth tokens. If there is none, the host generates one in `state`.
    pub token_key: Option<TokenKeys>,
    /// One of these must have signed each plugin that is not built in and lists no keys of its own.
    pub trusted_keys: Vec<TrustedKey>,
    /// What compiling one plugin may use.
    pub compile: CompileLimits,
    /// The plugins, in the file's order.
    pub plugins: Vec<PluginConfig>,
    /// How models search for tools, or `None` if they are given every tool.
    pub tool_search: Option<ToolSearch>,
    /// The callers. If there are none, anyone on loopback may call every tool.
    pub callers: Vec<Caller>,
    /// The token from `[admin]`. If there is none, the host generates one.
    pub operator_token: Option<OperatorToken>,
    /// The upstreams in the file's order, which is the order in which they are tried for a model.
    pub upstreams: Vec<Upstream>,
    /// What one request to a model may use.
    pub gateway: GatewayLimits,
    /// What is recorded of each call, and for how long.
    pub audit: AuditSettings,
    /// How long a call waits for a person.
    pub approvals: ApprovalSettings,
    /// What is held once a conversation has read untrusted text.
    pub flow: FlowSettings,
    /// What is likely a mistake, but stops nothing from loading.
    pub warnings: Vec<String>,
    /// `listen` as the file has it. A flag may override `listen`, and a reload must not take that for an edit.
    written_listen: SocketAddr,
    /// The files that its secrets came from.
    pub secret_files: Vec<SecretFile>,
    written: Written,
}

/// The text and the lock file that a config was read from. The text may hold keys, so `Debug` leaves it out.
#[derive(Clone, Default)]
struct Written(Arc<(String, Lock)>);

impl std::fmt::Debug for Written {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Written").finish_non_exhaustive()
    }
}

impl Config {
    /// What the host does when there is no file: serve the named built-ins, with no grants.
    pub fn without_file(builtins: &[&str]) -> Self {
        // The state is kept out of the working directory, so that a command leaves no files where it is run.
        let home = || std::env::home_dir().map(|home| home.join(".local/state"));
        let base = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        let state = base.or_else(home).map_or_else(|| DEFAULT_STATE.into(), |dir| dir.join("toolcell"));
        // Reading this as a file gives it the same defaults that a file gets.
        let tables = builtins.iter().map(|name| format!("plugins.{name}.source = 'builtin:{name}'\n"));
        let (file, text) = (Path::new(CONFIG_FILE), &tables.collect::<String>());
        let read = |root: &Node<'_>| Self::read(&root.table(KEYS)?, file, &Lock::default(), None);
        let mut config = Document::new(file, text, &|_| None).read(read).expect("built-ins have plain names");
        config.plugins.iter_mut().for_each(|plugin| plugin.source_place = None);
        Self { file: None, state, ..config }
    }

    /// Reads `file`, taking `${NAME}` from this process's environment.
    pub fn load(file: &Path) -> Result<Self> {
        Self::parse(&read_text(file)?, file, &from_process)
    }

    /// Reads only these top-level `keys` of `file`, and leaves the rest at their defaults.
    ///
    /// It is for commands that run no plugin, and so need neither the others' variables nor their directories.
    pub fn load_only(file: &Path, keys: &[&str]) -> Result<Self> {
        Document::new(file, &read_text(file)?, &from_process)
            .read(|root| Self::read(&root.table(KEYS)?.only(keys), file, &Lock::default(), None))
    }

    /// Whether `file` sets the operator's token. Its variable need not be set.
    pub fn sets_operator_token(file: &Path) -> Result<bool> {
        Document::new(file, &read_text(file)?, &|_| None).read(|root| {
            Ok(root.table(KEYS)?.optional("admin", Node::entries)?.is_some_and(|entries| !entries.is_empty()))
        })
    }

    /// The text of `file`, which must be UTF-8 and of a sensible size.
    pub fn read_text(file: &Path) -> Result<String> {
        read_text(file)
    }

    /// Reads `text` as the content of `file`, taking `${NAME}` from `env`.
    pub fn parse(text: &str, file: &Path, env: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        Document::new(file, text, env).read(|root| {
            let (table, lock) = (root.table(KEYS)?, Lock::load(file)?);
            let config = Self::read(&table, file, &lock, None)?;
            Ok(Self { written: Written(Arc::new((text.to_owned(), lock))), ..config })
        })
    }

    fn read(table: &Table<'_>, file: &Path, lock: &Lock, state_in_use: Option<&Path>) -> Result<Self> {
        let state = file.with_file_name(DEFAULT_STATE);
        let default_state = std::path::absolute(&state).unwrap_or(state);
        let plugins = table.optional("plugins", Node::entries)?.unwrap_or_default();
        let upstreams = table.optional("upstreams", Upstream::read_all)?.unwrap_or_default();
        let trusted_keys = table.optional("trusted_keys", TrustedKey::read_all)?.unwrap_or_default();
        let listen = table.parsed("listen", Self::parse_listen)?.unwrap_or(DEFAULT_LISTEN);
        let callers = table.optional("callers", caller::read_all)?.unwrap_or_default();
        let mut config = Self {
            file: Some(file.to_owned()),
            listen,
            written_listen: listen,
            state: table.optional("state", Node::path)?.unwrap_or(default_state),
            public_url: table.parsed("public_url", parse_public_url)?,
            database: table.optional("database", |node| node.parsed_secret(DatabaseUrl::parse))?,
            concurrency: table.count("concurrency", 1, 4096)?.unwrap_or(2048),
            queue: table.count("queue", 0, 65_536)?.unwrap_or(2048),
            memory: None,
            ca_file: table.optional("ca_file", Node::path)?,
            proxy: table.optional("proxy", ProxySettings::read)?.unwrap_or_default(),
            token_key: table.optional("token_key", TokenKeys::read)?,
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
            gateway: GatewayLimits::read(table)?,
            audit: AuditSettings::read(table)?,
            approvals: ApprovalSettings::read(table)?,
            flow: FlowSettings::read(table)?,
            warnings: lock.strays(file, &plugins),
            secret_files: Vec::new(),
            written: Written::default(),
        };
        config.secret_files = table.node.secret_files();
        let faults = config.secret_files.iter().filter_map(|file| file.fault.as_ref());
        config.warnings.extend(faults.map(|fault| format!("{fault}; its earlier secret stays in use")));
        let lacks_key = config.token_key.is_none() && config.oauth_clients().next().is_some();
        if let Some(database) = table.get("database").filter(|_| lacks_key) {
            return Err(database.error(
                "replicas share their OAuth tokens here, so they need one key to encrypt them; \
                 set `token_key` to what `openssl rand -hex 32` prints",
            ));
        }
        for plugin in config.plugins.iter_mut().filter(|plugin| plugin.definitions.is_none()) {
            plugin.definitions = lock.definitions_left(&plugins, plugin.discovery_key()).cloned();
        }
        config.tool_search = config.tool_search.map(|search| search.listing_code(&config.plugins));
        config.memory = table.optional("memory", |node| config.read_memory(node))?;
        let (protected, mut dirs) = (config.protected(file, state_in_use), Vec::new());
        for (plugin, (name, node)) in config.plugins.iter_mut().zip(&plugins) {
            if let Some((_, list)) = node.entries()?.into_iter().find(|(key, _)| *key == "dirs") {
                dirs.extend(
                    plugin.grants.dirs.iter_mut().zip(list.items()?).map(|(dir, node)| (*name, dir, node)),
                );
            }
        }
        isolation::check(&mut dirs, &protected)?;
        Ok(config)
    }

    fn oauth_clients(&self) -> impl Iterator<Item = &Arc<OAuth>> {
        let of_plugins = self.plugins.iter().flat_map(|plugin| plugin.grants.oauth_clients());
        of_plugins.chain(self.upstreams.iter().filter_map(Upstream::oauth))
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
            ("proxy", keep(&mut self.proxy, &running.proxy)),
            ("token_key", keep(&mut self.token_key, &running.token_key)),
            ("gateway.concurrency", keep(&mut self.gateway.concurrency, &running.gateway.concurrency)),
        ];
        kept.into_iter().filter_map(|(key, has_changed)| has_changed.then_some(key)).collect()
    }

    /// Reads `file` again for a host that serves `running`, whose `state` must stay out of every grant.
    pub fn reload(file: &Path, running: &Self) -> Result<Self> {
        running.read_again(file, Written(Arc::new((read_text(file)?, Lock::load(file)?))))
    }

    /// The same config, with what its secrets' files hold now. So a bad edit of `file` holds up no rotation.
    pub fn with_current_secrets(&self, file: &Path) -> Result<Self> {
        self.read_again(file, self.written.clone())
    }

    /// A secret's file whose new content does not parse keeps its earlier secret, and holds up no other change.
    fn read_again(&self, file: &Path, written: Written) -> Result<Self> {
        let (text, lock) = &*written.0;
        let read = |refused: &[(PathBuf, String)]| {
            let mut document = Document::new(file, text, &from_process);
            (document.secret_files.earlier, document.secret_files.refused) = (&self.secret_files, refused);
            let config =
                document.read(|root| Self::read(&root.table(KEYS)?, file, lock, Some(&self.state)))?;
            Ok(Self { written: written.clone(), ..config })
        };
        read(&[]).or_else(|error: ConfigError| {
            let has_changed = |it: &&SecretFile| it.fault.is_some() || it.stamp != stamp(&it.path);
            let changed = self.secret_files.iter().filter(has_changed);
            let mut refused = Vec::from_iter(changed.map(|it| (it.path.clone(), String::new())));
            read(&refused).map_err(|_| error)?;
            for _ in 0..refused.len() {
                let (path, _) = refused.remove(0);
                refused.extend(read(&refused).err().map(|error| (path, error.to_string())));
            }
            read(&refused)
        })
    }

    /// Reads an address such as `127.0.0.1:8722` or `localhost:8722`.
    pub fn parse_listen(text: &str) -> Result<SocketAddr, String> {
        let address = text.trim().to_lowercase().replacen("localhost:", "127.0.0.1:", 1).parse();
        address.map_err(|_| "expected an IP address and a port, such as \"127.0.0.1:8722\"".to_owned())
    }

    /// The file that a plugin's setting names by `path`. The error says why no plugin may read it.
    pub fn file_for_plugin(&self, path: &str) -> Result<PathBuf, String> {
        let config = self.file.as_deref().unwrap_or(Path::new(CONFIG_FILE));
        let file = config.with_file_name(path).canonicalize().map_err(|error| error.to_string())?;
        isolation::check_file(&file, &self.protected(config, None)).map(|()| file)
    }

    fn protected(&self, file: &Path, state_in_use: Option<&Path>) -> Vec<Protected> {
        let mut protected = vec![
            Protected::hidden("this config file", file),
            Protected::hidden("the host's `state` directory", &self.state),
            Protected::fixed("the lock file", &Lock::beside(file)),
        ];
        protected
            .extend(self.secret_files.iter().map(|file| Protected::hidden("a secret's file", &file.path)));
        protected.extend(self.ca_file.iter().map(|path| Protected::fixed("the `ca_file`", path)));
        protected.extend(std::env::current_exe().map(|path| Protected::fixed("the toolcell program", &path)));
        for plugin in &self.plugins {
            if let Source::File(path) = &plugin.source {
                protected.push(Protected::fixed(&format!("the code of plugin `{}`", plugin.name), path));
            }
        }
        protected
            .extend(state_in_use.map(|path| Protected::hidden("the `state` directory that is in use", path)));
        protected
    }
}

fn parse_public_url(text: &str) -> Result<Url, String> {
    let is_valid = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && !url.authority().contains('@')
            && url.query().or(url.fragment()).is_none()
            && !url.path().trim_end_matches('/').ends_with("/mcp")
    };
    let expected = "expected the host's address without /mcp, such as \"https://tools.example.com\"";
    Url::parse(text).ok().filter(is_valid).ok_or_else(|| expected.to_owned())
}

fn from_process(variable: &str) -> Option<String> {
    std::env::var(variable).ok()
}
