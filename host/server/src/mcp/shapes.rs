//! Tools and results in MCP's shapes.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rmcp::model::{
    CallToolResult, ContentBlock, JsonObject, MetaObject, ResourceContents, Tool, ToolAnnotations,
};
use serde_json::{Value, json};
use toolcell_engine::{ErrorCode, Listing, ToolResult};
use toolcell_wire::{Block, Format, search_result_text, tool_entry};

pub(super) fn tool(listing: Listing<'_>) -> Tool {
    let Listing { definition, output_schema, hints, is_open_world } = listing;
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
        Some(is_open_world),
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

pub(super) fn result(sealed: &ToolResult, has_output_schema: bool) -> CallToolResult {
    let mut content = Vec::new();
    for (index, block) in sealed.content().iter().enumerate() {
        match block {
            Block::Text(text) => content.push(ContentBlock::text(text)),
            Block::Image { media_type, data, .. } => {
                content.push(ContentBlock::image(BASE64_STANDARD.encode(data), media_type.as_str()));
            }
            Block::Pdf { title, data, .. } => {
                content.extend(title.iter().map(|title| ContentBlock::text(format!("Document: {title}"))));
                let uri = format!("toolcell://results/{}/{index}.pdf", sealed.receipt().call_id);
                let blob = ResourceContents::blob(BASE64_STANDARD.encode(data), uri);
                content.push(ContentBlock::resource(blob.with_mime_type("application/pdf")));
            }
            Block::SearchResult { source, title, passages } => {
                content.push(ContentBlock::text(search_result_text(source, title, passages)));
            }
        }
    }
    content.extend(sealed.notes().iter().map(ContentBlock::text));
    let mut code = sealed.error().map(|error| error.code);
    // A client throws on a success without the structured output that the schema promised, and its model learns nothing.
    if code.is_none() && has_output_schema && sealed.structured().is_none() {
        let code = code.insert(ErrorCode::InvalidOutput);
        content.push(ContentBlock::text(format!(
            "{code}: The tool ran, but its result is too large. Ask for less."
        )));
    }
    let mut meta = JsonObject::from_iter([("toolcell/receipt".to_owned(), json!(sealed.receipt()))]);
    meta.extend(code.map(|code| ("toolcell/error".to_owned(), code.as_str().into())));
    let mut result =
        if code.is_some() { CallToolResult::error(content) } else { CallToolResult::success(content) };
    result.structured_content = sealed.structured().cloned();
    result.with_meta(Some(MetaObject(meta)))
}
