//! Credentials that the host adds to a guest's requests.

use std::sync::Arc;

use http::HeaderName;
use http::header::AUTHORIZATION;
use url::Url;

use super::HttpGrant;
use crate::credentials::{OAuth, Template};
use crate::origins::{Origin, OriginPattern, Reach, Target};
use crate::reader::{Node, References, Result, Table, quote};

/// Headers that frame or route a request.
const RESERVED_HEADERS: [&str; 6] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade", "accept-encoding"];

/// One entry of `secrets`. Its `Debug` form leaves the value out.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret {
    pub(crate) origin: Origin,
    placement: Placement,
    value: SecretValue,
    /// The value as TOML, if it holds nothing but a reference and a scheme such as `Bearer`.
    shown: Option<String>,
}

/// Where a secret goes in a request.
#[derive(Clone, PartialEq, Eq)]
pub enum Placement {
    /// The header with this name.
    Header(HeaderName),
    /// The query parameter with this name, which is not yet encoded.
    Query(String),
}

/// What a secret is.
#[derive(Clone, PartialEq, Eq)]
pub enum SecretValue {
    /// One line, which may take parts from the client's request.
    Text(Template),
    /// A bearer token that the host gets.
    OAuth(Arc<OAuth>),
}

impl Secret {
    /// The shortest secret. A shorter one would be found, and masked, all over ordinary text.
    pub const MIN_BYTES: usize = 4;

    /// `url` is the plugin's setting of that name, which is the server that a `login` is for.
    pub(crate) fn read_all(
        node: &Node<'_>,
        plugin: &str,
        http: &[HttpGrant],
        url: Option<&str>,
    ) -> Result<Vec<Self>> {
        let mut secrets: Vec<Self> = Vec::new();
        for node in node.items()? {
            let secret = Self::read(&node, plugin, http, url)?;
            if secrets.iter().any(|other| other.origin == secret.origin && other.place() == secret.place()) {
                return Err(node.error("goes in the same place as an earlier secret; remove one"));
            }
            secrets.push(secret);
        }
        Ok(secrets)
    }

    fn read(node: &Node<'_>, plugin: &str, http: &[HttpGrant], url: Option<&str>) -> Result<Self> {
        let table = node.table(&["origin", "header", "query", "value", "oauth"])?;
        let origin = table.required("origin", "\"https://api.example.com\"")?.parsed(|text| {
            let origin = OriginPattern::parse(text)?.exact().ok_or("a secret's origin has no wildcard")?;
            if !origin.may_carry_secrets() {
                return Err("secrets travel only over https, or to loopback".into());
            }
            if !http.iter().any(|grant| grant.rule.origin.matches(&origin)) {
                return Err(format!("is not granted; add \"{origin}\" to this plugin's `http`"));
            }
            Ok(origin)
        })?;
        let Some(oauth) = table.get("oauth") else { return Self::read_text(origin, &table) };
        if let Some(stray) = table.get("value").or(table.get("query")) {
            return Err(
                stray.error("does not go with `oauth`, which sends a bearer token in a header; remove it")
            );
        }
        let oauth = OAuth::read_for_plugin(oauth, plugin, || server_to_sign_in_to(&origin, http, url))?;
        let header = table.parsed("header", parse_header_name)?.unwrap_or(AUTHORIZATION);
        let (placement, value) = (Placement::Header(header), SecretValue::OAuth(Arc::new(oauth)));
        Ok(Self { origin, placement, value, shown: None })
    }

    fn read_text(origin: Origin, table: &Table<'_>) -> Result<Self> {
        let node = table.required("value", "\"Bearer ${TOKEN}\"")?;
        let variables = node.expand(References::Requests)?.variables;
        if let Some((name, _)) = variables.iter().find(|(_, held)| held.trim().is_empty()) {
            return Err(node.error(format!("the environment variable {name} is set but empty")));
        }
        let value = Template::read(node)?;
        if value.sample().len() < Self::MIN_BYTES || value.sample().contains(char::is_control) {
            return Err(node.error("a secret is one line of at least 4 bytes"));
        }
        let placement = match (table.get("header"), table.get("query")) {
            (Some(name), None) => Placement::Header(name.parsed(parse_header_name)?),
            (None, Some(name)) => Placement::Query(name.parsed(parse_query_name)?),
            _ => return Err(table.node.error("needs exactly one of `header` and `query`")),
        };
        let shown = is_only_a_reference(node.written()?).then(|| node.requoted()).transpose()?;
        Ok(Self { origin, placement, value: SecretValue::Text(value), shown })
    }

    /// Where the secret goes in a request.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// What goes there.
    pub fn value(&self) -> &SecretValue {
        &self.value
    }

    /// The strings of the config that a guest must never read.
    pub fn sensitive_parts(&self) -> impl Iterator<Item = &str> {
        let text = if let SecretValue::Text(text) = &self.value { Some(text) } else { None };
        // An origin may echo the token without the word before it, as in `Bearer TOKEN`.
        let fixed =
            text.and_then(Template::fixed).into_iter().flat_map(|it| it.rsplit(' ').take(1).chain([it]));
        text.into_iter().flat_map(Template::held).chain(fixed).filter(|part| part.len() >= Self::MIN_BYTES)
    }

    fn place(&self) -> String {
        match &self.placement {
            Placement::Header(name) => format!("header = {}", quote(name.as_str())),
            Placement::Query(name) => format!("query = {}", quote(name)),
        }
    }

    pub(crate) fn to_toml(&self) -> String {
        // The placeholder is not valid TOML, so that it cannot be pasted unnoticed and take the secret's place.
        let value = self.shown.as_deref().unwrap_or("AS_IT_IS_NOW");
        let key = if matches!(self.value, SecretValue::OAuth(_)) { "oauth" } else { "value" };
        format!("{{ origin = \"{}\", {}, {key} = {value} }}", self.origin, self.place())
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Secret({})", self.origin)
    }
}

fn server_to_sign_in_to(
    origin: &Origin,
    http: &[HttpGrant],
    url: Option<&str>,
) -> Result<(Url, Reach), String> {
    let url = url.and_then(|url| Url::parse(url).ok());
    let target =
        url.as_ref().and_then(|url| Target::new("POST", url.scheme(), url.authority(), url.path()).ok());
    let (url, target) = url.zip(target).filter(|(_, target)| target.origin == *origin).ok_or(
        "signs in to the MCP server in this plugin's setting `url`, which must be at this origin; \
         for another service, give `token_url` in its place",
    )?;
    let reach =
        http.iter().filter(|grant| grant.rule.origin.matches(origin)).map(|it| it.reach(&target)).max();
    Ok((url, reach.unwrap_or(Reach::Public)))
}

fn is_only_a_reference(written: &str) -> bool {
    let token = ["Bearer ", "Basic ", "Token "].iter().find_map(|scheme| written.strip_prefix(scheme));
    let name = token.unwrap_or(written).strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(|name| !name.contains('}'))
}

fn parse_query_name(text: &str) -> Result<String, String> {
    if text.is_empty() {
        return Err("expected the name of a query parameter, such as \"api_key\"".into());
    }
    Ok(text.to_owned())
}

fn parse_header_name(text: &str) -> Result<HeaderName, String> {
    HeaderName::try_from(text)
        .ok()
        .filter(|name| !RESERVED_HEADERS.contains(&name.as_str()))
        .ok_or_else(|| "expected the name of a credential header, such as \"authorization\"".into())
}
