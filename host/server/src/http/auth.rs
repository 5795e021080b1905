//! Who may send a request: a caller with a key, or else only this machine.

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use toolcell_policy::Caller;

use crate::http::App;
use crate::http::rejection::Rejection;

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
fn local_port(authority: &[u8]) -> Option<u16> {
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

/// Finds the caller whose key the request has.
pub(crate) fn caller(app: &App, headers: &HeaderMap) -> Result<Caller, Rejection> {
    if !needs_key(app) {
        return Ok(Caller::LOCAL);
    }
    let config = app.runtime.config();
    let mut keys = bearer(headers).into_iter().chain(headers.get("x-api-key").map(HeaderValue::as_bytes));
    let caller = keys.find_map(|key| Caller::with_key(&config.callers, key.trim_ascii()));
    caller.cloned().ok_or(Rejection::Unauthenticated)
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
        caller(app, &parts.headers).map(Self)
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
