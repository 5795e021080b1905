//! Listing tools, calling one, and answering a model's turn.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::Uri;
use serde_json::Value;
use toolcell_runtime::{ErrorCode, Runtime};
use toolcell_wire::Turn;

use crate::App;
use crate::body::JsonBody;
use crate::gate::Authenticated;
use crate::openapi::Rejections;
use crate::openapi::parameters::{Formatted, Idempotent, Skipping};
use crate::openapi::shapes::{Answers, CallResult, Foreign};
use crate::query::Options;
use crate::rejection::Rejection;

/// Far more than any model makes. Each is answered, so this bounds the reply.
const MAX_CALLS: usize = 1000;

/// List the caller's tools
#[utoipa::path(
    get, path = "/v1/tools", operation_id = "list_tools", tag = "tools", params(Formatted),
    responses((status = 200, description = "To pass unchanged as `tools`", body = Vec<Foreign>), Rejections),
)]
pub(crate) async fn list(
    State(app): State<Arc<App>>,
    Authenticated(caller): Authenticated,
    uri: Uri,
) -> Result<Json<Vec<Value>>, Rejection> {
    let options = Options::read(&uri, &["format", "strict"])?;
    Ok(Json(app.runtime.when(Runtime::has_fixed_list).await.tool_list(
        &caller,
        options.format,
        options.strict,
    )))
}

/// Call one tool
#[utoipa::path(
    post, path = "/v1/tools/{name}", operation_id = "call_tool", tag = "tools",
    params(("name" = String, Path, description = "As listed"), Formatted, Idempotent),
    request_body(content = Option<Foreign>, description = "The tool's input"),
    responses((status = 200, description = "Also for a call that failed", body = CallResult), Rejections),
)]
pub(crate) async fn call(
    State(app): State<Arc<App>>,
    Authenticated(caller): Authenticated,
    name: Result<Path<String>, PathRejection>,
    uri: Uri,
    body: Result<JsonBody, Rejection>,
) -> Result<Json<Value>, Rejection> {
    let Path(name) = name.map_err(|_| Rejection::NoRoute)?;
    let read = Options::read(&uri, &["format", "strict"]).and_then(|options| {
        let mut body = body?;
        Ok((options, body.parse_input()?, body))
    });
    // The body holds its share of the allowance until the call is answered.
    let (options, input, _body) = read.inspect_err(|rejection| {
        app.runtime.now().record_unreadable(&caller, &name, &rejection.to_string())
    })?;
    let runtime = app.runtime.ready_for(&caller, &name, &input).await;
    let result = runtime.call(&caller, &name, input, options.for_calls()).await?;
    Ok(Json(result.to_json(options.format)))
}

/// Answer the tool calls of a model's turn
#[utoipa::path(
    post, path = "/v1/execute", tag = "tools", params(Formatted, Skipping, Idempotent),
    request_body(content = Value, description = "The model's whole response, or its assistant message"),
    responses((status = 200, description = "An answer to each call, in order", body = Answers), Rejections),
)]
pub(crate) async fn execute(
    State(app): State<Arc<App>>,
    Authenticated(caller): Authenticated,
    uri: Uri,
    mut body: JsonBody,
) -> Result<Json<Value>, Rejection> {
    let message = body.parse_turn()?;
    let count = toolcell_wire::count_calls(&message);
    let (options, mut turn) = read_turn(&uri, message).inspect_err(|rejection| {
        let code = match rejection {
            Rejection::TooManyCalls(_) => ErrorCode::Overloaded,
            _ => ErrorCode::InvalidInput,
        };
        app.runtime.now().record_refused(&caller, count, code, &rejection.to_string());
    })?;
    let runtime = app.runtime.ready_for_turn(&caller, &turn.calls).await;
    if options.skip_unknown {
        turn.calls.retain(|call| runtime.has_tool_for(&caller, call));
    }
    Ok(Json(runtime.execute(&caller, options.format, turn, options.for_calls()).await))
}

fn read_turn(uri: &Uri, message: Value) -> Result<(Options, Turn), Rejection> {
    let options = Options::read(uri, &["format", "strict", "unknown"])?;
    let turn = toolcell_wire::read_turn(options.format, message)?;
    if turn.calls.len() > MAX_CALLS {
        return Err(Rejection::TooManyCalls(MAX_CALLS));
    }
    Ok((options, turn))
}
