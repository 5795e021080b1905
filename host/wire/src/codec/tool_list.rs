//! The `tools` array of a request.

use serde_json::{Map, Value, json};

use crate::Format;
use crate::strict::{self, Budget, Fitted};
use crate::text::is_blank;

/// A tool as a model is told about it.
#[derive(Clone, Copy, Debug)]
pub struct Definition<'a> {
    /// The name that the model calls.
    pub name: &'a str,
    /// What the tool does, and when to use it.
    pub description: &'a str,
    /// A JSON Schema with an object at its root.
    pub input_schema: &'a Value,
    /// Inputs that satisfy `input_schema`.
    pub input_examples: &'a [Value],
}

/// The `tools` array, in the given order.
///
/// With `strict`, each schema is fitted to the vendor's subset, and the constraints that the subset refuses
/// move into descriptions. The caller must still validate input against the full schema, and must read `null`
/// for an optional field as absent. A tool that cannot be strict is listed as it would be without `strict`.
/// Anthropic's per-request budget goes to earlier tools first, so appending a tool changes no other.
pub fn tool_list(format: Format, tools: &[Definition<'_>], strict: bool) -> Vec<Value> {
    let mut budget = Budget::PER_REQUEST;
    tools.iter().map(|tool| tool_entry(format, tool, strict.then_some(&mut budget))).collect()
}

/// One member of a [`tool_list`], which is strict if there is a budget and it fits.
pub fn tool_entry(format: Format, tool: &Definition<'_>, budget: Option<&mut Budget>) -> Value {
    entry(format, tool, budget.and_then(|budget| fit(format, tool, budget)))
}

/// Makes a client's own function tool strict, if that changes nothing in the input that the client gets.
pub fn make_strict(format: Format, tool: &mut Value, budget: &mut Budget) {
    let (holder, key) = match format {
        Format::Anthropic => (Some(tool), "input_schema"),
        Format::OpenAiChat => (tool.get_mut("function"), "parameters"),
        Format::OpenAiResponses => (Some(tool), "parameters"),
    };
    let Some(tool) = holder.filter(|tool| tool[key].is_object() && tool["strict"] != true) else { return };
    let definition = Definition { name: "", description: "", input_schema: &tool[key], input_examples: &[] };
    let mut left = *budget;
    if let Some(fitted) = fit(format, &definition, &mut left).filter(|fitted| !fitted.adds_nulls) {
        (tool[key], *budget) = (fitted.schema, left);
        tool["strict"] = true.into();
    }
}

/// The names of the tools that [`tool_list`] makes strict when asked to.
pub fn strict_names<'a>(format: Format, tools: &[Definition<'a>]) -> Vec<&'a str> {
    let mut budget = Budget::PER_REQUEST;
    tools.iter().filter(|tool| fit(format, tool, &mut budget).is_some()).map(|tool| tool.name).collect()
}

fn fit(format: Format, tool: &Definition<'_>, budget: &mut Budget) -> Option<Fitted> {
    match format {
        Format::Anthropic => strict::for_anthropic(tool, budget).ok(),
        Format::OpenAiChat | Format::OpenAiResponses => strict::for_openai(tool).ok(),
    }
}

fn entry(format: Format, tool: &Definition<'_>, fitted: Option<Fitted>) -> Value {
    let is_strict = fitted.is_some();
    let (schema, examples) = match fitted {
        Some(Fitted { schema, examples, .. }) => (schema, examples),
        None => (whole_schema(tool.input_schema), tool.input_examples.to_vec()),
    };
    let mut entry = match format {
        Format::OpenAiResponses => json!({"type": "function", "name": tool.name}),
        Format::Anthropic | Format::OpenAiChat => json!({"name": tool.name}),
    };
    let description = match format {
        Format::Anthropic => tool.description.to_owned(),
        Format::OpenAiChat | Format::OpenAiResponses => with_examples(tool.description, &examples),
    };
    if !is_blank(&description) {
        entry["description"] = description.into();
    }
    if format == Format::Anthropic {
        entry["input_schema"] = schema;
        if !examples.is_empty() {
            entry["input_examples"] = examples.into();
        }
    } else {
        entry["parameters"] = schema;
        give_arrays_items(&mut entry["parameters"]);
    }
    // Responses reads a missing `strict` as "strict where possible".
    if is_strict || format == Format::OpenAiResponses {
        entry["strict"] = is_strict.into();
    }
    if format == Format::OpenAiChat { json!({"type": "function", "function": entry}) } else { entry }
}

fn whole_schema(schema: &Value) -> Value {
    let mut schema = schema.as_object().cloned().unwrap_or_default();
    schema.shift_remove("$schema");
    schema.entry("type").or_insert_with(|| "object".into());
    schema.entry("properties").or_insert_with(|| Map::new().into());
    schema.into()
}

/// OpenAI refuses an array schema without `items`, even when not strict. An empty one allows anything.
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
    let is_array = |name: &Value| name == "array";
    if keywords
        .get("type")
        .is_some_and(|kind| is_array(kind) || kind.as_array().is_some_and(|all| all.iter().any(is_array)))
    {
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
