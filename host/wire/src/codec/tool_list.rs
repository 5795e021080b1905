//! The `tools` array of a request.

use serde_json::{Map, Value};

use super::{anthropic, object};
use crate::strict::{Fitted, StrictBudget, fit};
use crate::text::non_blank;
use crate::{Definition, Format};

/// The `tools` array, in the given order.
///
/// With `strict`, each schema is fitted to the vendor's subset, and the constraints that the subset refuses
/// move into descriptions. The caller must still validate input against the full schema, and must read `null`
/// for an optional field as absent. A tool that cannot be strict is listed as it would be without `strict`.
/// Anthropic's per-request budget goes to earlier tools first, so appending a tool changes no other.
pub fn tool_list(format: Format, tools: &[Definition<'_>], strict: bool) -> Vec<Value> {
    let mut budget = StrictBudget::PER_REQUEST;
    tools.iter().map(|tool| tool_entry(format, tool, strict.then_some(&mut budget))).collect()
}

/// One member of a [`tool_list`], which is strict if there is a budget and it fits.
pub fn tool_entry(format: Format, tool: &Definition<'_>, budget: Option<&mut StrictBudget>) -> Value {
    let (mut schema, examples, is_strict) = match budget.map(|budget| fit(format, tool, budget)) {
        Some(Ok(Fitted { schema, examples, .. })) => (schema, examples, true),
        _ => (tool.whole_schema(), tool.input_examples.to_vec(), false),
    };
    if format == Format::Anthropic {
        return anthropic::turn::tool(tool, schema, examples, is_strict);
    }
    // Both of OpenAI's APIs describe a function alike, and Chat wraps that in another object.
    let is_responses = format == Format::OpenAiResponses;
    give_arrays_items(&mut schema);
    let function = object([
        ("type", is_responses.then_some("function").into()),
        ("name", tool.name.into()),
        ("description", non_blank(&with_examples(tool.description, &examples)).into()),
        ("parameters", schema),
        // Responses reads a missing `strict` as "strict where possible".
        ("strict", (is_strict || is_responses).then_some(is_strict).into()),
    ]);
    if is_responses { function } else { object([("type", "function".into()), ("function", function)]) }
}

/// Makes a client's own function tool strict, if that changes nothing in the input that the client gets.
pub fn make_strict(format: Format, tool: &mut Value, budget: &mut StrictBudget) {
    let (holder, key) = match format {
        Format::Anthropic => (Some(tool), "input_schema"),
        Format::OpenAiChat => (tool.get_mut("function"), "parameters"),
        Format::OpenAiResponses => (Some(tool), "parameters"),
    };
    let Some(tool) = holder.filter(|tool| tool[key].is_object() && tool["strict"] != true) else { return };
    let definition = Definition { name: "", description: "", input_schema: &tool[key], input_examples: &[] };
    let mut left = *budget;
    if let Some(fitted) = fit(format, &definition, &mut left).ok().filter(|fitted| !fitted.adds_nulls) {
        (tool[key], *budget) = (fitted.schema, left);
        tool["strict"] = true.into();
    }
}

/// The names of the tools that [`tool_list`] makes strict when asked to.
pub fn strict_names<'a>(format: Format, tools: &[Definition<'a>]) -> Vec<&'a str> {
    let mut budget = StrictBudget::PER_REQUEST;
    tools.iter().filter(|tool| fit(format, tool, &mut budget).is_ok()).map(|tool| tool.name).collect()
}

/// Gives each array schema that has no `items` an empty one. OpenAI requires the keyword, even when not strict.
fn give_arrays_items(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    for (keyword, argument) in keywords.iter_mut() {
        match (keyword.as_str(), argument) {
            ("properties" | "patternProperties" | "$defs" | "definitions", Value::Object(schemas)) => {
                schemas.values_mut().for_each(give_arrays_items);
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(schemas)) => {
                schemas.iter_mut().for_each(give_arrays_items);
            }
            ("items" | "additionalProperties", schema) => give_arrays_items(schema),
            _ => {}
        }
    }
    let types =
        keywords.get("type").map(|kind| kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice));
    if types.is_some_and(|types| types.iter().any(|name| name == "array")) {
        keywords.entry("items").or_insert_with(|| Map::new().into());
    }
}

fn with_examples(description: &str, examples: &[Value]) -> String {
    if examples.is_empty() {
        return description.to_owned();
    }
    let lines: Vec<_> = examples.iter().map(Value::to_string).collect();
    format!("{}\n\nExample inputs:\n{}", description.trim_end(), lines.join("\n")).trim_start().to_owned()
}
