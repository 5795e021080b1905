//! Which access tokens make a request that of a caller.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toml::de::DeValue;
use url::Url;

use super::oauth::{one_line, parse_secure_url, read_scope};
use crate::reader::{Node, Result, Table};

/// An authorization server whose tokens callers bring.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Issuer {
    /// Exactly as its tokens have it in `iss`.
    pub name: String,
    /// Where its keys are, if its metadata is not to be asked.
    pub jwks_url: Option<Url>,
}

/// The `issuer`, `audience`, `scopes` and `claims` of a caller.
#[derive(Debug)]
pub struct TokenRule {
    /// Who must have signed the token.
    pub issuer: Issuer,
    /// The token must be for one of these.
    pub audiences: Vec<String>,
    /// The token must have all of these.
    pub scopes: Vec<String>,
    /// The path of each claim that is required, and the values of which it must have one.
    claims: Vec<(Vec<String>, Vec<Value>)>,
}

impl TokenRule {
    /// The keys of a caller's table that go only with `issuer`.
    pub(crate) const KEYS: [&str; 4] = ["audience", "scopes", "claims", "jwks_url"];

    pub(crate) fn read(issuer: &Node<'_>, table: &Table<'_>) -> Result<Self> {
        let name = issuer.parsed(|text| match parse_secure_url(text)? {
            url if url.query().or(url.fragment()).is_some() => {
                Err("an issuer has no query or fragment".into())
            }
            url if url.path().contains("/.well-known/") => {
                Err("an issuer is the `iss` of its tokens; leave out /.well-known and what follows".into())
            }
            _ => Ok(text.trim().to_owned()),
        })?;
        let audience = table.required("audience", "\"https://tools.example.com/mcp\"")?;
        let mut claims = Vec::new();
        table.optional("claims", |node| read_claims(node, &[], &mut claims))?;
        Ok(Self {
            issuer: Issuer { name, jwks_url: table.parsed("jwks_url", parse_secure_url)? },
            audiences: one_or_more(audience, |node| node.parsed(one_line))?,
            scopes: table.list("scopes", read_scope)?,
            claims,
        })
    }

    /// Equal for two rules that say the same.
    pub(crate) fn digest(&self) -> [u8; 32] {
        let Self { issuer, audiences, scopes, claims } = self;
        let keys = issuer.jwks_url.as_ref().map(Url::as_str);
        Sha256::digest(json!([issuer.name, keys, audiences, scopes, claims]).to_string()).into()
    }

    /// Whether the claims of a token name one of its audiences.
    pub fn is_audience_of(&self, token: &Value) -> bool {
        self.audiences.iter().any(|audience| values(&token["aud"]).iter().any(|it| it == audience))
    }

    /// The name of the first required claim that a token lacks, or has another value for.
    pub fn unmet_claim(&self, token: &Value) -> Option<String> {
        let is_met = |(path, wanted): &&(Vec<String>, Vec<Value>)| {
            values(path.iter().fold(token, |claim, name| &claim[name])).iter().any(|it| wanted.contains(it))
        };
        self.claims.iter().find(|claim| !is_met(claim)).map(|(path, _)| path.join("."))
    }

    /// Whether a token has every scope. Servers put them in `scope` or `scp`, as words or as a list.
    pub fn has_scopes(&self, token: &Value) -> bool {
        let texts =
            ["scope", "scp"].into_iter().flat_map(|name| values(&token[name])).filter_map(Value::as_str);
        self.scopes.iter().all(|scope| texts.clone().flat_map(|text| text.split(' ')).any(|it| it == scope))
    }
}

fn values(claim: &Value) -> &[Value] {
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice)
}

fn one_or_more<T>(node: &Node<'_>, read: impl Fn(&Node<'_>) -> Result<T>) -> Result<Vec<T>> {
    if node.value().is_array() {
        node.filled_list(|node| read(node), "is empty, so no token could match; list a value")
    } else {
        Ok(vec![read(node)?])
    }
}

fn read_claims(node: &Node<'_>, above: &[String], claims: &mut Vec<(Vec<String>, Vec<Value>)>) -> Result<()> {
    let entries = node.entries()?;
    if entries.is_empty() && !above.is_empty() {
        return Err(node.error("requires nothing; give the value that the claim must have"));
    }
    for (name, node) in entries {
        let path = [above, &[name.to_owned()]].concat();
        if node.is_table() {
            read_claims(&node, &path, claims)?;
            continue;
        }
        let wanted = one_or_more(&node, |node| match node.value() {
            DeValue::Boolean(value) => Ok((*value).into()),
            DeValue::Integer(_) => node.integer(0, u64::MAX).map(Value::from),
            _ => node.parsed(one_line).map(Value::from),
        })?;
        claims.push((path, wanted));
    }
    Ok(())
}
