//! Joins the engine, which knows no vendor, to the codecs: tool lists, calls and answers in an API's format.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::{Value, json};
use toolcell_engine::{Batch, Catalog, ErrorCode, RunOptions, ToolError, ToolResult};
use toolcell_policy::{Caller, ToolSearch};
use toolcell_wire::{Call, Definition, Format, OutputBudget, Turn, write_answers, write_content};

use crate::runtime::Runtime;

/// No tool has the name that was called, or the caller may not use it. The two look the same.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct UnknownTool(String);

/// In these methods, `strict` is the format in which the model was given the strict tool list, if it was.
impl Runtime {
    /// Calls one tool. Once it is found, every failure is a result. Dropping the future ends the call.
    pub async fn call(
        &self,
        caller: &Caller,
        name: &str,
        input: Value,
        strict: Option<Format>,
    ) -> Result<ToolResult, UnknownTool> {
        // The name inside a `toolcell_call` is part of its input, which no strict schema constrains.
        let is_wrapped = name == ToolSearch::CALL && self.catalog().is_for_search(name);
        let turn = Turn { calls: vec![Call::new(name, input)], halt: None };
        let (_, mut results) = self.run(caller, turn, strict.filter(|_| !is_wrapped), false).await;
        let result = results.pop().expect("each call has a result");
        match result.error() {
            Some(error) if !result.has_reached_a_tool() && !is_wrapped => {
                Err(UnknownTool(error.message.clone()))
            }
            _ => Ok(result),
        }
    }

    /// Records a call of `name` whose input could not be read.
    pub fn refuse_unreadable(&self, caller: &Caller, name: &str, message: &str) {
        Batch::new(self, caller, None, vec![Call::new(name, Value::Null)])
            .refuse(&ErrorCode::InvalidInput.with(message));
    }

    /// Answers the calls of `turn`, and returns what to append to the conversation.
    pub async fn execute(
        &self,
        caller: &Caller,
        format: Format,
        turn: Turn,
        strict: Option<Format>,
        skip_unknown: bool,
    ) -> Value {
        let (calls, results) = self.run(caller, turn, strict, skip_unknown).await;
        answers(format, &calls, &results, &mut OutputBudget::default())
    }

    async fn run(
        &self,
        caller: &Caller,
        turn: Turn,
        strict: Option<Format>,
        skip_unknown: bool,
    ) -> (Vec<Call>, Vec<ToolResult>) {
        let is_strict = |catalog: &Arc<Catalog>, tool: &str| {
            strict.is_some_and(|format| self.strict_tools.contains(catalog, caller, format, tool))
        };
        let options = RunOptions {
            halt: turn.halt,
            skip_unknown,
            is_strict: Some(&is_strict),
            ..RunOptions::default()
        };
        Batch::new(self, caller, None, turn.calls).run(options).await
    }
}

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

/// Answers each of `calls` with the same error. This records nothing, unlike [`Batch::refuse`].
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

/// By caller, since a vendor's budget for strict schemas is spent over the whole of a caller's list.
type StrictNames = HashMap<(String, Format), HashSet<String>>;

impl StrictTools {
    fn contains(&self, catalog: &Arc<Catalog>, caller: &Caller, format: Format, tool: &str) -> bool {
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
