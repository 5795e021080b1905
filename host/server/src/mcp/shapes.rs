//! A tool in MCP's shape.

use std::sync::Arc;

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};
use toolcell_engine::Listing;
use toolcell_wire::{Format, tool_entry};

pub(super) fn tool(listing: Listing<'_>) -> Tool {
    let (definition, Listing { output_schema, hints, is_open_world, .. }) = (listing.definition(), &listing);
    // OpenAI's form fits: MCP has no field for examples either, and its clients pass schemas on to OpenAI's models.
    let mut entry = tool_entry(Format::OpenAiResponses, &definition, None);
    let mut input = for_clients(entry["parameters"].take()).unwrap_or_default();
    // The older protocols name no default dialect of JSON Schema.
    input.insert("$schema".to_owned(), "https://json-schema.org/draft/2020-12/schema".into());
    let description = entry["description"].as_str().map(|text| text.to_owned().into());
    let mut tool = Tool::new_with_raw(definition.name.to_owned(), description, input);
    tool.output_schema = output_schema.cloned().and_then(for_clients).map(Arc::new);
    let annotations = ToolAnnotations::from_raw(
        None,
        Some(hints.is_read_only),
        hints.is_destructive,
        Some(hints.is_idempotent),
        Some(*is_open_world),
    );
    tool.with_annotations(annotations)
}

/// Rewrites a property's schema of `true` or `false`, for which the TypeScript client refuses the whole list.
fn for_clients(schema: Value) -> Option<JsonObject> {
    let Value::Object(mut schema) = schema else { return None };
    for (_, property) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        if let Value::Bool(allows) = *property {
            *property = if allows { json!({}) } else { json!({"not": {}}) };
        }
    }
    Some(schema)
}
