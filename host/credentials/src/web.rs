//! Requests to authorization servers, each bounded in time and size. None follows a redirect.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::USER_AGENT;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::sync::Semaphore;
use toolcell_net::{Dialer, Resolver};
use toolcell_policy::{Reach, may_carry_secrets};

pub(crate) const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;
const MAX_LOOKUPS: usize = 8;

/// Why a request got no whole response. It does not quote the URL.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct WebError(String);

#[derive(Clone)]
pub(crate) struct Web {
    dialer: Arc<Dialer>,
    lookups: Arc<Semaphore>,
}

impl Web {
    pub(crate) fn new(dialer: &Arc<Dialer>) -> Self {
        Self { dialer: Arc::clone(dialer), lookups: Arc::new(Semaphore::new(MAX_LOOKUPS)) }
    }

    pub(crate) async fn send(
        self,
        reach: Reach,
        request: Request<Vec<u8>>,
    ) -> Result<Response<Vec<u8>>, WebError> {
        if !request.uri().to_string().parse().is_ok_and(|url| may_carry_secrets(&url)) {
            return Err(WebError("its address is neither https nor loopback".into()));
        }
        let answer = tokio::time::timeout(TIMEOUT, self.exchange(reach, request)).await;
        answer.map_err(|_| WebError(format!("it did not answer within {TIMEOUT:?}")))?.map_err(|error| {
            let causes = std::iter::successors(Some(&*error as &dyn Error), |error| (*error).source());
            WebError(format!("{:.300}", causes.last().map(ToString::to_string).unwrap_or_default()))
        })
    }

    async fn exchange(
        self,
        reach: Reach,
        mut request: Request<Vec<u8>>,
    ) -> Result<Response<Vec<u8>>, Box<dyn Error + Send + Sync>> {
        let connector = self.dialer.connector(Resolver::system(reach, self.lookups)).await?;
        // These requests are rare, and one that spends a refresh token must not meet a connection that has gone stale.
        let client = Client::builder(TokioExecutor::new()).pool_max_idle_per_host(0).build(connector);
        request.headers_mut().insert(USER_AGENT, HeaderValue::from_static(toolcell_net::USER_AGENT));
        let (head, body) = client.request(request.map(Full::<Bytes>::from)).await?.into_parts();
        Ok(Response::from_parts(head, Limited::new(body, MAX_BYTES).collect().await?.to_bytes().into()))
    }
}
