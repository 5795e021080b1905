//! What the host attaches to a message, so that it reaches the handler on one of `rmcp`'s own tasks.

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::request::Parts;
use opentelemetry::Context;
use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use serde_json::Value;
use toolcell_engine::Requester;

use super::tools::CallerTools;
use crate::http::body::JsonBody;
use crate::http::trace;

/// `rmcp` refuses a malformed call without telling the handler. Dropping the attachment records such a call.
pub(super) struct Attachment {
    /// The tools of the key that this message came with. Its session may have begun under an earlier key.
    pub(super) tools: Arc<CallerTools>,
    pub(super) requester: Requester,
    pub(super) http_span: Context,
    /// The message's text, until the handler takes it as a call, which the runtime records.
    pub(super) unhandled: Mutex<Option<Bytes>>,
    /// A session's call outlives its HTTP request, and so must its share of the allowance for bodies.
    _body: Option<JsonBody>,
}

impl Attachment {
    pub(super) fn new(
        tools: Arc<CallerTools>,
        requester: Requester,
        message: Bytes,
        body: Option<JsonBody>,
    ) -> Arc<Self> {
        Arc::new(Self {
            tools,
            requester,
            http_span: trace::current(),
            unhandled: Mutex::new(Some(message)),
            _body: body,
        })
    }

    /// Over HTTP the attachment is in the HTTP request's extensions, and on stdio in the message's own.
    pub(super) fn of(request: &RequestContext<RoleServer>) -> Option<&Arc<Self>> {
        let http = request.extensions.get::<Parts>();
        http.map_or_else(|| request.extensions.get(), |http| http.extensions.get())
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        if let Some(message) = self.unhandled.get_mut()
            && let Ok(message) = serde_json::from_slice::<Value>(message)
            && message["method"] == "tools/call"
        {
            self.tools
                .record_malformed(&self.requester, message["params"]["name"].as_str().unwrap_or_default());
        }
    }
}
