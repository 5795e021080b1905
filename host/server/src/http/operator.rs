//! Who the operator is: whoever has the configured token, or else the one that is kept in `state`.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use axum::http::HeaderMap;
use toolcell_credentials::generated_secret;
use toolcell_policy::{Caller, Config, OperatorToken};

use crate::http::rejection::Rejection;
use crate::http::{App, auth};

const FILE: &str = "operator-token";

/// Why the generated token cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the operator's token in {}: {source}; delete the file to get a new one, or set [admin] token", path.display())]
pub struct TokenError {
    path: PathBuf,
    source: io::Error,
}

/// Refuses a request without the operator's token.
pub(crate) async fn require(app: &App, headers: &HeaderMap) -> Result<(), Rejection> {
    // Only a header counts: a browser would add a cookie to another site's request, and URLs get logged.
    let offered = auth::bearer(headers).ok_or(Rejection::NotOperator)?;
    let token = in_force(app.runtime.config()).await;
    if token.is_some_and(|token| token.matches(offered)) { Ok(()) } else { Err(Rejection::NotOperator) }
}

/// The file is read each time, so that deleting it revokes its token at once.
async fn in_force(config: Arc<Config>) -> Option<OperatorToken> {
    if config.operator_token.is_some() {
        return config.operator_token.clone();
    }
    let token = tokio::task::spawn_blocking(move || generated(&config)).await.ok()?;
    OperatorToken::parse(&token.inspect_err(|error| tracing::error!("{error}")).ok()?).ok()
}

/// Gives the console's address. If `config` is given, the link holds the token that is generated for it.
///
/// The token goes in the fragment, which a browser does not send. No log may hold such a link.
pub fn console_link(mut address: SocketAddr, config: Option<&Config>) -> Result<String, TokenError> {
    if address.ip().is_unspecified() {
        let own = if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() };
        address.set_ip(own);
    }
    match config {
        Some(config) => Ok(format!("http://{address}/ui#token={}", generated(config)?)),
        None => Ok(format!("http://{address}/ui")),
    }
}

fn generated(config: &Config) -> Result<String, TokenError> {
    let (path, token) = (config.state.join(FILE), generated_secret(&config.state, FILE));
    let token = token.and_then(|token| match Caller::with_key(&config.callers, token.as_bytes()) {
        Some(caller) => Err(io::Error::other(format!("it is also the key of caller `{}`", caller.name()))),
        None => Ok(token),
    });
    token.map_err(|source| TokenError { path, source })
}
