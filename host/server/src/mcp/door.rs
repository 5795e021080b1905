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

use super::carried::{Awaited, Carried};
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

/// What all of one caller's sessions and requests share, while its key stays the same.
pub(super) struct View {
    runtime: Live,
    caller: Caller,
    /// Whether its requests came with `caller`'s key. On stdio there is none, and the name is what counts.
    is_keyed: bool,
    stopping: CancellationToken,
    subscriptions: Semaphore,
    /// The tool list, and the runtime that it was made from.
    listed: Mutex<(Weak<Runtime>, Arc<List>)>,
}

impl View {
    pub(super) fn new(runtime: Live, caller: Caller, stopping: CancellationToken) -> Arc<Self> {
        Self::of(runtime, caller, false, stopping)
    }

    /// For the requests that came with `caller`'s key. They are denied once the config has another.
    pub(super) fn keyed(runtime: Live, caller: Caller, stopping: CancellationToken) -> Arc<Self> {
        Self::of(runtime, caller, true, stopping)
    }

    fn of(runtime: Live, caller: Caller, is_keyed: bool, stopping: CancellationToken) -> Arc<Self> {
        let subscriptions = Semaphore::new(MAX_SUBSCRIPTIONS);
        Arc::new(Self { runtime, caller, is_keyed, stopping, subscriptions, listed: Mutex::default() })
    }

    pub(super) fn has_key_of(&self, caller: &Caller) -> bool {
        self.caller.key_digest() == caller.key_digest()
    }

    /// The caller of its name as `runtime` has it, since a session outlives reloads.
    fn namesake<'a>(&'a self, runtime: &'a Runtime) -> Option<&'a Caller> {
        let named = runtime.config().callers.iter().find(|caller| caller.name() == self.caller.name());
        named.or(Some(&self.caller).filter(|caller| caller.is_local()))
    }

    /// None if the caller is gone, or has another key by now.
    fn caller<'a>(&'a self, runtime: &'a Runtime) -> Option<&'a Caller> {
        self.namesake(runtime).filter(|caller| !self.is_keyed || self.has_key_of(caller))
    }

    fn tools(&self, runtime: &Arc<Runtime>) -> Arc<List> {
        let mut listed = self.listed.lock().unwrap_or_else(PoisonError::into_inner);
        if listed.0.as_ptr() != Arc::as_ptr(runtime) {
            let listings = self.namesake(runtime).into_iter().flat_map(|caller| runtime.listings(caller));
            *listed = (Arc::downgrade(runtime), List::of(listings.map(shapes::tool).collect()));
        }
        Arc::clone(&listed.1)
    }

    /// An error means that nothing ran or was recorded, so the request can still go to a [`Door`].
    pub(super) async fn call(&self, name: &str, input: Value) -> Result<CallToolResult, ErrorData> {
        let runtime = self.runtime.ready_for(&self.caller, name, &input).await;
        if !self.caller(&runtime).is_some_and(|caller| runtime.can_call(caller, name)) {
            return Err(ErrorData::invalid_params("There is no such tool.", None));
        }
        self.call_in(&runtime, name, input).await
    }

    /// The call is recorded, whatever becomes of it.
    async fn call_in(
        &self,
        runtime: &Runtime,
        name: &str,
        input: Value,
    ) -> Result<CallToolResult, ErrorData> {
        let input = toolcell_wire::mcp_input(input);
        // The pipeline denies a caller or a key that is no longer in the config.
        let caller = self.caller(runtime).unwrap_or(&self.caller);
        let result = runtime.call(caller, name, input, CallOptions::default()).await;
        let result = result.map_err(|unknown| ErrorData::invalid_params(unknown.to_string(), None))?;
        let output_schema = runtime.tool(caller, name).and_then(|tool| tool.listing().output_schema);
        Ok(shapes::result(&result, output_schema.is_some()))
    }

    /// Records a `tools/call` that the library refuses by itself.
    pub(super) fn record_malformed(&self, name: &str) {
        let why = "The MCP request was refused for its `params`, protocol version, headers or session. `arguments` must be an object.";
        let runtime = self.runtime.now();
        runtime.record_unreadable(self.caller(&runtime).unwrap_or(&self.caller), name, why);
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

    /// That of the key which this request came with. A session may have begun under another.
    fn view_for<'a>(&'a self, request: &'a RequestContext<RoleServer>) -> &'a View {
        Carried::of(request).map_or(&self.view, |carried| &carried.view)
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
        let view = self.view_for(&context);
        if view.is_keyed && view.caller(&runtime).is_none() {
            return Err(ErrorData::invalid_request(
                "The key of this request is no longer in the config.",
                None,
            ));
        }
        let list = ListToolsResult::with_all_items(view.tools(&runtime).all.clone());
        let ttl = if runtime.is_complete() { LIST_TTL_MS } else { 0 };
        Ok(list.with_ttl_ms(ttl).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Carried::of(&context).inspect(|carried| carried.mark_as_called());
        Awaited::of(&context).inspect(|awaited| awaited.mark_as_called());
        let (view, input) = (self.view_for(&context), request.arguments.unwrap_or_default().into());
        let call = async {
            let runtime = view.runtime.ready_for(&view.caller, &request.name, &input).await;
            view.call_in(&runtime, &request.name, input).await
        };
        let call = pin!(call.instrument(trace::of_mcp("tools/call", &context)));
        // The call goes first, so that one which is cancelled before it starts has a record too.
        tokio::select! {
            biased;
            result = call => Ok(result?.into()),
            () = context.ct.cancelled() => Err(cancelled()),
        }
    }
}

fn cancelled() -> ErrorData {
    ErrorData::internal_error("The request was cancelled.", None)
}
