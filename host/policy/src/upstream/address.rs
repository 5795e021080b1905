//! The URLs of an upstream: its `base_url`, `paths` and `query`.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use toolcell_wire::Format;
use url::{Position, Url, form_urlencoded};

use super::Upstream;
use crate::origins::Origin;
use crate::reader::{Node, Result};

pub(super) const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_SEGMENT: &AsciiSet = &IN_QUERY.remove(b':');
const MODEL: &str = "{model}";

/// What a request to an upstream asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoint<'a> {
    /// A model's reply.
    Reply,
    /// The size of a request in tokens. Chat Completions has no such route, so it gets that of Responses.
    CountTokens,
    /// The list of models.
    Models,
    /// The description of the model with this name.
    Model(&'a str),
    /// A generated image.
    Images,
}

/// A `base_url` that has been checked.
pub(super) struct BaseUrl {
    /// With no final slash.
    pub(super) text: String,
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) may_carry_secrets: bool,
}

impl BaseUrl {
    pub(super) fn parse(text: &str, has_key: bool) -> Result<Self, String> {
        const EXPECTED: &str =
            "expected a URL such as \"https://api.anthropic.com\", with no user name or query";
        let url = Url::parse(text).ok().filter(|url| url.fragment().is_none()).ok_or(EXPECTED)?;
        if url.query().is_some() {
            return Err(format!("{EXPECTED}; put the query in the upstream's `query` table"));
        }
        let may_carry_secrets =
            Origin::new(url.scheme(), url.authority()).ok_or(EXPECTED)?.may_carry_secrets();
        if has_key && !may_carry_secrets {
            return Err("a key travels only over https, or to loopback".into());
        }
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
        let text = url[..Position::AfterPath].trim_end_matches('/').to_owned();
        Ok(Self { text, host, port: url.port_or_known_default().unwrap_or_default(), may_carry_secrets })
    }

    /// Whether OpenAI's paths follow it with no `/v1` between, as they do in OpenAI's SDKs.
    pub(super) fn has_openai_version(&self, apis: &[Format]) -> bool {
        let mut segments = self.text.split('/').skip(3);
        let last = segments.clone().last().unwrap_or_default();
        // A base that also serves Messages is the root before `/v1`, so a version inside it is a proxy's own.
        let is_shared_root = apis.contains(&Format::Anthropic) && !is_version(last) && last != "openai";
        segments.any(is_version) && !is_shared_root
    }
}

/// Matches `v4`, `v2.1` and `v1beta1`, but not names such as `v100` or `vllm`.
fn is_version(segment: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    segment.strip_prefix('v').is_some_and(|version| {
        let stage = version.trim_start_matches(is_digit);
        (1..=2).contains(&(version.len() - stage.len()))
            && ["", ".", "alpha", "beta"].contains(&stage.trim_end_matches(is_digit))
    })
}

/// The operator's own paths, which follow `base_url` as it was written.
#[derive(Clone, Default)]
pub(super) struct Paths {
    replies: Vec<(Format, String)>,
    models: Option<String>,
    images: Option<String>,
}

impl Paths {
    pub(super) fn read(node: &Node<'_>, apis: &[Format]) -> Result<Self> {
        let table = node.table(&["anthropic", "openai-chat", "openai-responses", "models", "images"])?;
        let mut replies = Vec::new();
        for api in Format::ALL {
            let Some(node) = table.get(&api.to_string()) else { continue };
            if !apis.contains(&api) {
                return Err(
                    node.error(format!("\"{api}\" is not in `apis`; add it there, or remove this path"))
                );
            }
            replies.push((api, node.parsed(parse_path)?));
        }
        let models = table.parsed("models", |text| match parse_path(text)? {
            path if path.contains(MODEL) => Err("the list is of no one model; remove `{model}`".into()),
            path => Ok(path),
        })?;
        Ok(Self { replies, models, images: table.parsed("images", parse_path)? })
    }

    fn reply(&self, api: Format) -> Option<&str> {
        self.replies.iter().find(|(known, _)| *known == api).map(|(_, path)| path.as_str())
    }
}

fn parse_path(text: &str) -> Result<String, String> {
    let path = text.trim();
    let fixed = path.replace(MODEL, "m");
    let is_allowed = |b: u8| b.is_ascii_alphanumeric() || b"/-._~%!$&'()*+,;=:@".contains(&b);
    let reason = if !path.starts_with('/') {
        "expected a path that starts with `/` and follows `base_url`, such as \"/chat/completions\""
    } else if fixed.contains('?') {
        "a path has no query; put that in the upstream's `query` table"
    } else if fixed.contains(['{', '}']) {
        "the only placeholder is `{model}`; write the rest out"
    } else if !fixed.bytes().all(is_allowed) {
        "has a character that a URL's path cannot hold; percent-encode it"
    } else if fixed.split('/').any(|segment| segment == "." || segment == "..") {
        "a path has no `.` or `..` segment; shorten `base_url` instead"
    } else {
        return Ok(path.to_owned());
    };
    Err(reason.into())
}

/// A client chooses the name, and the operator's key must not reach another route by it.
fn segment(name: &str) -> String {
    // Encoded dots would not do, since some servers decode a path before they resolve it.
    let name = if name.is_empty() || name == "." { "_".to_owned() } else { name.replace("..", "__") };
    utf8_percent_encode(&name, IN_SEGMENT).to_string()
}

impl Upstream {
    /// Where to send a request. It may hold a secret from `query`, so never log or return it.
    ///
    /// `model`, and the name in [`Endpoint::Model`], are the upstream's own: apply [`Upstream::alias`] first.
    pub fn url(
        &self,
        api: Format,
        endpoint: Endpoint<'_>,
        model: &str,
        client_query: Option<&str>,
    ) -> String {
        let is_anthropic = api == Format::Anthropic;
        let reply = |api| match api {
            Format::Anthropic => (self.paths.reply(api), "/messages"),
            Format::OpenAiChat => (self.paths.reply(api), "/chat/completions"),
            Format::OpenAiResponses => (self.paths.reply(api), "/responses"),
        };
        let models = (self.paths.models.as_deref(), "/models");
        let ((own, usual), below) = match endpoint {
            Endpoint::Reply => (reply(api), None),
            Endpoint::CountTokens if is_anthropic => (reply(api), Some("count_tokens")),
            Endpoint::CountTokens => (reply(Format::OpenAiResponses), Some("input_tokens")),
            Endpoint::Models => (models, None),
            Endpoint::Model(name) => (models, Some(name)),
            Endpoint::Images => ((self.paths.images.as_deref(), "/images/generations"), None),
        };
        let base = self.base_url.as_str();
        let mut url = match own {
            Some(path) => [base, &path.replace(MODEL, &segment(model))].concat(),
            None if self.has_final_v1() || (self.has_openai_version && !is_anthropic) => {
                [base, usual].concat()
            }
            None => [base, "/v1", usual].concat(),
        };
        if let Some(name) = below {
            url = [url.trim_end_matches('/'), "/", &segment(name)].concat();
        }
        let page = (is_anthropic && endpoint == Endpoint::Models).then_some("limit=1000");
        self.append_query(&mut url, page.or(client_query).unwrap_or_default());
        url
    }

    /// Anthropic's SDKs add `/v1` to any base. OpenAI's count it as part of the base, so people copy it for both.
    fn has_final_v1(&self) -> bool {
        self.base_url.strip_suffix("/v1").is_some_and(|root| !root.ends_with(":/"))
    }

    fn append_query(&self, url: &mut String, client_query: &str) {
        // Some servers ignore the case of a key, and some also split a query at semicolons.
        let is_operators = |pair: &str| {
            let mut keys = pair.split(';').flat_map(|pair| form_urlencoded::parse(pair.as_bytes()));
            keys.any(|(key, _)| self.query.iter().any(|(own, _)| own.eq_ignore_ascii_case(&key)))
        };
        let clients = client_query.split('&').filter(|pair| !pair.is_empty() && !is_operators(pair));
        let encode = |text| utf8_percent_encode(text, IN_QUERY);
        let own = self.query.iter().map(|(key, value)| format!("{}={}", encode(key), encode(value)));
        for (index, pair) in own.chain(clients.map(str::to_owned)).enumerate() {
            url.extend([if index == 0 { "?" } else { "&" }, &pair]);
        }
    }
}
