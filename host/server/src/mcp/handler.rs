//! Answers the requests that `rmcp` has validated, on any transport.

use std::pin::pin;
use std::sync::{Arc, OnceLock};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, InitializeRequestParams,
    InitializeResult, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use toolcell_wire::check_json_size;
use tracing::{Instrument, Span};

use super::attachment::Attachment;
use super::result::CallResult;
use super::tools::{CallerTools, MAX_SUBSCRIPTIONS, ToolList};
use crate::http::trace;

/// An `initialize` request is bounded more tightly than others, since its session keeps it to the end.
const MAX_INITIALIZE_BYTES: usize = 32 << 10;
const MAX_INITIALIZE_VALUES: usize = 500;

/// `rmcp` makes a handler for each session, and for each stateless request.
pub(super) struct Handler {
    tools: Arc<CallerTools>,
    /// The list when this handler was made. The client is notified of each later change.
    first_seen: Arc<ToolList>,
    watcher: OnceLock<AbortOnDropHandle<()>>,
    stopping: CancellationToken,
}

impl Handler {
    pub(super) fn new(tools: Arc<CallerTools>, stopping: CancellationToken) -> Self {
        Self { first_seen: tools.current_list(), tools, watcher: OnceLock::new(), stopping }
    }

    /// Awaits `work` in the span of `method`, unless the client cancels the request first.
    async fn run<'a, T, Work: Future<Output = Result<T, ErrorData>>>(
        &'a self,
        method: &'static str,
        request: &'a RequestContext<RoleServer>,
        work: impl FnOnce(&'a CallerTools) -> Work,
        on_success: impl FnOnce(&Span, &T),
    ) -> Result<T, ErrorData> {
        let (attachment, meta) = (Attachment::of(request), &request.meta);
        let http_span = attachment.map(|attachment| attachment.http_span.clone()).unwrap_or_default();
        let span =
            trace::of_mcp(method, &request.id, meta.get_traceparent(), meta.get_tracestate(), http_span);
        let work = pin!(
            work(attachment.map_or(&self.tools, |attachment| &attachment.tools)).instrument(span.clone())
        );
        // The work is polled first, so that a call which is cancelled before it starts has a record too.
        tokio::select! {
            biased;
            result = work => result.inspect(|it| on_success(&span, it)).inspect_err(|it| trace::set_mcp_error(&span, it)),
            () = request.ct.cancelled() => Err(ErrorData::internal_error("The request was cancelled.", None)),
        }
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build())
            .with_server_info(Implementation::new("toolcell", env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        let kept = json!(request).to_string();
        if kept.len() > MAX_INITIALIZE_BYTES
            || check_json_size(kept.as_bytes(), MAX_INITIALIZE_VALUES).is_err()
        {
            let advice = "The `initialize` request is over 32 KiB or 500 values. Send less in `capabilities` and `clientInfo`.";
            return Err(ErrorData::invalid_params(advice, None));
        }
        context.peer.set_peer_info(request.clone());
        self.negotiate_initialize(&request)
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let (tools, seen, peer) = (Arc::clone(&self.tools), Arc::clone(&self.first_seen), context.peer);
        let watcher = async move {
            tools.watch(seen, || async { peer.notify_tool_list_changed().await.is_ok() }).await
        };
        self.watcher.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(watcher)));
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let Ok(_permit) = self.tools.subscriptions.try_acquire() else {
            let advice = format!("There are {MAX_SUBSCRIPTIONS} subscriptions open already. Close some.");
            return Err(ErrorData::invalid_request(advice, None));
        };
        let notify = || async { context.sink().notify_tool_list_changed().await.is_ok() };
        let is_wanted = context.accepted().tools_list_changed == Some(true);
        tokio::select! {
            () = self.tools.watch(Arc::clone(&self.first_seen), notify), if is_wanted => {}
            () = context.cancelled() => {}
            () = self.stopping.cancelled() => {}
        }
        Ok(())
    }

    /// `rmcp` asks for a tool only to check a call's `Mcp-Param-*` headers.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.tools.current_list().with_headers.get(name).cloned()
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let cursor = request.and_then(|request| request.cursor);
        self.run("tools/list", &context, |tools| tools.list(cursor), |_, _| ()).await
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(Attachment { requester, unhandled, .. }) = Attachment::of(&context).map(Arc::as_ref) else {
            return Err(ErrorData::internal_error("The host cannot tell who made this call.", None));
        };
        // The pipeline records the call from here on, so the attachment must not record it as malformed.
        unhandled.lock().take();
        let (name, arguments) = (request.name, request.arguments.unwrap_or_default());
        let report = |span: &Span, result: &_| trace::set_tool_result(span, &name, result);
        let result =
            self.run("tools/call", &context, |tools| tools.call(requester, &name, arguments), report).await?;
        Ok(CallToolResult::from(CallResult::new(&name, &result)).into())
    }
}
