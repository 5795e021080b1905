//! Tells an MCP client where to sign in: the protected-resource metadata of RFC 9728, and the challenge that leads to it.

use std::collections::BTreeSet;

use axum::Json;
use axum::http::HeaderMap;
use axum::http::header::HOST;
use axum::http::uri::Authority;
use serde_json::{Value, json};
use toolcell_policy::{Caller, Config, TokenRule};

use crate::http::openapi::Rejections;
use crate::http::openapi::shapes::Foreign;
use crate::http::rejection::Rejection;
use crate::http::{AppState, auth};

const METADATA_PATH: &str = "/.well-known/oauth-protected-resource/mcp";

/// Where an MCP client signs in
///
/// It is there if a caller has an `issuer`.
#[utoipa::path(
    get, path = "/.well-known/oauth-protected-resource/mcp", operation_id = "mcp_metadata", tag = "mcp", security(()),
    responses((status = 200, description = "Protected-resource metadata, as in RFC 9728", body = Foreign), Rejections),
)]
pub(crate) async fn metadata(app: AppState, headers: HeaderMap) -> Result<Json<Value>, Rejection> {
    let config = app.runtime.config();
    let mut issuers = Vec::new();
    for name in rules(&config).map(|rule| &rule.issuer.name) {
        // Most clients take the first, so they stay in the config's order.
        if !issuers.contains(&name) {
            issuers.push(name);
        }
    }
    if issuers.is_empty() {
        return Err(Rejection::Absent(
            "No caller has an `issuer`, so there is no sign-in. Send a caller's key.",
        ));
    }
    let unknown = || Rejection::BadHeader { header: "Host", reason: "it must name this host".into() };
    let mut metadata = json!({
        "resource": format!("{}/mcp", base_url(&config, &headers).ok_or_else(unknown)?),
        "resource_name": "toolcell",
        "authorization_servers": issuers,
        "bearer_methods_supported": ["header"],
    });
    if !scopes(&config).is_empty() {
        metadata["scopes_supported"] = json!(scopes(&config));
    }
    Ok(Json(metadata))
}

/// Gives a refusal of the request's credentials the challenge that MCP asks for.
pub(super) fn with_challenge(mut rejection: Rejection, config: &Config, headers: &HeaderMap) -> Rejection {
    if let Rejection::Unauthenticated { refusal, parameters } = &mut rejection
        && rules(config).next().is_some()
    {
        parameters.extend(base_url(config, headers).map(|base| ("resource_metadata", base + METADATA_PATH)));
        let scopes = Vec::from_iter(scopes(config)).join(" ");
        if !scopes.is_empty() && !matches!(refusal, Some(toolcell_credentials::TokenRefusal::LacksScopes(_)))
        {
            parameters.push(("scope", scopes));
        }
    }
    rejection
}

fn rules(config: &Config) -> impl Iterator<Item = &TokenRule> {
    config.callers.iter().filter_map(Caller::token_rule)
}

/// Those of every caller, since the client does not know yet which its user is.
fn scopes(config: &Config) -> BTreeSet<&str> {
    rules(config).flat_map(|rule| &rule.scopes).map(String::as_str).collect()
}

/// The host's address as the client knows it. Tokens travel only over TLS, unless both are on one machine.
fn base_url(config: &Config, headers: &HeaderMap) -> Option<String> {
    if let Some(url) = &config.public_url {
        return Some(url.as_str().trim_end_matches('/').to_owned());
    }
    let host =
        Authority::try_from(headers.get(HOST)?.as_bytes()).ok().filter(|it| !it.as_str().contains('@'))?;
    let scheme = if auth::local_port(host.as_str().as_bytes()).is_some() { "http" } else { "https" };
    Some(format!("{scheme}://{}", host.as_str().to_ascii_lowercase()))
}
