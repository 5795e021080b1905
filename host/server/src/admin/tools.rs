//! Lets the operator try a tool. The call is made as the local caller, and is approved and recorded like any other.

use axum::Json;
use serde_json::json;
use toolcell_policy::Caller;

use super::JsonReply;
use super::redact::{as_exact_text, drop_fixes_with_values};
use crate::http::api::query::Options;
use crate::http::api::tools::call_with_body;
use crate::http::body::JsonBody;
use crate::http::rejection::Rejection;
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

pub(super) async fn call(app: AppState, name: PathParam, body: Result<JsonBody, Rejection>) -> JsonReply {
    let request = body.map(|body| (Options::default(), body));
    let mut result = call_with_body(&app, &Caller::LOCAL, &name?.0, request).await?;
    as_exact_text(&mut result["structured"]);
    drop_fixes_with_values(result.pointer_mut("/receipt/refusals"));
    Ok(Json(result))
}
