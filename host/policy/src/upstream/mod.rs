//! The model APIs that the gateway and plugins send requests to.

mod address;
mod models;
mod profile;
mod secrets;

use std::sync::Arc;
use std::time::Duration;

use http::HeaderName;
use toolcell_wire::{Format, Profile};
use wildmatch::WildMatch;

pub use self::address::Endpoint;
use self::address::{BaseUrl, Paths};
use self::models::Alias;
use self::secrets::Secrets;
use crate::credentials::{OAuth, Template};
use crate::reader::{Node, Result, check_name, units};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
const DEFAULT_RETRIES: u32 = 3;
const IF_EMPTY: &str = "needs at least one entry";
const KEYS: [&str; 19] = [
    "apis",
    "base_url",
    "api_key",
    "oauth",
    "headers",
    "query",
    "paths",
    "models",
    "aliases",
    "tools",
    "forced_tool_choice",
    "timeout",
    "retries",
    "default_max_tokens",
    "max_tokens",
    "thinking",
    "system_turns",
    "images",
    "chat_dialect",
];

/// One `[upstreams.NAME]` table. Its `Debug` form leaves out the key, the headers and the query.
#[derive(Clone)]
pub struct Upstream {
    /// The table's key.
    pub name: String,
    /// The formats that it takes.
    pub apis: Vec<Format>,
    /// Its address as the operator wrote it, with no final slash. Requests go to [`Upstream::url`].
    pub base_url: String,
    /// How a request in another API is written for it.
    pub profile: Profile,
    /// Whether its models take tools. If not, none of the host's is sent.
    pub takes_tools: bool,
    /// Whether a forced `tool_choice` becomes `auto`, with strict schemas and an instruction.
    pub instructs_instead_of_forcing: bool,
    /// How long one round may take, to the end of its reply.
    pub timeout: Duration,
    /// How often the gateway repeats a round after a transient failure.
    pub retries: u32,
    host: String,
    port: u16,
    has_openai_version: bool,
    paths: Paths,
    query: Vec<(String, String)>,
    api_key: Option<Template>,
    oauth: Option<Arc<OAuth>>,
    headers: Vec<(HeaderName, Template)>,
    secrets: Vec<String>,
    models: Option<Vec<WildMatch>>,
    aliases: Vec<Alias>,
}

impl Upstream {
    /// The operator's key, for the client that sends to this upstream. Never log or return it.
    pub fn api_key(&self) -> Option<&Template> {
        self.api_key.as_ref()
    }

    /// How the host gets the bearer token that it sends in place of a key.
    pub fn oauth(&self) -> Option<&Arc<OAuth>> {
        self.oauth.as_ref()
    }

    /// The operator's headers, which replace any others of their names. Never log or return their values.
    pub fn headers(&self) -> &[(HeaderName, Template)] {
        &self.headers
    }

    /// The texts of the config to mask in what this upstream sends back, the longest first.
    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.secrets.iter().map(String::as_str)
    }

    /// The host and port of its `base_url`.
    pub fn server(&self) -> (&str, u16) {
        (&self.host, self.port)
    }

    /// OpenTelemetry's name for its provider. A host that is not known counts as the vendor whose `api` it speaks.
    pub fn provider(&self, api: Format) -> &'static str {
        match self.host.as_str() {
            "generativelanguage.googleapis.com" => "gcp.gemini",
            "api.deepseek.com" => "deepseek",
            "api.groq.com" => "groq",
            "api.x.ai" => "x_ai",
            host if host.ends_with(".mistral.ai") => "mistral_ai",
            host if host.ends_with(".openai.azure.com") => "azure.ai.openai",
            host if host.ends_with("aiplatform.googleapis.com") => "gcp.vertex_ai",
            host if host.starts_with("bedrock-") => "aws.bedrock",
            _ if api == Format::Anthropic => "anthropic",
            _ => "openai",
        }
    }

    /// The vendors whose keys are in `env`, at the addresses that their SDKs would use.
    pub fn from_environment(env: &dyn Fn(&str) -> Option<String>) -> Result<Vec<Self>, String> {
        let vendors = [
            ("ANTHROPIC", "https://api.anthropic.com", &[Format::Anthropic][..]),
            ("OPENAI", "https://api.openai.com", &[Format::OpenAiResponses, Format::OpenAiChat]),
        ];
        let env = |name: &str| env(name).filter(|value| !value.trim().is_empty());
        let read = |(vendor, address, apis): (&str, &str, &[Format])| {
            let (key_name, url_name) = (format!("{vendor}_API_KEY"), format!("{vendor}_BASE_URL"));
            let Some(key) = env(&key_name) else { return Ok(None) };
            let base_url = BaseUrl::parse(env(&url_name).as_deref().unwrap_or(address), true)
                .map_err(|reason| format!("{url_name}: {reason}"))?;
            let key = parse_key(&key).map_err(|reason| format!("{key_name}: {reason}"))?;
            Ok(Some(Self::with_defaults(
                &vendor.to_lowercase(),
                apis.to_vec(),
                base_url,
                Some(Template::of_text(key)),
            )))
        };
        vendors.into_iter().map(read).filter_map(Result::transpose).collect()
    }

    fn with_defaults(name: &str, apis: Vec<Format>, base_url: BaseUrl, api_key: Option<Template>) -> Self {
        Self {
            name: name.to_owned(),
            has_openai_version: base_url.has_openai_version(&apis),
            apis,
            profile: profile::usual(&base_url.host),
            base_url: base_url.text,
            host: base_url.host,
            port: base_url.port,
            takes_tools: true,
            instructs_instead_of_forcing: false,
            timeout: DEFAULT_TIMEOUT,
            retries: DEFAULT_RETRIES,
            paths: Paths::default(),
            query: Vec::new(),
            secrets: api_key.iter().filter_map(Template::fixed).map(str::to_owned).collect(),
            api_key,
            oauth: None,
            headers: Vec::new(),
            models: None,
            aliases: Vec::new(),
        }
    }

    pub(crate) fn read_all(node: &Node<'_>) -> Result<Vec<Self>> {
        node.entries()?.iter().map(|(name, node)| Self::read(name, node)).collect()
    }

    fn read(name: &str, node: &Node<'_>) -> Result<Self> {
        check_name(name, node)?;
        let table = node.table(&KEYS)?;
        let api = |text: &str| text.to_lowercase().parse::<Format>().map_err(|error| error.to_string());
        let api_key = table.optional("api_key", |node| {
            let key = Template::read(node)?;
            parse_key(&key.sample()).map(|_| key).map_err(|reason| node.error(reason))
        })?;
        let oauth = table.optional("oauth", |node| match api_key {
            Some(_) => Err(node.error("takes the place of `api_key`; keep one of the two")),
            None => OAuth::read(node).map(Arc::new),
        })?;
        let base_url = table.required("base_url", "\"https://api.anthropic.com\"")?;
        let apis =
            table.required("apis", "[\"anthropic\"]")?.filled_list(|node| node.parsed(api), IF_EMPTY)?;
        let base_url = base_url.parsed(|text| BaseUrl::parse(text, api_key.is_some() || oauth.is_some()))?;
        let mut secrets = Secrets::new(&base_url, api_key.as_ref());
        Ok(Self {
            oauth,
            headers: table.optional("headers", |node| secrets.read_headers(node))?.unwrap_or_default(),
            query: table.optional("query", |node| secrets.read_query(node))?.unwrap_or_default(),
            secrets: secrets.into_texts(),
            paths: table.optional("paths", |node| Paths::read(node, &apis))?.unwrap_or_default(),
            models: table.optional("models", |node| node.filled_list(Node::pattern, IF_EMPTY))?,
            aliases: table.optional("aliases", Alias::read_all)?.unwrap_or_default(),
            takes_tools: table.optional("tools", Node::bool)?.unwrap_or(true),
            instructs_instead_of_forcing: table.switch("forced_tool_choice", "relay", "instruct")?,
            timeout: table.optional("timeout", units::duration)?.unwrap_or(DEFAULT_TIMEOUT),
            retries: table.count("retries", 0, 10)?.map_or(DEFAULT_RETRIES, |count| count as u32),
            profile: profile::read(&table, &base_url.host)?,
            ..Self::with_defaults(name, apis, base_url, api_key)
        })
    }
}

impl std::fmt::Debug for Upstream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Upstream").field(&self.name).field(&self.base_url).finish()
    }
}

fn parse_key(key: &str) -> Result<String, String> {
    let key = key.trim();
    if key.is_empty() || !key.bytes().all(|b| b.is_ascii_graphic()) {
        return Err("a key is visible ASCII characters, and not empty".into());
    }
    Ok(key.to_owned())
}
