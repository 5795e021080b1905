//! An `oauth` table: how the host gets access tokens for an origin or an upstream.

use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use crate::origins::{Origin, Reach};
use crate::reader::{Node, Result, Table};

const SERVICE_KEYS: [&str; 8] = [
    "token_url",
    "client_id",
    "client_secret",
    "client_auth",
    "refresh_token",
    "scopes",
    "audience",
    "resource",
];
const LOGIN_KEYS: [&str; 6] = ["login", "issuer", "client_id", "client_secret", "scopes", "redirect_port"];
const MIN_KEY_BYTES: usize = 32;

/// One `oauth` table. It has no `Debug` form, since it holds secrets.
#[derive(Clone, PartialEq, Eq)]
pub struct OAuth {
    /// Names its stored tokens. Databases hold it, so its input must never change.
    pub id: String,
    /// Differs between tables with one `id` whose access tokens differ, as with other scopes.
    pub asks_for: String,
    /// What the host asks the authorization server for.
    pub grant: OAuthGrant,
    /// The scopes to ask for. If there are none, the server chooses.
    pub scopes: Vec<String>,
}

/// What the host exchanges for an access token.
#[derive(Clone, PartialEq, Eq)]
pub enum OAuthGrant {
    /// The client's own secret.
    ClientCredentials(OAuthClient),
    /// The operator's refresh token, and from then on whichever the server replaces it with.
    RefreshToken(OAuthClient, String),
    /// The refresh token that `toolcell login` stored.
    Login {
        /// The name of the plugin's table.
        plugin: String,
        /// The MCP server.
        server: Url,
        /// The addresses that its grant lets the plugin reach. The servers that it names are held to the same.
        reach: Reach,
        /// The only authorization server to sign in at. Without it, the MCP server's word is taken.
        issuer: Option<String>,
        /// A client that the operator has registered. Without one, the host registers itself.
        client_id: Option<String>,
        /// That client's secret, if it has one.
        client_secret: Option<String>,
        /// The loopback port that the browser returns to. Any free one if 0.
        redirect_port: u16,
    },
}

/// The host as a client of one token endpoint.
#[derive(Clone, PartialEq, Eq)]
pub struct OAuthClient {
    /// HTTPS, or loopback.
    pub token_url: Url,
    /// The client's id at that server.
    pub id: String,
    /// None for a public client.
    pub secret: Option<String>,
    /// Whether the id and secret go in the request's body, and not in a `Basic` header.
    pub is_secret_in_body: bool,
    /// `audience` and `resource`, which name the API that the token is for.
    pub parameters: Vec<(String, String)>,
}

impl OAuth {
    /// Reads the `oauth` of a secret of `plugin`. `server` gives its MCP server, or says why it has none.
    pub(crate) fn read_for_plugin(
        node: &Node<'_>,
        plugin: &str,
        server: impl FnOnce() -> Result<(Url, Reach), String>,
    ) -> Result<Self> {
        let entries = node.entries()?;
        let Some((_, login)) = entries.iter().find(|(key, _)| *key == "login") else {
            return Self::read(node);
        };
        if !login.bool()? {
            return Err(login.error("is either `true` or left out"));
        }
        let (table, (server, reach)) = (node.table(&LOGIN_KEYS)?, server().map_err(|why| login.error(why))?);
        let client_secret = secret(&table, "client_secret")?;
        if client_secret.is_some() {
            table.required("client_id", "\"toolcell\"")?;
            // Otherwise the MCP server could name any authorization server, and so be given the secret.
            table.required("issuer", "\"https://login.example.com\"")?;
        }
        let issuer = table.parsed("issuer", |text| parse_secure_url(text).map(|_| text.trim().to_owned()))?;
        let client_id = table.parsed("client_id", one_line)?;
        let id = digest(&json!(["login", plugin, server.as_str(), client_id]));
        let redirect_port = table.count("redirect_port", 1, u16::MAX.into())?.unwrap_or(0) as u16;
        let plugin = plugin.to_owned();
        let grant =
            OAuthGrant::Login { plugin, server, reach, issuer, client_id, client_secret, redirect_port };
        Ok(Self { id, asks_for: String::new(), grant, scopes: table.list("scopes", read_scope)? })
    }

    /// Reads a table that names its token endpoint.
    pub(crate) fn read(node: &Node<'_>) -> Result<Self> {
        let table = node.table(&SERVICE_KEYS)?;
        let token_url = table.required("token_url", "\"https://login.example.com/token\"")?;
        let mut parameters = Vec::new();
        for name in ["audience", "resource"] {
            parameters.extend(table.parsed(name, one_line)?.map(|value| (name.to_owned(), value)));
        }
        let client = OAuthClient {
            token_url: token_url.parsed(parse_secure_url)?,
            id: table.required("client_id", "\"toolcell\"")?.parsed_secret(one_line)?,
            secret: secret(&table, "client_secret")?,
            is_secret_in_body: table.switch("client_auth", "basic", "body")?,
            parameters,
        };
        let (scopes, refresh_token) = (table.list("scopes", read_scope)?, secret(&table, "refresh_token")?);
        let asks_for = digest(&json!([client.token_url.as_str(), client.id, client.parameters, scopes]));
        // A server may allow each refresh token only once. So its successors are shared, whatever else a table says.
        let id = refresh_token.as_ref().map_or(asks_for.clone(), |token| digest(&json!(["refresh", token])));
        let grant = match refresh_token {
            Some(token) => OAuthGrant::RefreshToken(client, token),
            None => {
                table.required("client_secret", "\"${file:/run/secrets/client-secret}\"")?;
                OAuthGrant::ClientCredentials(client)
            }
        };
        Ok(Self { id, asks_for, grant, scopes })
    }
}

fn digest(identity: &serde_json::Value) -> String {
    hex::encode(Sha256::digest(identity.to_string()))
}

fn secret(table: &Table<'_>, key: &str) -> Result<Option<String>> {
    table.optional(key, |node| node.parsed_secret(one_line))
}

pub(super) fn one_line(text: &str) -> Result<String, String> {
    Some(text.trim().to_owned())
        .filter(|text| !text.is_empty() && !text.contains(char::is_control))
        .ok_or_else(|| "expected one line that is not empty; check any variable in it".to_owned())
}

pub(super) fn read_scope(node: &Node<'_>) -> Result<String> {
    node.parsed(|scope| {
        let is_valid = scope.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"\\".contains(&byte));
        Some(scope.to_owned())
            .filter(|scope| is_valid && !scope.is_empty())
            .ok_or_else(|| "a scope is one word; list several as [\"read\", \"write\"]".to_owned())
    })
}

/// Whether `url` is HTTPS or loopback, and has no user name.
pub fn may_carry_secrets(url: &Url) -> bool {
    Origin::new(url.scheme(), url.authority()).is_some_and(|origin| origin.may_carry_secrets())
}

pub(super) fn parse_secure_url(text: &str) -> Result<Url, String> {
    Url::parse(text)
        .ok()
        .filter(may_carry_secrets)
        .ok_or_else(|| "expected an https URL, or http to loopback, with no user name".to_owned())
}

/// The `token_key`. The first of its keys encrypts stored tokens, and any of them decrypts.
#[derive(Clone, PartialEq, Eq)]
pub struct TokenKeys(Vec<[u8; 32]>);

impl TokenKeys {
    pub(crate) fn read(node: &Node<'_>) -> Result<Self> {
        node.parsed_keys(Self::derive).map(Self)
    }

    /// Reads one key. The error says what a key must be, and does not quote `text`.
    pub fn parse(text: &str) -> Result<Self, String> {
        Ok(Self(vec![Self::derive(text)?]))
    }

    fn derive(text: &str) -> Result<[u8; 32], String> {
        if text.trim().len() < MIN_KEY_BYTES {
            return Err(
                "a key is at least 32 random characters, such as `openssl rand -hex 32` prints".into()
            );
        }
        Ok(Sha256::digest(text.trim()).into())
    }

    /// There is at least one.
    pub fn expose_secrets(&self) -> &[[u8; 32]] {
        &self.0
    }
}

impl std::fmt::Debug for TokenKeys {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("TokenKeys").finish_non_exhaustive()
    }
}
