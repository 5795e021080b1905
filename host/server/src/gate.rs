//! Who may send a request: a caller with a key, or else only this machine.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue};
use toolcell_policy::Caller;

use crate::App;
use crate::rejection::Rejection;

/// Without keys, a web page could reach the host through its visitor's browser: by posting to it,
/// which shows in `Origin`, or by pointing its own name at loopback, which shows in `Host`.
pub(crate) fn refuse_foreign(app: &App, headers: &HeaderMap) -> Result<(), Rejection> {
    if app.needs_key(app.runtime.now().config()) { Ok(()) } else { check_local(headers) }
}

fn check_local(headers: &HeaderMap) -> Result<(), Rejection> {
    let mut hosts = headers.get_all(HOST).iter();
    let host = hosts.next().filter(|_| hosts.next().is_none()).and_then(|host| local_port(host.as_bytes()));
    let port = host.ok_or(Rejection::Foreign("Host"))?;
    // A page on another local port is another program's.
    let is_ours =
        |origin: &HeaderValue| origin.as_bytes().strip_prefix(b"http://").and_then(local_port) == Some(port);
    if headers.get_all(ORIGIN).iter().all(is_ours) { Ok(()) } else { Err(Rejection::Foreign("Origin")) }
}

/// The port of an authority that can only mean this machine.
fn local_port(authority: &[u8]) -> Option<u16> {
    let authority =
        Authority::try_from(authority).ok().filter(|authority| !authority.as_str().contains('@'))?;
    let host = authority.host().trim_matches(['[', ']']);
    let is_local =
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback());
    is_local.then(|| authority.port_u16().unwrap_or(80))
}

/// The caller that a request's key belongs to.
pub(crate) struct Authenticated(pub(crate) Caller);

impl FromRequestParts<Arc<App>> for Authenticated {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self, Rejection> {
        let runtime = app.runtime.now();
        if !app.needs_key(runtime.config()) {
            return Ok(Self(Caller::LOCAL));
        }
        let bearer = parts.headers.get(AUTHORIZATION).and_then(|value| {
            let (scheme, key) = value.as_bytes().split_at_checked("Bearer ".len())?;
            scheme.eq_ignore_ascii_case(b"Bearer ").then_some(key)
        });
        let mut keys = bearer.into_iter().chain(parts.headers.get("x-api-key").map(HeaderValue::as_bytes));
        let caller = keys.find_map(|key| Caller::with_key(&runtime.config().callers, key.trim_ascii()));
        caller.cloned().map(Self).ok_or(Rejection::Unauthenticated)
    }
}
