//! Turns an MCP tool into one of the host's.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use toolcell_bridging::{Renames, shorten, tool_input, tool_output};
use toolcell_sdk::discovery::FoundTool;

use crate::json::{self, Field};
use crate::parameter_headers::{self, ParameterHeader};

/// The host's limit.
pub(crate) const MAX_DESCRIPTION_BYTES: usize = 16 << 10;
/// A parsed schema takes many times the memory of its text.
const MAX_SCHEMA_BYTES: usize = 512 << 10;

/// What a call needs to know of its tool. It is pinned, so later releases must read it.
///
/// Its generation is only a first guess, and it holds nothing else of the server.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Binding {
    pub(crate) stateless: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) has_output_schema: bool,
    #[serde(skip_serializing_if = "Renames::is_empty")]
    pub(crate) renames: Renames,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) headers: Vec<ParameterHeader>,
}

/// The error says why the tool is skipped.
pub(crate) fn define(name: &str, tool: &RawValue, stateless: bool) -> Result<FoundTool, String> {
    let [description, title, input, output, annotations, execution] = json::fields(
        Some(tool),
        ["description", "title", "inputSchema", "outputSchema", "annotations", "execution"],
    );
    let [task_support] = json::fields(execution, ["taskSupport"]).map(json::text);
    if task_support.is_some_and(|support| support == "required") {
        return Err("it runs only as an MCP task, which this bridge does not start".to_owned());
    }

    let input = read_schema(input).map_err(|fault| format!("its input schema {fault}"))?;
    let input = input.unwrap_or_else(|| json!({"type": "object"}));
    let headers = parameter_headers::find(&input)?;
    let input = tool_input(input)?;
    // The tool is of use without this schema.
    let output_schema = read_schema(output).ok().flatten().and_then(tool_output);
    let binding =
        Binding { stateless, has_output_schema: output_schema.is_some(), renames: input.renames, headers };

    let [annotated_title, read_only, idempotent, destructive] =
        json::fields(annotations, ["title", "readOnlyHint", "idempotentHint", "destructiveHint"]);
    let mut texts = [description, title, annotated_title].into_iter().filter_map(json::text);
    let description = texts.find(|text| !text.trim().is_empty());
    let read_only = json::read(read_only).unwrap_or(false);
    Ok(FoundTool {
        name: name.to_owned(),
        description: shorten(description.as_deref().unwrap_or(name), MAX_DESCRIPTION_BYTES),
        input_schema: input.schema.to_string(),
        output_schema: output_schema.map(|schema| schema.to_string()),
        read_only,
        idempotent: read_only || json::read(idempotent).unwrap_or(false),
        destructive: !read_only && json::read(destructive).unwrap_or(true),
        binding: serde_json::to_string(&binding).map_err(|error| error.to_string())?,
    })
}

fn read_schema(schema: Field<'_>) -> Result<Option<Value>, String> {
    let Some(text) = schema.map(RawValue::get) else { return Ok(None) };
    if text.len() > MAX_SCHEMA_BYTES {
        return Err(format!("is over {} KiB", MAX_SCHEMA_BYTES >> 10));
    }
    if !text.starts_with('{') {
        return Err("is not a JSON object".to_owned());
    }
    serde_json::from_str(text).map(Some).map_err(|error| format!("cannot be read: {error}"))
}
