//! Answers one caller's MCP requests, whatever carries them.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, Implementation,
    InitializeRequestParams, InitializeResult, ListToolsResult, PaginatedRequestParams, ServerCapabilities,
    ServerConfig, SubscriptionFilter, Tool,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use toolcell_policy::Caller;
use toolcell_runtime::{CallOptions, Live, Runtime};
use toolcell_wire::check_json_size;
use tracing::Instrument;

use super::shapes;
use crate::trace;

/// Short, so that a client that ignores list changes still reaches new tools soon.
const LIST_TTL_MS: u64 = 10_000;
/// A session keeps its `initialize` for as long as it lives.
const MAX_INITIALIZE_BYTES: usize = 32 << 10;
const MAX_INITIALIZE_VALUES: usize = 500;
const MAX_SUBSCRIPTIONS: usize = 1024;

#[derive(Default, PartialEq)]
struct List {
    all: Vec<Tool>,
    with_headers: HashMap<String, Tool>,
}

impl List {
    fn of(all: Vec<Tool>) -> Arc<Self> {
        let marked = all.iter().filter(|tool| json!(tool.input_schema).to_string().contains("x-mcp-header"));
        Arc::new(Self {
            with_headers: marked.map(|tool| (tool.name.to_string(), tool.clone())).collect(),
            all,
        })
    }
}

/// What all of one caller's sessions and requests share.
pub(super) struct View {
    runtime: Live,
    caller: Caller,
    stopping: CancellationToken,
    subscriptions: Semaphore,
    /// The tool list, and the runtime that it was made from.
    listed: Mutex<(Weak<Runtime>, Arc<List>)>,
}

impl View {
    pub(super) fn new(runtime: Live, caller: Caller, stopping: CancellationToken) -> Arc<Self> {
        let subscriptions = Semaphore::new(MAX_SUBSCRIPTIONS);
        Arc::new(Self { runtime, caller, stopping, subscriptions, listed: Mutex::default() })
    }

    /// As `runtime` has it, since a session outlives reloads.
    fn caller<'a>(&'a self, runtime: &'a Runtime) -> Option<&'a Caller> {
        let named = runtime.config().callers.iter().find(|caller| caller.name() == self.caller.name());
        named.or(Some(&self.caller).filter(|caller| caller.is_local()))
    }

    fn tools(&self, runtime: &Arc<Runtime>) -> Arc<List> {
        let mut listed = self.listed.lock().unwrap_or_else(PoisonError::into_inner);
        if listed.0.as_ptr() != Arc::as_ptr(runtime) {
            let listings = self.caller(runtime).into_iter().flat_map(|caller| runtime.listings(caller));
            *listed = (Arc::downgrade(runtime), List::of(listings.map(shapes::tool).collect()));
        }
        Arc::clone(&listed.1)
    }

    /// An error means that nothing ran.
    pub(super) async fn call(&self, name: &str, input: Value) -> Result<CallToolResult, ErrorData> {
        let runtime = self.runtime.when(|runtime| runtime.is_ready_for(&self.caller, name, &input)).await;
        let gone = || ErrorData::invalid_request("This caller is no longer in the config.", None);
        let caller = self.caller(&runtime).ok_or_else(gone)?;
        let result = runtime.call(caller, name, input, CallOptions::default()).await;
        let result = result.map_err(|unknown| ErrorData::invalid_params(unknown.to_string(), None))?;
        let output_schema = runtime.tool(caller, name).and_then(|tool| tool.listing().output_schema);
        Ok(shapes::result(&result, output_schema.is_some()))
    }

    /// Whether the tool's schema has a client repeat some of its input in headers, which must then agree.
    pub(super) fn checks_headers(&self, name: &str) -> bool {
        self.tools(&self.runtime.now()).with_headers.contains_key(name)
    }

    /// Notifies of each change to the list since `seen`, until that fails. Other callers' tools make none.
    async fn watch<F: Future<Output = bool>>(&self, mut seen: Arc<List>, notify: impl Fn() -> F) {
        loop {
            let latest = self.tools(&self.runtime.until(|runtime| self.tools(runtime) != seen).await);
            seen = latest;
            if !notify().await {
                return;
            }
        }
    }
}

/// One session, or one stateless request.
pub(super) struct Door {
    view: Arc<View>,
    /// The list when the door was opened.
    first_seen: Arc<List>,
    watcher: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Door {
    pub(super) fn new(view: &Arc<View>) -> Self {
        Self {
            view: Arc::clone(view),
            first_seen: view.tools(&view.runtime.now()),
            watcher: Mutex::default(),
        }
    }
}

impl ServerHandler for Door {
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
        let (view, seen, peer) = (Arc::clone(&self.view), Arc::clone(&self.first_seen), context.peer);
        let watcher =
            async move { view.watch(seen, || async { peer.notify_tool_list_changed().await.is_ok() }).await };
        let mut slot = self.watcher.lock().unwrap_or_else(PoisonError::into_inner);
        slot.get_or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(watcher)));
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let Ok(_place) = self.view.subscriptions.try_acquire() else {
            let advice = format!("There are {MAX_SUBSCRIPTIONS} subscriptions open already. Close some.");
            return Err(ErrorData::invalid_request(advice, None));
        };
        let notify = || async { context.sink().notify_tool_list_changed().await.is_ok() };
        let is_wanted = context.accepted().tools_list_changed == Some(true);
        tokio::select! {
            () = self.view.watch(Arc::clone(&self.first_seen), notify), if is_wanted => {}
            () = context.cancelled() => {}
            () = self.view.stopping.cancelled() => {}
        }
        Ok(())
    }

    /// The library asks only so that it can check headers.
    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.view.tools(&self.view.runtime.now()).with_headers.get(name).cloned()
    }

    /// In one page, since some clients never ask for a second.
    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let _span = trace::of_mcp("tools/list", &context);
        if request.and_then(|request| request.cursor).is_some_and(|cursor| !cursor.is_empty()) {
            return Err(ErrorData::invalid_params("The list has one page. Leave out `cursor`.", None));
        }
        let runtime = context
            .ct
            .run_until_cancelled(self.view.runtime.when(Runtime::has_fixed_list))
            .await
            .ok_or_else(cancelled)?;
        let list = ListToolsResult::with_all_items(self.view.tools(&runtime).all.clone());
        let ttl = if runtime.is_complete() { LIST_TTL_MS } else { 0 };
        Ok(list.with_ttl_ms(ttl).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let call = self.view.call(&request.name, request.arguments.unwrap_or_default().into());
        let call = pin!(call.instrument(trace::of_mcp("tools/call", &context)));
        Ok(context.ct.run_until_cancelled(call).await.ok_or_else(cancelled)??.into())
    }
}

fn cancelled() -> ErrorData {
    ErrorData::internal_error("The request was cancelled.", None)
}
