//! Tool search, for catalogs too large to put in a prompt.

mod index;
mod tools;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Semaphore;
use toolcell_policy::Caller;

use self::index::Index;
use self::tools::DEFAULT_LIMIT;
pub(crate) use self::tools::{CALL, SEARCH};
use super::{Catalog, Tool};

/// Matches past this are left out, though never the first.
const MAX_RESULT_BYTES: usize = 64 << 10;
const MAX_GROUPS_NAMED: usize = 200;

/// One index for each caller, so that not even a ranking depends on tools that it may not use.
pub(super) struct Searcher {
    indexes: Mutex<HashMap<String, Arc<OnceLock<Index>>>>,
    threads: Arc<Semaphore>,
}

impl Default for Searcher {
    fn default() -> Self {
        Self { indexes: Mutex::default(), threads: Arc::new(Semaphore::new(2)) }
    }
}

/// Bounds the threads that rank tools, and that check large inputs of the two search tools.
pub(crate) fn heavy_work(catalog: &Catalog) -> &Arc<Semaphore> {
    &catalog.searcher.threads
}

/// Answers a `toolcell_search` with the matching definitions, which are their plugins' words, and the host's notes.
pub(crate) async fn search(catalog: &Catalog, caller: &Caller, input: &str) -> (String, Vec<String>) {
    let (matches, limit) = find(catalog, caller, input, Tool::is_direct).await;
    let (text, shown) = describe(&matches, limit);
    let note = match matches.len() - shown {
        _ if shown == 0 => Some(overview(catalog, caller)),
        0 => None,
        more => Some(format!("Weaker matches that are not shown: {more}.")),
    };
    let loading =
        (!catalog.is_complete).then(|| "Some tools are still loading. Search again later.".to_owned());
    (text, note.into_iter().chain(loading).collect())
}

/// Answers a program's `toolcell_search` with a JSON array. `name_of` gives the name by which it can call a tool, if any.
pub(crate) async fn search_for_program(
    catalog: &Catalog,
    caller: &Caller,
    input: &str,
    name_of: impl Fn(&Tool) -> Option<String>,
) -> (String, Vec<String>) {
    let (matches, limit) = find(catalog, caller, input, |tool| name_of(tool).is_some()).await;
    let shown = matches.iter().take(limit as usize).map(|tool| {
        let mut definition = tool.definition.for_model().to_json();
        definition["name"] = name_of(tool).into();
        if let Some(schema) = &tool.definition.output {
            definition["output_schema"] = schema.document().clone();
        }
        definition
    });
    (Value::from_iter(shown).to_string(), Vec::new())
}

/// The matches that `is_wanted`, best first, and how many of them the input asks for.
async fn find(
    catalog: &Catalog,
    caller: &Caller,
    input: &str,
    is_wanted: impl Fn(&Tool) -> bool,
) -> (Vec<Tool>, u64) {
    let input: Value = serde_json::from_str(input).unwrap_or_default();
    let mut matches = rank(catalog, caller, input["query"].as_str().unwrap_or_default().to_owned()).await;
    matches.retain(|tool| caller.may_use(tool.name()) && is_wanted(tool));
    (matches, input["limit"].as_u64().unwrap_or(DEFAULT_LIMIT))
}

async fn rank(catalog: &Catalog, caller: &Caller, query: String) -> Vec<Tool> {
    let permit = Arc::clone(heavy_work(catalog)).acquire_owned().await;
    let index = Arc::clone(catalog.searcher.indexes.lock().entry(caller.name().to_owned()).or_default());
    // All of the caller's requests share its index, however each is narrowed.
    let all_tools = || catalog.tools(&caller.without_narrowing()).cloned().collect();
    let tools = if index.get().is_some() { Vec::new() } else { all_tools() };
    let ranking = tokio::task::spawn_blocking(move || {
        let _permit = permit;
        index.get_or_init(|| Index::of(tools)).search(&query)
    });
    ranking.await.unwrap_or_default()
}

/// Names only plugins. Those names are the operator's words, so they can stand outside the fence.
fn overview(catalog: &Catalog, caller: &Caller) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    catalog
        .tools(caller)
        .filter(|tool| tool.is_direct())
        .for_each(|tool| *counts.entry(&tool.plugin.name).or_default() += 1);
    if counts.is_empty() {
        return "There are no tools to find.".to_owned();
    }
    let named = counts.iter().take(MAX_GROUPS_NAMED).map(|(plugin, count)| format!("{plugin} ({count})"));
    let named = named.collect::<Vec<_>>().join(", ");
    let more = if counts.len() > MAX_GROUPS_NAMED { " and others" } else { "" };
    format!("No tool matches. Search with other words, or for one of these groups of tools: {named}{more}.")
}

/// Writes a line of JSON for each of the first matches, and returns how many it wrote.
fn describe(matches: &[Tool], limit: u64) -> (String, usize) {
    let (mut text, mut shown) = (String::new(), 0);
    for tool in matches.iter().take(limit as usize) {
        let mut definition = tool.definition.for_model();
        definition.input_examples = &definition.input_examples[..definition.input_examples.len().min(3)];
        let line = definition.to_json().to_string();
        if shown > 0 && text.len() + line.len() > MAX_RESULT_BYTES {
            break;
        }
        text.extend([if shown > 0 { "\n" } else { "" }, &line]);
        shown += 1;
    }
    (text, shown)
}
