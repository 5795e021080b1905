//! Joins the engine, which knows no vendor, to the codecs: tool lists and answers in an API's format.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::{Value, json};
use toolcell_engine::{Catalog, ToolError, ToolResult};
use toolcell_policy::Caller;
use toolcell_wire::{Call, Definition, Format, OutputBudget, write_answers, write_content};

/// The tool list of `caller`, as the `tools` of a request in `format`.
pub fn tool_list(catalog: &Catalog, caller: &Caller, format: Format, strict: bool) -> Vec<Value> {
    toolcell_wire::tool_list(format, &definitions(catalog, caller), strict)
}

fn definitions<'a>(catalog: &'a Catalog, caller: &'a Caller) -> Vec<Definition<'a>> {
    catalog.listings(caller).map(|listing| listing.definition).collect()
}

/// The answers to `calls` in `format`. They take from `room`.
pub fn answers(format: Format, calls: &[Call], results: &[ToolResult], room: &mut OutputBudget) -> Value {
    let answers: Vec<_> = calls.iter().zip(results).map(|(call, result)| result.answer(call)).collect();
    write_answers(format, &answers, room)
}

/// Answers each of `calls` with the same error. This records nothing, unlike `Batch::refuse`.
pub fn answer_unrun(format: Format, calls: &[Call], error: &ToolError) -> Value {
    let results: Vec<_> = calls.iter().map(|_| ToolResult::refused(error.clone())).collect();
    answers(format, calls, &results, &mut OutputBudget::default())
}

/// `{content, structured, is_error, error, receipt}`, unfenced, with `content` as in `format`.
pub fn result_json(result: &ToolResult, format: Format) -> Value {
    let mut json = json!({
        "content": null,
        "structured": result.structured(),
        "is_error": result.error().is_some(),
        "error": result.error(),
        "receipt": result.receipt(),
    });
    json["content"] = write_content(format, result.content(), result.notes()).into();
    json
}

/// Remembers which tools are strict in one catalog's strict lists. Not every schema can be.
#[derive(Default)]
pub(crate) struct StrictTools(Mutex<(Weak<Catalog>, StrictNames)>);

/// The names are kept by caller, since a vendor's budget for strict schemas is spent over the whole of a caller's list.
type StrictNames = HashMap<(String, Format), HashSet<String>>;

impl StrictTools {
    pub(crate) fn contains(
        &self,
        catalog: &Arc<Catalog>,
        caller: &Caller,
        format: Format,
        tool: &str,
    ) -> bool {
        let mut known = self.0.lock();
        if known.0.as_ptr() != Arc::as_ptr(catalog) {
            *known = (Arc::downgrade(catalog), HashMap::new());
        }
        let names = known.1.entry((caller.name().to_owned(), format)).or_insert_with(|| {
            let tools = definitions(catalog, caller);
            toolcell_wire::strict_names(format, &tools).into_iter().map(str::to_owned).collect()
        });
        names.contains(tool)
    }
}
