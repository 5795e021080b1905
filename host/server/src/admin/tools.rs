//! Lets the operator try a tool. The call is made as the local caller, and is approved and recorded like any other.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use toolcell_policy::Caller;

use super::redact::{as_exact_text, drop_fixes_with_values};
use super::{Segment, read_segment};
use crate::http::App;
use crate::http::api::query::Options;
use crate::http::api::tools::call_with_body;
use crate::http::body::JsonBody;
use crate::http::rejection::Rejection;

pub(super) async fn describe(State(app): State<Arc<App>>, name: Segment) -> Result<Json<Value>, Rejection> {
    let (catalog, name) = (app.runtime.catalog(), read_segment(name)?);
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
    State(app): State<Arc<App>>,
    name: Segment,
    body: Result<JsonBody, Rejection>,
) -> Result<Json<Value>, Rejection> {
    let request = body.map(|body| (Options::default(), body));
    let mut result = call_with_body(&app, &Caller::LOCAL, &read_segment(name)?, request).await?;
    as_exact_text(&mut result["structured"]);
    drop_fixes_with_values(result.pointer_mut("/receipt/refusals"));
    Ok(Json(result))
}
