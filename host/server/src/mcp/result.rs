//! The result of a `tools/call`, in MCP's shape. It borrows from the sealed result.

use std::borrow::Cow;

use rmcp::model::{CallToolResult, ContentBlock, MetaObject, ResourceContents};
use serde::Serialize;
use serde_json::Value;
use toolcell_engine::{ErrorCode, Receipt, ToolResult};
use toolcell_policy::ToolSearch;
use toolcell_wire::{Base64, Block, search_result_text};

/// Enough for the receipt of a call that reached nothing, and the JSON around a result.
const RECEIPT_BYTES: usize = 640;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CallResult<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    result_type: Option<&'static str>,
    content: Vec<Content<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    structured_content: Option<&'a Value>,
    is_error: bool,
    #[serde(rename = "_meta")]
    meta: Meta<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Content<'a> {
    Text { text: Cow<'a, str> },
    Image { data: Base64<'a>, mime_type: &'static str },
    Resource { resource: Blob<'a> },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Blob<'a> {
    uri: String,
    mime_type: &'static str,
    blob: Base64<'a>,
}

#[derive(Serialize)]
struct Meta<'a> {
    #[serde(rename = "toolcell/receipt")]
    receipt: &'a Receipt,
    #[serde(rename = "toolcell/error", skip_serializing_if = "Option::is_none")]
    error: Option<&'static str>,
}

fn text<'a>(text: impl Into<Cow<'a, str>>) -> Content<'a> {
    Content::Text { text: text.into() }
}

impl<'a> CallResult<'a> {
    /// The result of a call of `name`, as the stateless protocol has it.
    pub(super) fn new(name: &str, sealed: &'a ToolResult) -> Self {
        let mut content = Vec::new();
        for (index, block) in sealed.content().iter().enumerate() {
            match block {
                Block::Text(own) => content.push(text(own)),
                Block::Image { media_type, data, .. } => {
                    content.push(Content::Image { data: Base64(data), mime_type: media_type.as_str() });
                }
                Block::Pdf { title, data, .. } => {
                    content.extend(title.iter().map(|title| text(format!("Document: {title}"))));
                    let uri = format!("toolcell://results/{}/{index}.pdf", sealed.receipt().call_id);
                    let resource = Blob { uri, mime_type: "application/pdf", blob: Base64(data) };
                    content.push(Content::Resource { resource });
                }
                Block::SearchResult { source, title, passages } => {
                    content.push(text(search_result_text(source, title, passages)));
                }
            }
        }
        content.extend(sealed.notes().iter().map(text));
        let mut code = sealed.error().map(|error| error.code);
        // The client was not given the output schema of a tool that it reaches through `toolcell_call`.
        let has_output_schema = sealed.has_output_schema() && name != ToolSearch::CALL;
        // A client throws on a success without the structured output that the schema promised, and its model learns nothing.
        if code.is_none() && has_output_schema && sealed.structured().is_none() {
            let code = code.insert(ErrorCode::InvalidOutput);
            content.push(text(format!("{code}: The tool ran, but its result is too large. Ask for less.")));
        }
        Self {
            result_type: Some("complete"),
            content,
            structured_content: sealed.structured(),
            is_error: code.is_some(),
            meta: Meta { receipt: sealed.receipt(), error: code.map(ErrorCode::as_str) },
        }
    }

    /// As the versions with sessions have it: they have no `resultType`, and only an object can be structured.
    pub(super) fn in_session(mut self) -> Self {
        self.result_type = None;
        if let Some(value) = self.structured_content.take_if(|value| !value.is_object()) {
            let is_value = |text: &str| serde_json::from_str::<Value>(text).is_ok_and(|read| read == *value);
            if !matches!(self.content.first(), Some(Content::Text { text }) if is_value(text)) {
                self.content.insert(0, text(value.to_string()));
            }
        }
        self
    }

    /// About how long its JSON is.
    pub(super) fn json_bytes(&self) -> usize {
        let bytes = |content: &Content<'_>| match content {
            Content::Text { text } => text.len() + text.len() / 16,
            Content::Image { data, .. } | Content::Resource { resource: Blob { blob: data, .. } } => {
                data.0.len() / 3 * 4
            }
        };
        RECEIPT_BYTES + self.content.iter().map(bytes).sum::<usize>()
    }
}

/// `rmcp` adapts this to the client's version.
impl From<CallResult<'_>> for CallToolResult {
    fn from(own: CallResult<'_>) -> Self {
        let block = |content| match content {
            Content::Text { text } => ContentBlock::text(text),
            Content::Image { data, mime_type } => ContentBlock::image(data.to_string(), mime_type),
            Content::Resource { resource: Blob { uri, mime_type, blob } } => ContentBlock::resource(
                ResourceContents::blob(blob.to_string(), uri).with_mime_type(mime_type),
            ),
        };
        let content = own.content.into_iter().map(block).collect();
        let mut result = if own.is_error { Self::error(content) } else { Self::success(content) };
        result.structured_content = own.structured_content.cloned();
        let Ok(Value::Object(meta)) = serde_json::to_value(own.meta) else { return result };
        result.with_meta(Some(MetaObject(meta)))
    }
}
