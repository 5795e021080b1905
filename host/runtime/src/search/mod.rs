//! Tool search, for catalogs too large to put in a prompt.

mod index;
mod tools;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use serde_json::{Value, json};
use tokio::sync::Semaphore;
use toolcell_policy::{Caller, ToolSearch};
use toolcell_wire::{Call, Format, tool_entry};

use self::index::Index;
use self::tools::{CALL, DEFAULT_LIMIT, SEARCH};
use crate::catalog::Tool;
use crate::conversation::Offer;
use crate::listing::Listing;
use crate::pipeline::{UNRECORDED, explain, finish, misfit_without_values, refuse_misfit};
use crate::receipt::Receipt;
use crate::runtime::Runtime;
use crate::seal::{ErrorCode, ToolResult};

/// Matches past this are left out, though never the first.
const MAX_RESULT_BYTES: usize = 64 << 10;
const MAX_GROUPS_NAMED: usize = 200;

/// One index for each caller, so that not even a ranking depends on tools that it may not use.
pub(crate) struct Searcher {
    indexes: Mutex<HashMap<String, Arc<OnceLock<Index>>>>,
    threads: Arc<Semaphore>,
}

impl Default for Searcher {
    fn default() -> Self {
        Self { indexes: Mutex::default(), threads: Arc::new(Semaphore::new(2)) }
    }
}

pub(crate) fn listings() -> [Listing<'static>; 2] {
    [SEARCH.listing(), CALL.listing()]
}

impl Runtime {
    /// Whether `name` is one of the host's two tools, and they are turned on.
    pub(crate) fn is_for_search(&self, name: &str) -> bool {
        self.config.tool_search.is_some() && [ToolSearch::SEARCH, ToolSearch::CALL].contains(&name)
    }

    /// Whether [`Runtime::call`] would find a tool of this name for `caller`.
    pub fn can_call(&self, caller: &Caller, name: &str) -> bool {
        self.is_for_search(name) || self.tool(caller, name).is_some()
    }

    /// Whether the tool that a call is for has loaded. A search is for them all, so it never has.
    pub fn is_ready_for(&self, caller: &Caller, name: &str, input: &Value) -> bool {
        let wrapped = input["name"].as_str().filter(|_| name == ToolSearch::CALL && self.is_for_search(name));
        self.tool(caller, wrapped.unwrap_or(name)).is_some()
    }

    /// The name and input that a `toolcell_call` carries. The error is for the model.
    pub(crate) async fn unwrap_input(&self, input: Value) -> Result<(String, Value), String> {
        // The error takes the place of the call's input, and is recorded as it is.
        let read = CALL.read(input, &self.searcher.threads).await;
        let mut input = read.map_err(|faults| misfit_without_values(ToolSearch::CALL, &faults))?;
        let name = input["name"].as_str().unwrap_or_default().to_owned();
        if name == ToolSearch::CALL {
            return Err(format!("`{name}` cannot call itself. Give the name of a tool that you found."));
        }
        Ok((name, input.get_mut("input").map_or_else(|| json!({}), Value::take)))
    }

    /// Turns each `toolcell_call` into the call that it carries, which is then ordered and limited as any other.
    ///
    /// With `offers`, only if that tool is among them.
    pub(crate) async fn unwrap_calls(&self, caller: &Caller, offers: Option<&[Offer]>, calls: &mut [Call]) {
        /// A large input is checked on another thread, and the client may leave meanwhile.
        struct Guard<'a>(&'a Runtime, &'a Caller, &'a [Offer], &'a mut [Call]);
        impl Drop for Guard<'_> {
            fn drop(&mut self) {
                self.0.record_each(self.1, self.2, self.3, None);
            }
        }
        if offers.is_none_or(|offers| offers.iter().any(|offer| offer.name == ToolSearch::CALL)) {
            let mut guard = Guard(self, caller, offers.unwrap_or_default(), calls);
            for call in &mut *guard.3 {
                self.unwrap_call(call).await;
            }
            guard.3 = &mut [];
        }
    }

    async fn unwrap_call(&self, call: &mut Call) {
        let is_wrapped =
            call.name == ToolSearch::CALL && call.toolset.is_none() && self.is_for_search(&call.name);
        let (true, Ok(input)) = (is_wrapped, &mut call.input) else { return };
        match Box::pin(self.unwrap_input(input.take())).await {
            Ok((name, input)) => (call.name, call.input) = (name, Ok(input)),
            Err(advice) => call.input = Err(advice),
        }
    }

    pub(crate) async fn search(&self, caller: &Caller, input: Value) -> ToolResult {
        let (started, receipt) = (Instant::now(), Receipt::of_host());
        let Some(mut entry) =
            self.host.recorder.open(self.config.audit, caller, ToolSearch::SEARCH, &receipt)
        else {
            return ToolResult::refused(ErrorCode::Overloaded, UNRECORDED.to_owned(), receipt);
        };
        entry.set_input(&input.to_string());
        let input = match self.host.roster.check_call(caller, None, true) {
            Ok(()) => SEARCH
                .read(input, &self.searcher.threads)
                .await
                .map_err(|faults| refuse_misfit(ToolSearch::SEARCH, &faults, &mut entry)),
            Err(barred) => Err(explain(barred)),
        };
        let mut result = match input {
            Ok(input) => {
                let matches = self.rank(caller, input["query"].as_str().unwrap_or_default().to_owned()).await;
                let (text, shown) = describe(&matches, input["limit"].as_u64().unwrap_or(DEFAULT_LIMIT));
                let note = match matches.len() - shown {
                    _ if shown == 0 => Some(self.overview(caller)),
                    0 => None,
                    more => Some(format!("Weaker matches that are not shown: {more}.")),
                };
                let loading = (!self.is_complete())
                    .then(|| "Some tools are still loading. Search again later.".to_owned());
                ToolResult::found(text, note.into_iter().chain(loading).collect(), receipt)
            }
            Err((code, advice)) => ToolResult::refused(code, advice, receipt),
        };
        finish(caller, ToolSearch::SEARCH, started.elapsed(), &mut result, entry);
        result
    }

    async fn rank(&self, caller: &Caller, query: String) -> Vec<Tool> {
        let turn = Arc::clone(&self.searcher.threads).acquire_owned().await;
        let index = {
            let mut indexes = crate::lock(&self.searcher.indexes);
            Arc::clone(indexes.entry(caller.name().to_owned()).or_default())
        };
        let tools = if index.get().is_some() { Vec::new() } else { self.tools(caller).cloned().collect() };
        let ranking = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            index.get_or_init(|| Index::of(tools)).search(&query)
        });
        ranking.await.unwrap_or_default()
    }

    /// Names only plugins: those are the operator's words, so they can stand outside the fence.
    fn overview(&self, caller: &Caller) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        self.tools(caller).for_each(|tool| *counts.entry(tool.plugin().name()).or_default() += 1);
        if counts.is_empty() {
            return "There are no tools to find.".to_owned();
        }
        let named = counts.iter().take(MAX_GROUPS_NAMED).map(|(plugin, count)| format!("{plugin} ({count})"));
        let named = named.collect::<Vec<_>>().join(", ");
        let more = if counts.len() > MAX_GROUPS_NAMED { " and others" } else { "" };
        format!(
            "No tool matches. Search with other words, or for one of these groups of tools: {named}{more}."
        )
    }
}

/// A line of JSON for each of the first matches, and how many those are.
fn describe(matches: &[Tool], limit: u64) -> (String, usize) {
    let (mut text, mut shown) = (String::new(), 0);
    for tool in matches.iter().take(limit as usize) {
        let mut definition = tool.for_model();
        definition.input_examples = &definition.input_examples[..definition.input_examples.len().min(3)];
        let line = tool_entry(Format::Anthropic, &definition, None).to_string();
        if shown > 0 && text.len() + line.len() > MAX_RESULT_BYTES {
            break;
        }
        text.extend([if shown > 0 { "\n" } else { "" }, &line]);
        shown += 1;
    }
    (text, shown)
}
