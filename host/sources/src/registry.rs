//! The few requests of the OCI distribution protocol that one component takes.
//!
//! `oci_client::Client` is not used: it reads manifests and errors of any size, follows redirects out
//! of TLS, and sends the password to whatever token service is named, over plain HTTP too.

use docker_credential::DockerCredential;
use oci_client::Reference;
use oci_client::manifest::{OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE};
use reqwest::header::{ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;
use toolcell_policy::{Config, Digest, is_loopback, may_follow};

use crate::web::Web;
use crate::{Result, SourceError, credentials, fetch};

const MAX_DOCUMENT_BYTES: u64 = 1 << 20;

enum Pass {
    None,
    Basic(String, String),
    Bearer(String),
}

/// One repository, signed in to.
pub(crate) struct Registry {
    web: Web,
    reference: Reference,
    /// Ends in `/v2/`.
    base: Url,
    pass: Pass,
    /// What to say of the credentials if access is refused.
    credentials: &'static str,
}

impl Registry {
    /// `actions` is `pull` or `pull,push`.
    pub(crate) async fn open(config: &Config, reference: &str, actions: &str) -> Result<Self> {
        let invalid = |error: &dyn std::error::Error| SourceError::Reference(error.to_string());
        let reference: Reference = reference.parse().map_err(|error| invalid(&error))?;
        let at = |scheme| Url::parse(&format!("{scheme}://{}/v2/", reference.resolve_registry()));
        let (secure, plain) =
            (at("https").map_err(|it| invalid(&it))?, at("http").map_err(|it| invalid(&it))?);
        let web = Web::new(config, &secure)?;
        let greet = |url: &Url| web.send(web.request(Method::GET, url.clone()));
        let greeting = if is_loopback(&plain) { greet(&plain).await.ok() } else { None };
        let (base, greeting) = match greeting.filter(|it| matches!(it.status().as_u16(), 200 | 401)) {
            Some(greeting) => (plain, greeting),
            None => (secure.clone(), greet(&secure).await?),
        };
        let credentials = "though it asked for no credentials";
        let mut registry = Self { web, reference, base, pass: Pass::None, credentials };
        if greeting.status() == StatusCode::UNAUTHORIZED {
            registry.sign_in(&greeting, actions).await?;
        }
        Ok(registry)
    }

    async fn sign_in(&mut self, greeting: &Response, actions: &str) -> Result<()> {
        let found = credentials::of(self.reference.resolve_registry()).await;
        self.credentials = found.as_ref().err().unwrap_or(&"with the credentials that Docker has for it");
        let headers = greeting.headers().get_all(WWW_AUTHENTICATE).iter();
        let challenges = headers.filter_map(|header| http_auth::parse_challenges(header.to_str().ok()?).ok());
        let bearer = challenges.flatten().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
        self.pass = match (bearer, found.ok()) {
            (Some(challenge), credential) => {
                let parameter = |name: &str| {
                    let found = challenge.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
                    found.map(|(_, value)| value.to_unescaped())
                };
                let realm = self.follow(parameter("realm").as_deref(), "it names no token service")?;
                let mut fields =
                    vec![("scope", format!("repository:{}:{actions}", self.reference.repository()))];
                fields.extend(parameter("service").map(|service| ("service", service)));
                Pass::Bearer(self.token(realm, fields, credential).await?)
            }
            (None, Some(DockerCredential::UsernamePassword(user, password))) => Pass::Basic(user, password),
            (None, _) => Pass::None,
        };
        Ok(())
    }

    async fn token(
        &self,
        mut realm: Url,
        fields: Vec<(&str, String)>,
        credential: Option<DockerCredential>,
    ) -> Result<String> {
        let request = if let Some(DockerCredential::IdentityToken(token)) = &credential {
            let grant =
                [("grant_type", "refresh_token"), ("client_id", "toolcell"), ("refresh_token", token)];
            let form = url::form_urlencoded::Serializer::new(String::new())
                .extend_pairs(fields)
                .extend_pairs(grant)
                .finish();
            let request = self.web.request(Method::POST, realm);
            request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
        } else {
            realm.query_pairs_mut().extend_pairs(fields);
            let request = self.web.request(Method::GET, realm);
            match credential {
                Some(DockerCredential::UsernamePassword(user, password)) => {
                    request.basic_auth(user, Some(password))
                }
                _ => request,
            }
        };
        let answer: Value = serde_json::from_slice(&self.document(request).await?).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        token.map(str::to_owned).ok_or_else(|| self.fault("its token service gave no token"))
    }

    pub(crate) async fn manifest(&self) -> Result<Vec<u8>> {
        // With an index accepted, a container image is reported as what it is, and not as missing.
        let accepted = format!("{OCI_IMAGE_MEDIA_TYPE}, {OCI_IMAGE_INDEX_MEDIA_TYPE}");
        let manifest =
            self.document(self.request(Method::GET, self.manifest_url()).header(ACCEPT, accepted)).await?;
        match self.reference.digest() {
            Some(digest) => fetch::expect(digest.parse().map_err(SourceError::Reference)?, manifest),
            None => Ok(manifest),
        }
    }

    /// Not yet checked against `digest`.
    pub(crate) async fn blob(&self, digest: Digest, limit: u64) -> Result<Vec<u8>> {
        let response = self.send(self.request(Method::GET, self.url(&format!("blobs/{digest}")))).await?;
        self.web.body(response, limit).await?.ok_or(SourceError::TooLarge(limit))
    }

    pub(crate) async fn publish(&self, manifest: Vec<u8>, blobs: [Vec<u8>; 2]) -> Result<()> {
        if self.reference.digest().is_some() {
            return Err(SourceError::Reference("a push takes a tag, and no digest".into()));
        }
        for blob in blobs {
            let start = self.request(Method::POST, self.url("blobs/uploads/")).header(CONTENT_LENGTH, 0);
            let started = self.send(start).await?;
            let location = started.headers().get(LOCATION).and_then(|location| location.to_str().ok());
            let mut url = self.follow(location, "it gave no address to upload to")?;
            url.query_pairs_mut().append_pair("digest", &Digest::of(&blob).to_string());
            let upload = self.request(Method::PUT, url).header(CONTENT_TYPE, "application/octet-stream");
            self.send(upload.body(blob)).await?;
        }
        let request =
            self.request(Method::PUT, self.manifest_url()).header(CONTENT_TYPE, OCI_IMAGE_MEDIA_TYPE);
        self.send(request.body(manifest)).await.map(drop)
    }

    fn manifest_url(&self) -> Url {
        self.url(&format!(
            "manifests/{}",
            self.reference.digest().or(self.reference.tag()).unwrap_or("latest")
        ))
    }

    fn url(&self, rest: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("/v2/{}/{rest}", self.reference.repository()));
        url
    }

    /// An address that the registry gave.
    fn follow(&self, address: Option<&str>, if_missing: &'static str) -> Result<Url> {
        let url =
            address.and_then(|address| self.base.join(address).ok()).ok_or_else(|| self.fault(if_missing))?;
        if may_follow(&self.base, &url) {
            Ok(url)
        } else {
            Err(SourceError::Misled { server: self.web.server.clone() })
        }
    }

    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let is_own = url.origin() == self.base.origin();
        let request = self.web.request(method, url);
        match &self.pass {
            Pass::Basic(user, password) if is_own => request.basic_auth(user, Some(password)),
            Pass::Bearer(token) if is_own => request.bearer_auth(token),
            _ => request,
        }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = self.web.send(request).await?;
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let registry = self.reference.registry().to_owned();
            return Err(SourceError::Denied { registry, credentials: self.credentials });
        }
        self.web.succeeded(response)
    }

    async fn document(&self, request: RequestBuilder) -> Result<Vec<u8>> {
        let body = self.web.body(self.send(request).await?, MAX_DOCUMENT_BYTES).await?;
        body.ok_or_else(|| self.fault("it sent a manifest or a token of over 1 MiB"))
    }

    fn fault(&self, what: &'static str) -> SourceError {
        SourceError::Protocol { server: self.web.server.clone(), what }
    }
}
