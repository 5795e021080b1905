//! The model APIs that the gateway and plugins send requests to.

use std::time::Duration;

use toolcell_wire::Format;
use url::{Position, Url};
use wildmatch::WildMatch;

use crate::origins::Origin;
use crate::reader::{Node, Result, check_name, units};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(10);
const DEFAULT_RETRIES: u32 = 3;
const IF_EMPTY: &str = "needs at least one entry";

/// One `[upstreams.NAME]` table. Its `Debug` form leaves the key out.
#[derive(Clone)]
pub struct Upstream {
    /// The table's key.
    pub name: String,
    /// The formats that it takes.
    pub apis: Vec<Format>,
    /// The start of its URLs, up to but without `/v1/…`.
    pub base_url: String,
    /// Whether a forced `tool_choice` becomes `auto`, with strict schemas and an instruction.
    pub instructs_instead_of_forcing: bool,
    /// How long one round may take, to the end of its reply.
    pub timeout: Duration,
    /// How often the gateway repeats a round after a transient failure.
    pub retries: u32,
    api_key: Option<String>,
    models: Option<Vec<WildMatch>>,
}

impl Upstream {
    /// The operator's key, for the client that sends to this upstream. Never log or return it.
    pub fn api_key(&self) -> Option<&str> {
        self.api_key.as_deref()
    }

    /// Whether `model` is among its `models`.
    pub fn serves(&self, model: &str) -> bool {
        self.models.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(model)))
    }

    /// The first of its `models` that is a name and no pattern.
    pub fn named_model(&self) -> Option<String> {
        self.models.iter().flatten().map(WildMatch::to_string).find(|name| !name.contains(['*', '?']))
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
            let base_url = parse_base_url(env(&url_name).as_deref().unwrap_or(address), true);
            Ok(Some(Self {
                name: vendor.to_lowercase(),
                apis: apis.to_vec(),
                base_url: base_url.map_err(|reason| format!("{url_name}: {reason}"))?,
                instructs_instead_of_forcing: false,
                timeout: DEFAULT_TIMEOUT,
                retries: DEFAULT_RETRIES,
                api_key: Some(parse_key(&key).map_err(|reason| format!("{key_name}: {reason}"))?),
                models: None,
            }))
        };
        vendors.into_iter().map(read).filter_map(Result::transpose).collect()
    }

    pub(crate) fn read_all(node: &Node<'_>) -> Result<Vec<Self>> {
        node.entries()?.iter().map(|(name, node)| Self::read(name, node)).collect()
    }

    fn read(name: &str, node: &Node<'_>) -> Result<Self> {
        check_name(name, node)?;
        let table = node.table(&[
            "apis",
            "base_url",
            "api_key",
            "models",
            "forced_tool_choice",
            "timeout",
            "retries",
        ])?;
        let api = |text: &str| text.to_lowercase().parse::<Format>().map_err(|error| error.to_string());
        let api_key = table.parsed("api_key", parse_key)?;
        let base_url = table.required("base_url", "\"https://api.anthropic.com\"")?;
        Ok(Self {
            name: name.to_owned(),
            apis: table
                .required("apis", "[\"anthropic\"]")?
                .filled_list(|node| node.parsed(api), IF_EMPTY)?,
            base_url: base_url.parsed(|text| parse_base_url(text, api_key.is_some()))?,
            instructs_instead_of_forcing: table.switch("forced_tool_choice", "relay", "instruct")?,
            timeout: table.optional("timeout", units::duration)?.unwrap_or(DEFAULT_TIMEOUT),
            retries: table.count("retries", 0, 10)?.map_or(DEFAULT_RETRIES, |count| count as u32),
            models: table.optional("models", |node| node.filled_list(Node::pattern, IF_EMPTY))?,
            api_key,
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

fn parse_base_url(text: &str, has_key: bool) -> Result<String, String> {
    const EXPECTED: &str = "expected a URL such as \"https://api.anthropic.com\", with no user name or query";
    let url = Url::parse(text)
        .ok()
        .filter(|url| url.query().is_none() && url.fragment().is_none())
        .ok_or(EXPECTED)?;
    let origin = Origin::new(url.scheme(), url.authority()).ok_or(EXPECTED)?;
    if has_key && !origin.may_carry_secrets() {
        return Err("a key travels only over https, or to loopback".into());
    }
    // OpenAI's SDKs count `/v1` as part of the base, so people copy it.
    let path = url.path().trim_end_matches('/');
    Ok(format!("{}{}", &url[..Position::BeforePath], path.strip_suffix("/v1").unwrap_or(path)))
}
