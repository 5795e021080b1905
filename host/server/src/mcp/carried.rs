//! What a request carries through the library to its handler.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use axum::body::Bytes;
use axum::http::request::Parts;
use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ClientRequest, GetExtensions};
use rmcp::service::RequestContext;
use serde_json::Value;

use super::door::View;
use crate::body::JsonBody;

/// The library refuses some calls by itself, and tells no handler. Dropping this records such a call.
pub(super) struct Carried {
    /// That of the key which the request came with.
    pub(super) view: Arc<View>,
    message: Bytes,
    is_called: AtomicBool,
    /// A session's call outlives its HTTP handler, and so must its share of the allowance for bodies.
    _body: JsonBody,
}

impl Carried {
    pub(super) fn attach(parts: &mut Parts, view: Arc<View>, message: Bytes, body: JsonBody) {
        parts.extensions.insert(Arc::new(Self {
            view,
            message,
            is_called: AtomicBool::new(false),
            _body: body,
        }));
    }

    /// None on stdio.
    pub(super) fn of(request: &RequestContext<RoleServer>) -> Option<&Self> {
        request.extensions.get::<Parts>()?.extensions.get::<Arc<Self>>().map(Arc::as_ref)
    }

    /// From here on the runtime records the call.
    pub(super) fn mark_as_called(&self) {
        self.is_called.store(true, Relaxed);
    }
}

impl Drop for Carried {
    fn drop(&mut self) {
        if !self.is_called.load(Relaxed)
            && let Ok(message) = serde_json::from_slice::<Value>(&self.message)
            && message["method"] == "tools/call"
        {
            self.view.record_malformed(message["params"]["name"].as_str().unwrap_or_default());
        }
    }
}

/// What a `tools/call` on stdio carries. As with [`Carried`], dropping it records a call that no handler saw.
pub(super) struct Awaited {
    view: Arc<View>,
    name: String,
    is_called: AtomicBool,
}

impl Awaited {
    pub(super) fn attach(message: &mut ClientJsonRpcMessage, view: &Arc<View>) {
        let ClientJsonRpcMessage::Request(message) = message else { return };
        let name = match &message.request {
            ClientRequest::CallToolRequest(request) => request.params.name.to_string(),
            // That is how the library reads one with malformed `params`.
            ClientRequest::CustomRequest(request) if request.method == "tools/call" => {
                request.params.as_ref().and_then(|it| it["name"].as_str()).unwrap_or_default().to_owned()
            }
            _ => return,
        };
        let awaited = Self { view: Arc::clone(view), name, is_called: AtomicBool::new(false) };
        message.request.extensions_mut().insert(Arc::new(awaited));
    }

    /// None over HTTP.
    pub(super) fn of(request: &RequestContext<RoleServer>) -> Option<&Self> {
        request.extensions.get::<Arc<Self>>().map(Arc::as_ref)
    }

    /// From here on the runtime records the call.
    pub(super) fn mark_as_called(&self) {
        self.is_called.store(true, Relaxed);
    }
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if !self.is_called.load(Relaxed) {
            self.view.record_malformed(&self.name);
        }
    }
}
