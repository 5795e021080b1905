//! Signs the operator in to an MCP server: discovery, registration, and an authorization code with PKCE.

use std::sync::Arc;

use http::Request;
use http::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationMetadata, OAuthClientConfig,
    OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest,
};
use toolcell_policy::{OAuth, OAuthGrant, Reach, may_carry_secrets};
use url::Url;

use super::SignIn;
use super::endpoint::{Saved, SavedClient};
use crate::web::Web;

const CLIENT_NAME: &str = "toolcell";
const OFFLINE_ACCESS: &str = "offline_access";
/// A request that changes nothing, and that a protected server answers with its challenge.
const PROBE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#;

/// Why the sign-in failed. It may hold a server's own text.
#[derive(Debug, thiserror::Error)]
#[error("{0:.1000}")]
pub struct LoginError(String);

impl From<AuthError> for LoginError {
    fn from(error: AuthError) -> Self {
        Self(error.to_string())
    }
}

/// A sign-in that waits for the operator's browser.
pub struct Login {
    /// Where the operator signs in.
    pub url: Url,
    manager: AuthorizationManager,
    client: SavedClient,
}

/// The MCP server says where these requests go, so they reach only the addresses that it may have itself.
struct Confined(Web, Reach);

impl OAuthHttpClient for Confined {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move { Ok(self.0.clone().send(self.1, request.request).await?) })
    }
}

impl Login {
    pub(super) async fn begin(web: &Web, oauth: &OAuth, redirect_url: &str) -> Result<Self, LoginError> {
        let OAuthGrant::Login { server, reach, issuer, client_id, client_secret, .. } = &oauth.grant else {
            return Err(LoginError("this `oauth` table has no `login`".into()));
        };
        let confined = Arc::new(Confined(web.clone(), *reach));
        let mut manager = AuthorizationManager::new_with_oauth_http_client(server.clone(), confined).await?;
        issuer.iter().try_for_each(|issuer| manager.set_expected_issuer(issuer))?;
        let challenge = challenge_of(web, server, *reach).await?;
        let found = manager.resolve_metadata_from_challenge(challenge.as_deref()).await?;
        // A server of the first version with OAuth may have no metadata, and there PKCE is required anyway.
        if found.source.is_discovered() && found.metadata.code_challenge_methods_supported.is_none() {
            return Err(LoginError(
                "its authorization server does not declare PKCE, which MCP requires".into(),
            ));
        }
        let metadata = found.metadata;
        manager.set_metadata(metadata.clone());
        let mut scopes =
            if oauth.scopes.is_empty() { manager.select_scopes(None, &[]) } else { oauth.scopes.clone() };
        let is_offline = |scope: &String| scope == OFFLINE_ACCESS;
        if !scopes.is_empty() && !scopes.iter().any(is_offline) {
            scopes.extend(metadata.scopes_supported.iter().flatten().find(|it| is_offline(it)).cloned());
        }
        let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
        let (id, secret) = match client_id {
            Some(id) => {
                let config = OAuthClientConfig::new(id, redirect_url);
                manager.configure_client(
                    client_secret.iter().fold(config, OAuthClientConfig::with_client_secret),
                )?;
                (id.clone(), None)
            }
            None => {
                let registered = manager.register_client(CLIENT_NAME, redirect_url, &scopes).await;
                let advice = "register a client with its authorization server yourself, and give its id";
                let client = registered
                    .map_err(|error| LoginError(format!("{:.500}; {advice}", error.to_string())))?;
                (client.client_id, client.client_secret)
            }
        };
        // The operator's browser opens this, so it must be a web page.
        let url = manager.get_authorization_url(&scopes).await?.parse().ok().filter(may_carry_secrets);
        let mut url =
            url.ok_or_else(|| LoginError("its sign-in page is neither https nor loopback".into()))?;
        // OpenID Connect gives a refresh token only to a request that asks for consent.
        if scopes.contains(&OFFLINE_ACCESS) {
            url.query_pairs_mut().append_pair("prompt", "consent");
        }
        let (resource, is_secret_in_body) =
            (parameter(&url, "resource"), takes_secret_only_in_body(&metadata));
        let client =
            SavedClient { token_url: metadata.token_endpoint, id, secret, is_secret_in_body, resource };
        Ok(Self { url, manager, client })
    }

    /// Whether `returned` is where the browser was sent back to by this very sign-in.
    pub fn is_answered_by(&self, returned: &Url) -> bool {
        parameter(returned, "state").is_some_and(|state| Some(state) == parameter(&self.url, "state"))
    }

    /// Exchanges the code in `returned` for tokens.
    pub async fn finish(&self, returned: &Url) -> Result<SignIn, LoginError> {
        if let Some(code) = parameter(returned, "error") {
            let why =
                parameter(returned, "error_description").map(|it| format!(": {it}")).unwrap_or_default();
            return Err(LoginError(format!("the authorization server answered {code}{why}")));
        }
        let AuthorizationCallback { code, csrf_token, issuer, .. } =
            AuthorizationCallback::from_redirect_url(returned.as_str())?;
        let tokens =
            self.manager.exchange_code_for_token_with_issuer(&code, &csrf_token, issuer.as_deref()).await?;
        Saved::new(&tokens, None, Some(self.client.clone()))
            .map(SignIn)
            .map_err(|failure| LoginError(failure.reason))
    }
}

async fn challenge_of(web: &Web, server: &Url, reach: Reach) -> Result<Option<String>, LoginError> {
    let request = Request::post(server.as_str())
        .header(CONTENT_TYPE, "application/json")
        .header(ACCEPT, "application/json, text/event-stream")
        .body(PROBE.into());
    let request = request.map_err(|error| LoginError(error.to_string()))?;
    let response = web.clone().send(reach, request).await;
    let response = response.map_err(|error| LoginError(format!("the server cannot be reached: {error}")))?;
    let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|it| it.to_str().ok());
    Ok(Some(Vec::from_iter(challenges).join(", ")).filter(|challenge| !challenge.is_empty()))
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

fn takes_secret_only_in_body(metadata: &AuthorizationMetadata) -> bool {
    let methods = metadata.additional_fields.get("token_endpoint_auth_methods_supported");
    let takes =
        |method| methods.and_then(|it| it.as_array()).is_some_and(|all| all.iter().any(|it| it == method));
    takes("client_secret_post") && !takes("client_secret_basic")
}
