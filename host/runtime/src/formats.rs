//! Joins the engine, which knows no vendor, to the codecs: tool lists and answers in an API's format.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};
use toolcell_engine::{Catalog, Receipt, ToolError, ToolResult};
use toolcell_policy::Caller;
use toolcell_wire::{Answers, Call, Content, Definition, Format, OutputBudget, json_text};

/// Enough for the receipt of a call that reached nothing, and the JSON around a result.
const RECEIPT_BYTES: usize = 512;

/// The tool list of `caller`, as the `tools` of a request in `format`.
pub fn tool_list(catalog: &Catalog, caller: &Caller, format: Format, strict: bool) -> Vec<Value> {
    with_definitions(catalog, caller, |tools| toolcell_wire::tool_list(format, tools, strict))
}

fn with_definitions<T>(catalog: &Catalog, caller: &Caller, read: impl FnOnce(&[Definition<'_>]) -> T) -> T {
    let listings: Vec<_> = catalog.listings(caller).collect();
    read(&listings.iter().map(|listing| listing.definition()).collect::<Vec<_>>())
}

/// The answers to `calls` in `format`. They take from `room`.
pub fn answers(format: Format, calls: &[Call], results: &[ToolResult], room: &mut OutputBudget) -> Value {
    json!(arrange_answers(format, calls, results, room))
}

pub(crate) fn arrange_answers<'a>(
    format: Format,
    calls: &'a [Call],
    results: &'a [ToolResult],
    room: &mut OutputBudget,
) -> Answers<'a> {
    Answers::new(format, calls.iter().zip(results).map(|(call, result)| result.answer(call)), room)
}

/// Answers each of `calls` with the same error. This records nothing, unlike `Batch::refuse`.
pub fn answer_unrun(format: Format, calls: &[Call], error: &ToolError) -> Value {
    let results: Vec<_> = calls.iter().map(|_| ToolResult::refused(error.clone())).collect();
    answers(format, calls, &results, &mut OutputBudget::default())
}

/// `{content, structured, is_error, error, receipt}`, unfenced, with `content` as in `format`.
pub fn result_json(result: &ToolResult, format: Format) -> Value {
    json!(CallResult::new(result, format))
}

/// [`result_json`] as text.
pub fn result_text(result: &ToolResult, format: Format) -> String {
    let result = CallResult::new(result, format);
    json_text(&result, result.content.json_bytes() + RECEIPT_BYTES)
}

#[derive(Serialize)]
struct CallResult<'a> {
    content: Content<'a>,
    structured: Option<&'a Value>,
    is_error: bool,
    error: Option<&'a ToolError>,
    receipt: &'a Receipt,
}

impl<'a> CallResult<'a> {
    fn new(result: &'a ToolResult, format: Format) -> Self {
        Self {
            content: Content::new(format, result.content(), result.notes()),
            structured: result.structured(),
            is_error: result.error().is_some(),
            error: result.error(),
            receipt: result.receipt(),
        }
    }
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
        let strict_names = || -> HashSet<String> {
            with_definitions(catalog, caller, |tools| {
                toolcell_wire::strict_names(format, tools).into_iter().map(str::to_owned).collect()
            })
        };
        // A narrowed list spends the budget differently, and is not the caller's to share.
        if caller.narrowing().is_some() {
            return strict_names().contains(tool);
        }
        let mut known = self.0.lock();
        if known.0.as_ptr() != Arc::as_ptr(catalog) {
            *known = (Arc::downgrade(catalog), HashMap::new());
        }
        known.1.entry((caller.name().to_owned(), format)).or_insert_with(strict_names).contains(tool)
    }
}
