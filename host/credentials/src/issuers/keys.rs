//! One issuer's public keys: where they are, and how long they are trusted without asking again.

use std::sync::Arc;
use std::time::Duration;

use http::Request;
use http::header::ACCEPT;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Header};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::{Instant, sleep_until};
use toolcell_policy::{Issuer, Reach};
use url::Url;

use super::TokenRefusal;
use crate::web::Web;

/// A key that the issuer has withdrawn is trusted for at most this long.
const FRESH: Duration = Duration::from_mins(5);
/// While the issuer does not answer, its keys are trusted for this long.
const USABLE: Duration = Duration::from_hours(1);
/// For this long after a failure, a request that has usable keys does not wait for the issuer.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(30);
/// Anyone can send a token that no key fits, and each such token asks for a fetch.
const MIN_INTERVAL: Duration = Duration::from_secs(2);
const MAX_KEYS: usize = 64;

pub(super) struct Key {
    id: Option<String>,
    algorithm: Option<String>,
    pub(super) public: DecodingKey,
}

impl Key {
    /// None for a key that is for encryption, or of a kind that cannot be checked with.
    fn read(json: &Value) -> Option<Self> {
        let text = |name: &str| json[name].as_str().map(str::to_owned);
        let jwk: Jwk = serde_json::from_value(json.clone()).ok()?;
        let public = DecodingKey::from_jwk(&jwk).ok().filter(|_| text("use").is_none_or(|it| it == "sig"))?;
        Some(Self { id: text("kid"), algorithm: text("alg"), public })
    }

    pub(super) fn may_have_signed(&self, header: &Header) -> bool {
        self.public.family() == header.alg.family()
            && self.algorithm.as_ref().is_none_or(|own| own.parse().ok() == Some(header.alg))
            && (header.kid.is_none() || header.kid == self.id)
    }
}

#[derive(Default)]
pub(super) struct KeyCache {
    known: Mutex<Known>,
    /// Held during a fetch. It has the time at which the last one began.
    fetching: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Clone, Default)]
struct Known {
    /// The keys, and when their fetch began.
    keys: Option<(Arc<[Key]>, Instant)>,
    /// When the last fetch that failed ended.
    failed: Option<Instant>,
}

impl KeyCache {
    /// Keys that are fresh, or else the best that there are while the issuer is down.
    pub(super) async fn recent(&self, web: &Web, issuer: &Issuer) -> Result<Arc<[Key]>, TokenRefusal> {
        let Known { keys, failed } = self.known.lock().clone();
        let has_just_failed = failed.is_some_and(|failed| failed.elapsed() < PAUSE_AFTER_FAILURE);
        match keys.filter(|(_, fetched)| fetched.elapsed() < USABLE) {
            Some((keys, fetched)) if fetched.elapsed() < FRESH || has_just_failed => Ok(keys),
            stale => {
                let since = Instant::now().checked_sub(FRESH).unwrap_or_else(Instant::now);
                let fetched = self.fetched_since(since, web, issuer).await;
                fetched.or_else(|refusal| stale.map(|(keys, _)| keys).ok_or(refusal))
            }
        }
    }

    /// Keys from a fetch that began at `since` or later. Requests that wait together share one fetch.
    pub(super) async fn fetched_since(
        &self,
        since: Instant,
        web: &Web,
        issuer: &Issuer,
    ) -> Result<Arc<[Key]>, TokenRefusal> {
        let (asked, mut last_began) = (Instant::now(), self.fetching.lock().await);
        match self.known.lock().clone() {
            Known { keys: Some((keys, fetched)), .. } if fetched >= since => return Ok(keys),
            Known { failed: Some(failed), .. } if failed >= asked => {
                return Err(TokenRefusal::KeysUnavailable);
            }
            _ => {}
        }
        sleep_until(last_began.map_or(asked, |last| last + MIN_INTERVAL)).await;
        let began = *last_began.insert(Instant::now());
        match fetch(web, issuer).await {
            Ok(keys) => {
                *self.known.lock() = Known { keys: Some((Arc::clone(&keys), began)), failed: None };
                Ok(keys)
            }
            Err(reason) => {
                tracing::warn!(issuer = issuer.name, "cannot get the issuer's keys: {reason}");
                self.known.lock().failed = Some(Instant::now());
                Err(TokenRefusal::KeysUnavailable)
            }
        }
    }
}

async fn fetch(web: &Web, issuer: &Issuer) -> Result<Arc<[Key]>, String> {
    let url = match &issuer.jwks_url {
        Some(url) => url.to_string(),
        None => discover(web, &issuer.name).await?,
    };
    let set = get(web, &url).await.map_err(|reason| format!("its list of keys cannot be read: {reason}"))?;
    let keys = set["keys"].as_array().ok_or("its list of keys has no `keys`; check any `jwks_url`")?;
    Ok(keys.iter().filter_map(Key::read).take(MAX_KEYS).collect())
}

/// The address of the issuer's keys, from its OpenID Connect metadata or else its OAuth metadata.
async fn discover(web: &Web, issuer: &str) -> Result<String, String> {
    let mut oauth = Url::parse(issuer).map_err(|error| error.to_string())?;
    oauth.set_path(&format!("/.well-known/oauth-authorization-server{}", oauth.path().trim_end_matches('/')));
    let metadata =
        match get(web, &format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'))).await {
            Ok(metadata) => metadata,
            Err(reason) => get(web, oauth.as_str()).await.map_err(|_| {
                format!("its metadata cannot be read: {reason}; check `issuer`, or set `jwks_url`")
            })?,
        };
    match (metadata["issuer"].as_str(), metadata["jwks_uri"].as_str()) {
        (Some(name), Some(url)) if name == issuer => Ok(url.to_owned()),
        (Some(name), Some(_)) => {
            Err(format!("its metadata is that of {:?}; correct `issuer`", format!("{name:.200}")))
        }
        _ => Err("its metadata lacks `issuer` or `jwks_uri`; set `jwks_url`".into()),
    }
}

async fn get(web: &Web, url: &str) -> Result<Value, String> {
    let request = Request::get(url).header(ACCEPT, "application/json").body(Vec::new());
    let request = request.map_err(|_| "its address is not a URL")?;
    let response = web.clone().send(Reach::Any, request).await.map_err(|error| error.to_string())?;
    if !response.status().is_success() {
        return Err(format!("the answer is {}", response.status()));
    }
    serde_json::from_slice(response.body()).map_err(|_| "the answer is not JSON".into())
}
