//! An HTTP client whose every request is bounded in time, size and where it may lead.

use std::error::Error;
use std::time::Duration;

use reqwest::{Client, RequestBuilder, Response, Url, redirect};
use toolcell_net::{Dialer, USER_AGENT};
use toolcell_policy::{Config, may_follow};

use crate::{Result, SourceError};

const SILENCE: Duration = Duration::from_secs(30);
const WHOLE_REQUEST: Duration = Duration::from_mins(5);
const MAX_REDIRECTS: usize = 5;

pub(crate) struct Web {
    pub(crate) client: Client,
    /// The host and port, which is all of a URL that is safe to show.
    pub(crate) server: String,
}

impl Web {
    pub(crate) async fn new(config: &Config, url: &Url) -> Result<Self> {
        let redirects = redirect::Policy::custom(|attempt| {
            let visited = attempt.previous();
            if visited.len() <= MAX_REDIRECTS && visited.iter().all(|from| may_follow(from, attempt.url())) {
                attempt.follow()
            } else {
                attempt.error("refused")
            }
        });
        let server = url.authority().to_owned();
        let Dialer { trust, proxy } = Dialer::new(config)?;
        let tls = trust.https().await;
        let tls =
            tls.map_err(|error| SourceError::Network { server: server.clone(), reason: error.to_string() })?;
        let builder = Client::builder()
            .user_agent(USER_AGENT)
            .redirect(redirects)
            // A `Referer` header would carry a token in the query on to the next server.
            .referer(false)
            .connect_timeout(SILENCE)
            .timeout(WHOLE_REQUEST)
            .tls_backend_preconfigured(tls.clone());
        let proxy_for = move |url: &Url| {
            url.as_str().parse().map_or(Ok(None), |uri| proxy.for_uri(&uri).map(|it| it.cloned()))
        };
        proxy_for(url)
            .map_err(|error| SourceError::Network { server: server.clone(), reason: error.to_string() })?;
        let builder = builder.proxy(reqwest::Proxy::custom(move |url| proxy_for(url).ok().flatten()));
        Ok(Self { client: builder.build().map_err(|error| failure(&server, error))?, server })
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response> {
        request.send().await.map_err(|error| failure(&self.server, error))
    }

    /// Reads the whole body, or gives `None` if it is over `limit`.
    pub(crate) async fn body(&self, mut response: Response, limit: u64) -> Result<Option<Vec<u8>>> {
        let stalled =
            |_| SourceError::Network { server: self.server.clone(), reason: "it fell silent".into() };
        let mut body = Vec::new();
        while body.len() as u64 <= limit && response.content_length() <= Some(limit) {
            let chunk = tokio::time::timeout(SILENCE, response.chunk()).await.map_err(stalled)?;
            match chunk.map_err(|error| failure(&self.server, error))? {
                Some(chunk) => body.extend_from_slice(&chunk),
                None => return Ok(Some(body)),
            }
        }
        Ok(None)
    }

    pub(crate) async fn download(&self, url: &Url, limit: u64) -> Result<Vec<u8>> {
        let response = self.send(self.client.get(url.clone())).await?;
        if !response.status().is_success() {
            let (server, status) = (self.server.clone(), response.status());
            return Err(SourceError::Status { server, status, code: String::new() });
        }
        self.body(response, limit).await?.ok_or(SourceError::TooLarge(limit))
    }
}

fn failure(server: &str, error: reqwest::Error) -> SourceError {
    let (server, error) = (server.to_owned(), error.without_url());
    if error.is_redirect() {
        return SourceError::Misled { server };
    }
    let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
    SourceError::Network { server, reason: causes.last().map(ToString::to_string).unwrap_or_default() }
}
