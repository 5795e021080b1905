//! Asks a token endpoint, and reads what it gives.

use std::time::{Duration, SystemTime};

use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse, BasicTokenType,
};
use oauth2::{
    AccessToken, AuthType, ClientId, ClientSecret, RefreshToken, RequestTokenError, Scope,
    StandardRevocableToken, TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toolcell_net::NoToken;
use toolcell_policy::{OAuth, OAuthClient, OAuthGrant, Reach, Secret};

use crate::web::{Web, WebError};

const MAX_TOKEN_BYTES: usize = 16 << 10;
/// For a token that can be renewed, if its server does not say.
const DEFAULT_LIFE: Duration = Duration::from_hours(1);
/// A token is renewed when a third of its life is left, but no earlier than this before its end.
const MAX_RENEWAL_LEAD: Duration = Duration::from_mins(5);
/// A token is not sent in the last tenth of its life, or this much of it, since it must still be good on arrival.
const MAX_MARGIN: Duration = Duration::from_secs(10);

/// One client's tokens. Databases hold this as JSON, so a field is never renamed or made required.
#[derive(Serialize, Deserialize)]
pub(super) struct Saved {
    pub(super) access_token: String,
    refresh_token: Option<String>,
    /// These two are milliseconds since 1970.
    pub(super) renew_at: u64,
    pub(super) expires_at: u64,
    /// That of the table for which the access token was asked.
    #[serde(default)]
    pub(super) asks_for: String,
    /// Only a sign-in has this. Other clients are in the config.
    client: Option<SavedClient>,
}

/// What a sign-in found out, and needs again for a refresh.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedClient {
    pub(super) token_url: String,
    pub(super) id: String,
    /// That of a client that the host registered itself.
    pub(super) secret: Option<String>,
    pub(super) is_secret_in_body: bool,
    pub(super) resource: Option<String>,
}

/// The time, in milliseconds since 1970.
pub(super) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64
}

impl Saved {
    /// `earlier_refresh_token` stays if the server gives none.
    pub(super) fn new(
        answer: &impl TokenResponse,
        earlier_refresh_token: Option<String>,
        client: Option<SavedClient>,
    ) -> Result<Self, NoToken> {
        let access_token = answer.access_token().secret().clone();
        let fits = (Secret::MIN_BYTES..=MAX_TOKEN_BYTES).contains(&access_token.len());
        if !fits || !access_token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let reason = "its token endpoint gave a token that is not 4 to 16,384 visible characters".into();
            return Err(NoToken { reason, may_pass: false });
        }
        let given =
            answer.refresh_token().map(|token| token.secret().clone()).filter(|token| !token.is_empty());
        let refresh_token = given.or(earlier_refresh_token);
        let is_last = client.is_some() && refresh_token.is_none();
        let life = answer.expires_in().filter(|life| !life.is_zero());
        let life = life.unwrap_or(if is_last { Duration::MAX } else { DEFAULT_LIFE });
        let before_end = |lead: Duration| {
            now().saturating_add(u64::try_from((life - lead).as_millis()).unwrap_or(u64::MAX))
        };
        let expires_at = before_end(MAX_MARGIN.min(life / 10));
        let renew_at = if is_last { expires_at } else { before_end(MAX_RENEWAL_LEAD.min(life / 3)) };
        Ok(Self { access_token, refresh_token, renew_at, expires_at, asks_for: String::new(), client })
    }
}

/// A token endpoint's answer. Some servers leave out `token_type`, or write `expires_in` as a string, and refusing
/// their answer would lose the refresh token in it.
#[derive(Debug, Serialize, Deserialize)]
struct Answer {
    access_token: AccessToken,
    refresh_token: Option<RefreshToken>,
    #[serde(default)]
    expires_in: Value,
}

impl TokenResponse for Answer {
    type TokenType = BasicTokenType;

    fn access_token(&self) -> &AccessToken {
        &self.access_token
    }

    fn token_type(&self) -> &BasicTokenType {
        &BasicTokenType::Bearer
    }

    fn expires_in(&self) -> Option<Duration> {
        let seconds = self.expires_in.as_f64().or_else(|| self.expires_in.as_str()?.parse().ok())?;
        Duration::try_from_secs_f64(seconds).ok()
    }

    fn refresh_token(&self) -> Option<&RefreshToken> {
        self.refresh_token.as_ref()
    }

    fn scopes(&self) -> Option<&Vec<Scope>> {
        None
    }
}

type Client = oauth2::Client<
    BasicErrorResponse,
    Answer,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
>;

/// A request that would renew a client's tokens.
struct TokenRequest {
    client: OAuthClient,
    /// None for client credentials.
    refresh_token: Option<String>,
    reach: Reach,
    /// What the operator can do if the server refuses.
    advice: String,
}

impl TokenRequest {
    fn new(oauth: &OAuth, saved: Option<&Saved>) -> Result<Self, NoToken> {
        let latest = saved.and_then(|saved| saved.refresh_token.clone());
        let of_config = |client: &OAuthClient, refresh_token, advice: &str| {
            Ok(Self { client: client.clone(), refresh_token, reach: Reach::Any, advice: advice.to_owned() })
        };
        match &oauth.grant {
            OAuthGrant::ClientCredentials(client) => of_config(client, None, "check its `oauth` table"),
            OAuthGrant::RefreshToken(client, first) => {
                let advice = "check its `oauth` table, or give it a new `refresh_token`";
                of_config(client, latest.or_else(|| Some(first.clone())), advice)
            }
            OAuthGrant::Login { plugin, reach, client_secret, .. } => {
                let advice = format!("run `toolcell login {plugin}`");
                let signed_in = saved.and_then(|saved| saved.client.clone()).filter(|_| latest.is_some());
                let client = signed_in.and_then(
                    |SavedClient { token_url, id, secret, is_secret_in_body, resource }| {
                        let parameters =
                            Vec::from_iter(resource.map(|resource| ("resource".to_owned(), resource)));
                        let secret = client_secret.clone().or(secret);
                        Some(OAuthClient {
                            token_url: token_url.parse().ok()?,
                            id,
                            secret,
                            is_secret_in_body,
                            parameters,
                        })
                    },
                );
                let cause = if saved.is_some() { "its sign-in has ended" } else { "nobody has signed in" };
                let reason = format!("{cause}; the operator must {advice}");
                let client = client.ok_or(NoToken { reason, may_pass: false })?;
                Ok(Self { client, refresh_token: latest, reach: *reach, advice })
            }
        }
    }

    async fn send(&self, web: &Web, scopes: &[String]) -> Result<Answer, NoToken> {
        let OAuthClient { token_url, id, secret, is_secret_in_body, parameters } = &self.client;
        let client = Client::new(ClientId::new(id.clone()))
            .set_token_uri(TokenUrl::from_url(token_url.clone()))
            .set_auth_type(if *is_secret_in_body { AuthType::RequestBody } else { AuthType::BasicAuth });
        let client =
            secret.iter().fold(client, |it, secret| it.set_client_secret(ClientSecret::new(secret.clone())));
        let (web, reach, scopes) = (web.clone(), self.reach, scopes.iter().cloned().map(Scope::new));
        let send = move |request| web.clone().send(reach, request);
        let answer = match self.refresh_token.clone().map(RefreshToken::new) {
            Some(token) => {
                let request = client.exchange_refresh_token(&token).add_scopes(scopes);
                let request =
                    parameters.iter().fold(request, |it, (name, value)| it.add_extra_param(name, value));
                request.request_async(&send).await
            }
            None => {
                let request = client.exchange_client_credentials().add_scopes(scopes);
                let request =
                    parameters.iter().fold(request, |it, (name, value)| it.add_extra_param(name, value));
                request.request_async(&send).await
            }
        };
        answer.map_err(|error| self.explain(error))
    }

    /// A server's own words may quote a secret, and would reach a model unfenced, so only a standard code is given.
    fn explain(&self, error: RequestTokenError<WebError, BasicErrorResponse>) -> NoToken {
        use oauth2::basic::BasicErrorResponseType::Extension;
        let (reason, may_pass) = match error {
            RequestTokenError::ServerResponse(refusal) => match refusal.error() {
                Extension(code) if code == "invalid_target" => ("refused its `resource`".to_owned(), false),
                Extension(_) => ("refused, with a code of its own".to_owned(), true),
                code => (format!("answered {code}; the operator must {}", self.advice), false),
            },
            RequestTokenError::Request(error) => {
                tracing::warn!(
                    "cannot reach {}: {:?}",
                    self.client.token_url.origin().ascii_serialization(),
                    error.to_string()
                );
                ("cannot be reached".to_owned(), true)
            }
            _ => ("gave an answer that is neither a token nor an OAuth error".to_owned(), true),
        };
        let server = self.client.token_url.origin().ascii_serialization();
        NoToken { reason: format!("the token endpoint at {server:.100} {reason}"), may_pass }
    }
}

/// Fails if only a new sign-in can give a token.
pub(super) fn can_renew(oauth: &OAuth, saved: Option<&Saved>) -> Result<(), NoToken> {
    TokenRequest::new(oauth, saved).map(drop)
}

pub(super) async fn renew(web: &Web, oauth: &OAuth, saved: Option<Saved>) -> Result<Saved, NoToken> {
    let request = TokenRequest::new(oauth, saved.as_ref())?;
    // A sign-in keeps the scopes that the operator consented to, which may be fewer than were asked for.
    let scopes = if matches!(oauth.grant, OAuthGrant::Login { .. }) { &[][..] } else { &oauth.scopes };
    let answer = request.send(web, scopes).await?;
    let renewed = Saved::new(&answer, request.refresh_token, saved.and_then(|saved| saved.client))?;
    Ok(Saved { asks_for: oauth.asks_for.clone(), ..renewed })
}
