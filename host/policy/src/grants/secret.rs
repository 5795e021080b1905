//! Credentials that the host adds to a guest's requests.

use http::{HeaderName, HeaderValue};

use super::HttpGrant;
use crate::origins::{Origin, OriginPattern};
use crate::reader::{Node, Result, quote};

/// Headers that frame or route a request.
const RESERVED_HEADERS: [&str; 6] =
    ["host", "content-length", "transfer-encoding", "connection", "upgrade", "accept-encoding"];

/// One entry of `secrets`. Its `Debug` form leaves the value out.
#[derive(Clone)]
pub struct Secret {
    pub(crate) origin: Origin,
    placement: Placement,
    sensitive: Vec<String>,
    /// The value as TOML, if it holds nothing but variables and a scheme such as `Bearer`.
    shown: Option<String>,
}

/// Where a secret goes in a request.
#[derive(Clone)]
pub enum Placement {
    /// A header, marked as sensitive.
    Header(HeaderName, HeaderValue),
    /// A query parameter's name and value, not yet encoded.
    Query(String, String),
}

impl Secret {
    /// The shortest secret. A shorter one would be found, and masked, all over ordinary text.
    pub const MIN_BYTES: usize = 4;

    pub(crate) fn read_all(node: &Node<'_>, http: &[HttpGrant]) -> Result<Vec<Self>> {
        let mut secrets: Vec<Self> = Vec::new();
        for node in node.items()? {
            let secret = Self::read(&node, http)?;
            if secrets.iter().any(|other| other.origin == secret.origin && other.place() == secret.place()) {
                return Err(node.error("goes in the same place as an earlier secret; remove one"));
            }
            secrets.push(secret);
        }
        Ok(secrets)
    }

    fn read(node: &Node<'_>, http: &[HttpGrant]) -> Result<Self> {
        let table = node.table(&["origin", "header", "query", "value"])?;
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
        let value_node = table.required("value", "\"Bearer ${TOKEN}\"")?;
        let value = value_node.expand()?;
        if let Some((name, _)) = value.variables.iter().find(|(_, held)| held.trim().is_empty()) {
            return Err(value_node.error(format!("the environment variable {name} is set but empty")));
        }
        let text = value.text.trim();
        if text.len() < Self::MIN_BYTES || text.contains(char::is_control) {
            return Err(value_node.error("a secret is one line of at least 4 bytes"));
        }
        let placement = match (table.get("header"), table.get("query")) {
            (Some(name), None) => {
                let mut header = HeaderValue::from_str(text).map_err(|error| value_node.error(error))?;
                header.set_sensitive(true);
                Placement::Header(name.parsed(parse_header_name)?, header)
            }
            (None, Some(name)) => Placement::Query(name.parsed(parse_query_name)?, text.to_owned()),
            _ => return Err(node.error("needs exactly one of `header` and `query`")),
        };
        // An origin may echo the token without the word before it, as in `Bearer TOKEN`.
        let token = text.rsplit(' ').next();
        let parts = value.variables.iter().map(|(_, held)| held.trim()).chain(token).chain([text]);
        let sensitive = parts.filter(|part| part.len() >= Self::MIN_BYTES).map(str::to_owned).collect();
        let shown = is_only_a_variable(value_node.written()?).then(|| value_node.requoted()).transpose()?;
        Ok(Self { origin, placement, sensitive, shown })
    }

    /// Where the secret goes in a request, with its value.
    pub fn placement(&self) -> &Placement {
        &self.placement
    }

    /// The strings that a guest must never read.
    pub fn sensitive_parts(&self) -> impl Iterator<Item = &str> {
        self.sensitive.iter().map(String::as_str)
    }

    fn place(&self) -> String {
        match &self.placement {
            Placement::Header(name, _) => format!("header = {}", quote(name.as_str())),
            Placement::Query(name, _) => format!("query = {}", quote(name)),
        }
    }

    pub(crate) fn to_toml(&self) -> String {
        // The placeholder is not valid TOML, so that it cannot be pasted unnoticed and take the secret's place.
        let value = self.shown.as_deref().unwrap_or("AS_IT_IS_NOW");
        format!("{{ origin = \"{}\", {}, value = {value} }}", self.origin, self.place())
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Secret({})", self.origin)
    }
}

fn is_only_a_variable(written: &str) -> bool {
    let token = ["Bearer ", "Basic ", "Token "].iter().find_map(|scheme| written.strip_prefix(scheme));
    let name = token.unwrap_or(written).strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    name.is_some_and(crate::reader::is_variable_name)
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
