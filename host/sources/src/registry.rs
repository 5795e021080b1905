//! The few requests of the OCI distribution protocol that one component takes.
//!
//! The `oci-client` crate is not used: it reads manifests and errors of any size, follows redirects out
//! of TLS, and sends the password to whatever token service is named, over plain HTTP too.

use docker_credential::DockerCredential;
use oci_spec::distribution::Reference;
use oci_spec::image::MediaType;
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;
use toolcell_policy::{Config, Digest, is_loopback, may_follow};

use crate::web::Web;
use crate::{Result, SourceError, bytes, credentials};

const MAX_DOCUMENT_BYTES: u64 = 1 << 20;
const MAX_ERROR_BYTES: u64 = 64 << 10;

#[derive(Clone, PartialEq)]
enum Auth {
    None,
    Basic(String, String),
    Bearer(String),
}

/// One repository. It signs in whenever the registry asks for that.
pub(crate) struct Registry {
    web: Web,
    reference: Reference,
    /// The root of the registry's API, which ends in `/v2/`.
    base: Url,
    /// The actions that a token is asked for: `pull` or `pull,push`.
    actions: &'static str,
    auth: Auth,
    /// What Docker has for the registry. It is looked up once, on the first challenge, since a helper may ask a person.
    credential: Option<credentials::Found>,
}

impl Registry {
    pub(crate) async fn open(config: &Config, reference: &str, actions: &'static str) -> Result<Self> {
        let invalid = |error: &dyn std::error::Error| SourceError::Reference(error.to_string());
        let reference: Reference = reference.parse().map_err(|error| invalid(&error))?;
        let at = |scheme| Url::parse(&format!("{scheme}://{}/v2/", reference.resolve_registry()));
        let (secure, plain) =
            (at("https").map_err(|it| invalid(&it))?, at("http").map_err(|it| invalid(&it))?);
        let web = Web::new(config, &secure).await?;
        let greet = |url: &Url| web.send(web.client.get(url.clone()));
        let greeting = if is_loopback(&plain) { greet(&plain).await.ok() } else { None };
        let (base, greeting) = match greeting.filter(|it| matches!(it.status().as_u16(), 200 | 401)) {
            Some(greeting) => (plain, greeting),
            None => (secure.clone(), greet(&secure).await?),
        };
        let mut registry = Self { web, reference, base, actions, auth: Auth::None, credential: None };
        if registry.is_challenge(&greeting) {
            registry.sign_in(&greeting).await?;
        }
        Ok(registry)
    }

    /// Whether the registry itself asks for a sign-in. A server that it redirected to must not name a token service.
    fn is_challenge(&self, response: &Response) -> bool {
        response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == self.base.origin()
    }

    async fn sign_in(&mut self, challenged: &Response) -> Result<()> {
        if self.credential.is_none() {
            self.credential = Some(credentials::of(self.reference.resolve_registry()).await);
        }
        let credential = self.credential.as_ref().and_then(|found| found.as_ref().ok());
        let headers = challenged.headers().get_all(WWW_AUTHENTICATE).iter();
        let challenges = headers.filter_map(|header| http_auth::parse_challenges(header.to_str().ok()?).ok());
        let bearer = challenges.flatten().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
        self.auth = match (bearer, credential) {
            (Some(challenge), credential) => {
                let parameter = |name: &str| {
                    let found = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
                    found.map(|(_, value)| value.to_unescaped())
                };
                let realm = self.follow(parameter("realm").as_deref(), "it names no token service")?;
                let own = format!("repository:{}:{}", self.reference.repository(), self.actions);
                // A registry behind a path or a mirror may know the repository by another name.
                let asked = parameter("scope").unwrap_or_default();
                let others = asked.split_whitespace().filter(|scope| *scope != own);
                let scopes: Vec<_> = others.chain([&*own]).collect();
                Auth::Bearer(self.token(realm, &scopes, parameter("service"), credential).await?)
            }
            (None, Some(DockerCredential::UsernamePassword(user, password))) => {
                Auth::Basic(user.clone(), password.clone())
            }
            (None, _) => Auth::None,
        };
        Ok(())
    }

    async fn token(
        &self,
        mut realm: Url,
        scopes: &[&str],
        service: Option<String>,
        credential: Option<&DockerCredential>,
    ) -> Result<String> {
        let service = service.map(|service| ("service", service));
        let request = if let Some(DockerCredential::IdentityToken(token)) = credential {
            let grant =
                [("grant_type", "refresh_token"), ("client_id", "toolcell"), ("refresh_token", token)];
            let form = url::form_urlencoded::Serializer::new(String::new())
                .append_pair("scope", &scopes.join(" "))
                .extend_pairs(service)
                .extend_pairs(grant)
                .finish();
            let request = self.web.client.post(realm);
            request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
        } else {
            let scopes = scopes.iter().map(|scope| ("scope", scope));
            realm.query_pairs_mut().extend_pairs(scopes).extend_pairs(service);
            let request = self.web.client.get(realm);
            match credential {
                Some(DockerCredential::UsernamePassword(user, password)) => {
                    request.basic_auth(user, Some(password))
                }
                _ => request,
            }
        };
        let response = self.succeeded(self.web.send(request).await?).await?;
        let answer: Value = serde_json::from_slice(&self.document(response).await?).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        token.map(str::to_owned).ok_or_else(|| self.fault("its token service gave no token"))
    }

    pub(crate) async fn manifest(&mut self) -> Result<Vec<u8>> {
        // With an index accepted, a container image is reported as what it is, and not as missing.
        let accepted = format!("{}, {}", MediaType::ImageManifest, MediaType::ImageIndex);
        let response =
            self.send(Method::GET, self.manifest_url(), |request| request.header(ACCEPT, &accepted)).await?;
        let manifest = self.document(response).await?;
        match self.reference.digest() {
            Some(digest) => bytes::expect(digest.parse().map_err(SourceError::Reference)?, manifest),
            None => Ok(manifest),
        }
    }

    /// Downloads a blob. The caller must check it against `digest`.
    pub(crate) async fn blob(&mut self, digest: Digest, limit: u64) -> Result<Vec<u8>> {
        let response =
            self.send(Method::GET, self.url(&format!("blobs/{digest}")), |request| request).await?;
        self.web.body(response, limit).await?.ok_or(SourceError::TooLarge(limit))
    }

    pub(crate) async fn publish(&mut self, manifest: Vec<u8>, blobs: [Vec<u8>; 2]) -> Result<()> {
        if self.reference.digest().is_some() {
            return Err(SourceError::Reference("a push takes a tag, and no digest".into()));
        }
        for blob in blobs {
            let start = self.url("blobs/uploads/");
            let started = self.send(Method::POST, start, |request| request.header(CONTENT_LENGTH, 0)).await?;
            let location = started.headers().get(LOCATION).and_then(|location| location.to_str().ok());
            let mut url = self.follow(location, "it gave no address to upload to")?;
            url.query_pairs_mut().append_pair("digest", &Digest::of(&blob).to_string());
            self.put(url, "application/octet-stream", &blob).await?;
        }
        self.put(self.manifest_url(), MediaType::ImageManifest.as_ref(), &manifest).await
    }

    async fn put(&mut self, url: Url, media_type: &str, body: &[u8]) -> Result<()> {
        self.send(Method::PUT, url, |request| request.header(CONTENT_TYPE, media_type).body(body.to_vec()))
            .await
            .map(drop)
    }

    fn manifest_url(&self) -> Url {
        let version = self.reference.digest().or(self.reference.tag()).unwrap_or("latest");
        self.url(&format!("manifests/{version}"))
    }

    fn url(&self, rest: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("/v2/{}/{rest}", self.reference.repository()));
        url
    }

    /// Resolves an address that the registry gave, and checks that the host may go there.
    fn follow(&self, address: Option<&str>, if_missing: &'static str) -> Result<Url> {
        let url =
            address.and_then(|address| self.base.join(address).ok()).ok_or_else(|| self.fault(if_missing))?;
        let misled = || SourceError::Misled { server: self.web.server.clone() };
        may_follow(&self.base, &url).then_some(url).ok_or_else(misled)
    }

    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let is_own = url.origin() == self.base.origin();
        let request = self.web.client.request(method, url);
        match &self.auth {
            Auth::Basic(user, password) if is_own => request.basic_auth(user, Some(password)),
            Auth::Bearer(token) if is_own => request.bearer_auth(token),
            _ => request,
        }
    }

    /// Sends a request, and signs in again if it is challenged. A registry may guard only some repositories,
    /// and a token may expire.
    async fn send(
        &mut self,
        method: Method,
        url: Url,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let mut response = self.web.send(finish(self.request(method.clone(), url.clone()))).await?;
        if self.is_challenge(&response) {
            let refused = self.auth.clone();
            self.sign_in(&response).await?;
            if self.auth != refused {
                response = self.web.send(finish(self.request(method, url))).await?;
            }
        }
        self.succeeded(response).await
    }

    async fn succeeded(&self, response: Response) -> Result<Response> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = self.web.body(response, MAX_ERROR_BYTES).await.ok().flatten();
        let code = error_code(&body.unwrap_or_default());
        if !matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(SourceError::Status { server: self.web.server.clone(), status, code });
        }
        let credentials = match self.credential {
            None => "though it asked for no credentials",
            Some(Ok(_)) => "with the credentials that Docker has for it",
            Some(Err(why)) => why,
        };
        Err(SourceError::Denied { registry: self.reference.registry().to_owned(), credentials, code })
    }

    async fn document(&self, response: Response) -> Result<Vec<u8>> {
        let body = self.web.body(response, MAX_DOCUMENT_BYTES).await?;
        body.ok_or_else(|| self.fault("it sent a manifest or a token of over 1 MiB"))
    }

    fn fault(&self, what: &'static str) -> SourceError {
        SourceError::Protocol { server: self.web.server.clone(), what }
    }
}

/// The code in an error's body, as ` (MANIFEST_UNKNOWN)`, or else nothing. A code may have only capitals and `_`, so it
/// holds no escape and no token.
fn error_code(body: &[u8]) -> String {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let code = reply["errors"][0]["code"].as_str().unwrap_or_default();
    let is_plain =
        (1..=40).contains(&code.len()) && code.bytes().all(|b| b.is_ascii_uppercase() || b == b'_');
    if is_plain { format!(" ({code})") } else { String::new() }
}
