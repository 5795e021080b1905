//! Makes one operation a tool.

use serde_json::json;
use toolcell_bridging::{ToolInput, shorten, tool_input};
use toolcell_sdk::discovery::FoundTool;

use super::body;
use super::needs::{self, Needs};
use super::operations::Operation;
use super::parameters::{self, Fields};
use super::routes::Routes;
use super::schemas::Schemas;
use super::security::Security;
use crate::binding::Binding;
use crate::document::Resolved;
use crate::json::Json;
use crate::server;
use crate::template::Template;
use crate::transport::is_read;

const MAX_DESCRIPTION_BYTES: usize = 4 << 10;
const MAX_BINDING_BYTES: usize = 256 << 10;

/// Returns the tool and adds what it takes to `needs`, or returns why it cannot be one.
pub(super) fn make<'a>(
    document: Json<'a>,
    operation: &Operation<'a>,
    routes: &Routes<'_>,
    needs: &mut Needs,
) -> Result<FoundTool, String> {
    let method = operation.method.as_str();
    if method == "TRACE" {
        return Err("the host never allows TRACE".into());
    }
    let (template, server) = (Template::parse(operation.path)?, operation.server(document));
    let base = server::base(&server)?;
    server::check_unmoved(&server, &base, needs.document_url())?;
    let (security, neighbours) =
        (Security::of(document, operation.object), routes.neighbours(method, &template)?);
    let (mut schemas, mut fields) = (Schemas::new(document), Fields::default());
    let declared = parameters::declared(document, operation, &template, &security)?;
    let may_span = template.last_variable().filter(|_| !neighbours.has_paths_below);
    let parameters = parameters::offer(declared, may_span, &mut schemas, &mut fields)?;
    let request = Resolved::new(document, operation.object.get("requestBody"))?;
    let (body, flattened) = body::offer(&request, &mut schemas, &mut fields)?.unzip();

    let mut schema = json!({"type": "object", "required": fields.required});
    schema["properties"] = fields.properties.into();
    schema["$defs"] = schemas.into_definitions();
    if let Some(body) = flattened.flatten() {
        schema["allOf"] = vec![body].into();
    }
    if document.get("openapi").text().starts_with("3.0") {
        // As in that draft, the keywords beside a `$ref` do not apply.
        schema["$schema"] = "http://json-schema.org/draft-04/schema#".into();
    }
    let ToolInput { schema, renames } = tool_input(schema)?;

    let pattern = needs::pattern(&base, &template, &parameters)?;
    let (path, reserved) = (operation.path.to_owned(), neighbours.reserved);
    let binding = Binding { method: method.to_owned(), server, path, parameters, body, reserved, renames };
    let binding = serde_json::to_string(&binding).map_err(|error| error.to_string())?;
    if binding.len() > MAX_BINDING_BYTES {
        return Err("it has too many parameters or form fields".into());
    }
    needs.add(&base, method, pattern, security);
    Ok(FoundTool {
        name: operation.name.clone(),
        description: description(operation),
        input_schema: schema.to_string(),
        output_schema: None,
        read_only: is_read(method),
        idempotent: !matches!(method, "POST" | "PATCH"),
        destructive: method == "DELETE",
        binding,
    })
}

fn description(operation: &Operation<'_>) -> String {
    let texts =
        |get: &dyn Fn(&str) -> String| [get("summary"), get("description")].map(|it| it.trim().to_owned());
    let mut paragraphs = texts(&|field| operation.object.get(field).text());
    if paragraphs.iter().all(String::is_empty) {
        paragraphs = texts(&|field| operation.path_item.get(field).text());
    }
    let [summary, details] = paragraphs;
    let summary = if details.starts_with(&summary) { "" } else { &summary };
    let deprecated = if operation.object.get("deprecated").is_true() { "Deprecated. " } else { "" };
    let text = shorten(format!("{summary}\n\n{details}").trim(), MAX_DESCRIPTION_BYTES);
    format!("{deprecated}{text}\n\n{} {}", operation.method, operation.path).trim().to_owned()
}
