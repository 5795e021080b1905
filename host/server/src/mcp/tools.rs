//! One caller's tools, as MCP lists and calls them on every transport.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{CacheScope, JsonObject, ListToolsResult, Tool};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use toolcell_engine::{Catalog, Requester, ToolResult};
use toolcell_policy::Caller;
use toolcell_runtime::Runtime;

use super::shapes;

/// How long a client may cache the list. It is short, so that a client that ignores changes still sees new tools soon.
const LIST_TTL_MS: u64 = 10_000;
pub(super) const MAX_SUBSCRIPTIONS: usize = 1024;

#[derive(Default, PartialEq)]
pub(super) struct ToolList {
    all: Vec<Tool>,
    /// The tools whose schema has a client repeat some input in `Mcp-Param-*` headers, which `rmcp` checks.
    pub(super) with_headers: HashMap<String, Tool>,
}

/// All of a caller's sessions and requests share this, while the caller's key stays the same.
pub(super) struct CallerTools {
    runtime: Runtime,
    caller: Caller,
    /// Over HTTP, requests are denied once the config gives the caller another key. On stdio only the name counts.
    is_keyed: bool,
    pub(super) subscriptions: Semaphore,
    /// The tool list, and the catalog that it was made from.
    cached: Mutex<(Weak<Catalog>, Arc<ToolList>)>,
}

impl CallerTools {
    pub(super) fn new(runtime: Runtime, caller: Caller, is_keyed: bool) -> Arc<Self> {
        let subscriptions = Semaphore::new(MAX_SUBSCRIPTIONS);
        Arc::new(Self { runtime, caller, is_keyed, subscriptions, cached: Mutex::default() })
    }

    /// Runs a `tools/call`. The call is recorded whatever becomes of it, and dropping the future cancels it.
    pub(super) async fn call(
        &self,
        requester: &Requester,
        name: &str,
        arguments: JsonObject,
    ) -> Result<ToolResult, ErrorData> {
        let input = toolcell_wire::mcp_input(Value::Object(arguments));
        let result = self.runtime.call(requester, name, input, None).await;
        result.map_err(|unknown| ErrorData::invalid_params(unknown.to_string(), None))
    }

    /// Records a `tools/call` that `rmcp` has refused.
    pub(super) fn record_malformed(&self, requester: &Requester, name: &str) {
        let why = "The MCP request was refused for its `params`, protocol version, headers or session. `arguments` must be an object.";
        self.runtime.refuse_unreadable(requester, name, why);
    }

    /// `requester` with its caller's rights by the latest config. The pipeline denies a caller that has been removed.
    pub(super) fn up_to_date(&self, requester: &Requester) -> Requester {
        let caller = self.current_caller(&self.runtime.catalog()).unwrap_or(&self.caller).clone();
        let latest =
            self.runtime.requester_in(caller, requester.user.clone(), requester.conversation.id().clone());
        Requester { secrets: requester.secrets.clone(), ..latest }
    }

    /// Answers a `tools/list` in one page, since some clients never ask for a second.
    pub(super) async fn list(&self, cursor: Option<String>) -> Result<ListToolsResult, ErrorData> {
        if cursor.is_some_and(|cursor| !cursor.is_empty()) {
            return Err(ErrorData::invalid_params("The list has one page. Leave out `cursor`.", None));
        }
        let catalog = self.runtime.catalog_with(Catalog::has_fixed_list).await;
        if self.is_keyed && self.current_caller(&catalog).is_none() {
            let why = "The key of this request is no longer in the config.";
            return Err(ErrorData::invalid_request(why, None));
        }
        let list = ListToolsResult::with_all_items(self.list_in(&catalog).all.clone());
        let ttl = if catalog.is_complete { LIST_TTL_MS } else { 0 };
        Ok(list.with_ttl_ms(ttl).with_cache_scope(CacheScope::Private))
    }

    /// The tools that have loaded by now.
    pub(super) fn current_list(&self) -> Arc<ToolList> {
        self.list_in(&self.runtime.catalog())
    }

    /// Calls `notify` at each change to this caller's list since `seen`, until `notify` gives false.
    pub(super) async fn watch<F: Future<Output = bool>>(
        &self,
        mut seen: Arc<ToolList>,
        notify: impl Fn() -> F,
    ) {
        loop {
            let changed = self.runtime.catalog_once(|catalog| self.list_in(catalog) != seen).await;
            seen = self.list_in(&changed);
            if !notify().await {
                return;
            }
        }
    }

    /// Whether `caller` still takes the key or token that this was made for.
    pub(super) fn serves(&self, caller: &Caller) -> bool {
        caller.accepts(&self.caller)
    }

    /// Looks the caller up again in `catalog`, since a session outlives reloads.
    fn caller_by_name<'a>(&'a self, catalog: &'a Catalog) -> Option<&'a Caller> {
        let named = catalog.config.callers.iter().find(|caller| caller.name() == self.caller.name());
        named.or(Some(&self.caller).filter(|caller| caller.is_local()))
    }

    /// Gives None if the caller has been removed, or has another key by now.
    fn current_caller<'a>(&'a self, catalog: &'a Catalog) -> Option<&'a Caller> {
        self.caller_by_name(catalog).filter(|caller| !self.is_keyed || self.serves(caller))
    }

    fn list_in(&self, catalog: &Arc<Catalog>) -> Arc<ToolList> {
        let mut cached = self.cached.lock();
        if cached.0.as_ptr() != Arc::as_ptr(catalog) {
            let listings =
                self.caller_by_name(catalog).into_iter().flat_map(|caller| catalog.listings(caller));
            let all: Vec<_> = listings.map(shapes::tool).collect();
            let marked =
                all.iter().filter(|tool| json!(tool.input_schema).to_string().contains("x-mcp-header"));
            let with_headers = marked.map(|tool| (tool.name.to_string(), tool.clone())).collect();
            *cached = (Arc::downgrade(catalog), Arc::new(ToolList { all, with_headers }));
        }
        Arc::clone(&cached.1)
    }
}
