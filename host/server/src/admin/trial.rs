//! Trying a tool. The call is the local caller's, and is approved and recorded like any other.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use toolcell_policy::Caller;
use toolcell_runtime::CallOptions;
use toolcell_wire::Format;

use super::redact::{as_exact_text, drop_fixes_with_values};
use super::{Segment, read_segment};
use crate::App;
use crate::body::JsonBody;
use crate::rejection::Rejection;

pub(super) async fn describe(State(app): State<Arc<App>>, name: Segment) -> Result<Json<Value>, Rejection> {
    let (runtime, name) = (app.runtime.now(), read_segment(name)?);
    let tool = runtime.tool(&Caller::LOCAL, &name).ok_or(Rejection::Absent("No tool has this name."))?;
    Ok(Json(json!({
        "name": tool.name(),
        "description": tool.description(),
        "needs_approval": tool.needs_approval(),
        "input_schema": tool.for_model().input_schema,
        "input_examples": tool.for_model().input_examples,
    })))
}

pub(super) async fn call(
    State(app): State<Arc<App>>,
    name: Segment,
    body: Result<JsonBody, Rejection>,
) -> Result<Json<Value>, Rejection> {
    let (caller, name) = (Caller::LOCAL, read_segment(name)?);
    let read = body.and_then(|mut body| Ok((body.parse_input()?, body)));
    let (input, _body) = read.inspect_err(|rejection| {
        app.runtime.now().record_unreadable(&caller, &name, &rejection.to_string())
    })?;
    let runtime = app.runtime.ready_for(&caller, &name, &input).await;
    let mut result =
        runtime.call(&caller, &name, input, CallOptions::default()).await?.to_json(Format::Anthropic);
    as_exact_text(&mut result["structured"]);
    drop_fixes_with_values(result.pointer_mut("/receipt/refusals"));
    Ok(Json(result))
}
