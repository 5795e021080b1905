//! Lets the operator try a tool. The call is made as the local caller, and is approved and recorded like any other.

use axum::Json;
use axum::http::HeaderMap;
use axum::response::IntoResponse;
use serde_json::json;
use toolcell_engine::escape_hidden;
use toolcell_policy::Caller;
use toolcell_runtime::audit::refresh_receipt;
use toolcell_runtime::result_json;

use super::JsonReply;
use super::redact::{as_exact_text, prepare_receipt};
use crate::http::api::query::Options;
use crate::http::api::tools::call_with_body;
use crate::http::body::JsonBody;
use crate::http::rejection::Rejection;
use crate::http::requester::{Named, conversation_header};
use crate::http::{AppState, PathParam};

pub(super) async fn describe(app: AppState, name: PathParam) -> JsonReply {
    let (catalog, name) = (app.runtime.catalog(), name?.0);
    let tool = catalog.tool(&Caller::LOCAL, &name).ok_or(Rejection::Absent("No tool has this name."))?;
    Ok(Json(json!({
        "name": tool.name(),
        "description": tool.definition.description,
        "needs_approval": tool.definition.needs_approval,
        "input_schema": tool.definition.for_model().input_schema,
        "input_examples": tool.definition.for_model().input_examples,
    })))
}

pub(super) async fn call(
    app: AppState,
    name: PathParam,
    headers: HeaderMap,
    body: Result<JsonBody, Rejection>,
) -> Result<impl IntoResponse, Rejection> {
    let requester = Named::read(&headers, &Caller::LOCAL)?.requester(&app, Caller::LOCAL).await;
    let (conversation, request) = (requester.conversation.id(), body.map(|body| (Options::default(), body)));
    let result = call_with_body(&app, &requester, &name?.0, request).await.map(|(result, format)| {
        let mut result = result_json(&result, format);
        as_exact_text(&mut result["structured"]);
        refresh_receipt(&app.runtime.config(), &mut result["receipt"]);
        prepare_receipt(&mut result["receipt"]);
        result["conversation"] = escape_hidden(conversation.as_str()).into();
        Json(result)
    });
    Ok((conversation_header(conversation), result))
}
