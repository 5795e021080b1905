//! Who may send a request: a caller with a key or a token, or else only this machine.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use toolcell_credentials::TokenRefusal;
use toolcell_policy::Caller;

use crate::http::rejection::Rejection;
use crate::http::{App, requester};

/// On a host without keys, refuses a request that a web page sent through its visitor's browser. A page that posts
/// to the host shows in `Origin`, and one that points its own name at loopback shows in `Host`.
///
/// Every request passes here before its handler, so this is also where the host notices that it has callers.
pub(crate) fn refuse_foreign(app: &App, headers: &HeaderMap) -> Result<(), Rejection> {
    if !needs_key(app) && !app.runtime.config().callers.is_empty() {
        app.has_had_callers.store(true, Relaxed);
    }
    if needs_key(app) { Ok(()) } else { check_local(headers) }
}

pub(crate) fn needs_key(app: &App) -> bool {
    app.has_had_callers.load(Relaxed)
}

fn check_local(headers: &HeaderMap) -> Result<(), Rejection> {
    let mut hosts = headers.get_all(HOST).iter();
    let host = hosts.next().filter(|_| hosts.next().is_none()).and_then(|host| local_port(host.as_bytes()));
    let port = host.ok_or(Rejection::Foreign("Host"))?;
    // A page on another local port belongs to another program, so it is foreign too.
    let is_ours =
        |origin: &HeaderValue| origin.as_bytes().strip_prefix(b"http://").and_then(local_port) == Some(port);
    if headers.get_all(ORIGIN).iter().all(is_ours) { Ok(()) } else { Err(Rejection::Foreign("Origin")) }
}

/// Gives the port of `authority` if its host can only mean this machine.
pub(crate) fn local_port(authority: &[u8]) -> Option<u16> {
    usual_local_port(authority).or_else(|| parse_local_port(authority))
}

/// Reads the spellings that nearly every request has. Parsing an authority would copy it.
fn usual_local_port(authority: &[u8]) -> Option<u16> {
    match authority.strip_prefix(b"127.0.0.1").or_else(|| authority.strip_prefix(b"localhost"))? {
        [] => Some(80),
        [b':', port @ ..] => str::from_utf8(port).ok()?.parse().ok(),
        _ => None,
    }
}

fn parse_local_port(authority: &[u8]) -> Option<u16> {
    let authority =
        Authority::try_from(authority).ok().filter(|authority| !authority.as_str().contains('@'))?;
    let host = authority.host().trim_matches(['[', ']']);
    let is_local =
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    is_local.then(|| authority.port_u16().unwrap_or(80))
}

/// Finds the caller whose key or token the request has.
pub(crate) async fn caller(app: &App, headers: &HeaderMap) -> Result<Caller, Rejection> {
    if !needs_key(app) {
        return Ok(Caller::LOCAL);
    }
    let config = app.runtime.config();
    if let Some(caller) =
        offered(headers).into_iter().flatten().find_map(|key| Caller::with_key(&config.callers, key))
    {
        return Ok(caller);
    }
    Box::pin(by_token(app, &config.callers, headers)).await
}

/// An Anthropic client sends whatever it is given as `x-api-key`, so that may be a token too.
fn offered(headers: &HeaderMap) -> [Option<&[u8]>; 2] {
    [bearer(headers), headers.get("x-api-key").map(|key| key.as_bytes().trim_ascii())]
}

async fn by_token(app: &App, callers: &[Caller], headers: &HeaderMap) -> Result<Caller, Rejection> {
    let (takes_tokens, mut refusal) = (callers.iter().any(|caller| caller.token_rule().is_some()), None);
    for token in offered(headers).into_iter().flatten().filter(|_| takes_tokens) {
        match app.issuers.authenticate(callers, token).await {
            Ok(caller) => return refuse_passing_on(headers, token).map(|()| caller),
            Err(TokenRefusal::NotAToken) if refusal.is_some() => {}
            Err(why) => refusal = Some(why),
        }
    }
    Err(Rejection::unauthenticated(refusal))
}

/// The token is for this host alone. An origin that got it could come back here as the user.
fn refuse_passing_on(headers: &HeaderMap, token: &[u8]) -> Result<(), Rejection> {
    let (secrets, token) = (requester::secrets(headers)?, String::from_utf8_lossy(token));
    if secrets.values().any(|secret| secret.contains(&*token)) {
        let reason = "it holds this request's own access token, which the host never passes on; \
                      send a token that is issued for the other service";
        return Err(Rejection::BadHeader { header: "Toolcell-Secret", reason: reason.into() });
    }
    Ok(())
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("Bearer ".len())?;
    scheme.eq_ignore_ascii_case(b"Bearer ").then_some(token.trim_ascii())
}

/// Extracts the request's [`caller`].
pub(crate) struct Authenticated(pub(crate) Caller);

impl FromRequestParts<Arc<App>> for Authenticated {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Rejection> {
        caller(app, &parts.headers).await.map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_spellings_of_this_machine_are_read_as_the_parser_reads_them() {
        let ends =
            ["", ":", ":0", ":8722", ":+1", ":65536", ":1:2", "0", ".example", ".example:1", ":1@example"];
        for authority in
            ["127.0.0.1", "localhost"].iter().flat_map(|host| ends.map(|end| [host, end].concat()))
        {
            let bytes = authority.as_bytes();
            assert_eq!(local_port(bytes), parse_local_port(bytes), "{authority}");
        }
        assert_eq!(usual_local_port(b"localhost:8722"), Some(8722));
    }
}
