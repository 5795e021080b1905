//! Listing tools, calling one, and answering a model's turn.

use axum::Json;
use axum::extract::Request;
use axum::http::Uri;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use toolcell_engine::{Batch, Catalog, ErrorCode, Requester, ToolResult};
use toolcell_runtime::{result_text, tool_list};
use toolcell_wire::{Format, Turn, count_calls, parse_turn, read_turn_text};

use super::query::Options;
use crate::http::auth::Authenticated;
use crate::http::body::{JsonBody, RequestBody};
use crate::http::openapi::Rejections;
use crate::http::openapi::parameters::{Formatted, Idempotent, Naming, Skipping};
use crate::http::openapi::shapes::{Answers, CallResult, Foreign};
use crate::http::rejection::Rejection;
use crate::http::requester::{Named, conversation_header, identify};
use crate::http::{App, AppState, PathParam, reply};

/// The calls in one turn. No model makes nearly as many, but each call is answered, so this bounds the reply.
const MAX_CALLS: usize = 1000;

/// List the caller's tools
#[utoipa::path(
    get, path = "/v1/tools", operation_id = "list_tools", tag = "tools", params(Formatted, Naming),
    responses((status = 200, description = "To pass unchanged as `tools`", body = Vec<Foreign>), Rejections),
)]
pub(crate) async fn list(
    app: AppState,
    Authenticated(caller): Authenticated,
    Parts { uri, headers, .. }: Parts,
) -> Result<Json<Vec<Value>>, Rejection> {
    // Every user has the same list. A client still learns of a bad header here, before its model has made a call.
    Named::read(&headers, &caller)?;
    let options = Options::read(&uri, &["format", "strict"])?;
    let catalog = app.runtime.catalog_with(Catalog::has_fixed_list).await;
    Ok(Json(tool_list(&catalog, &caller, options.format, options.strict)))
}

/// Call one tool
#[utoipa::path(
    post, path = "/v1/tools/{name}", operation_id = "call_tool", tag = "tools",
    params(("name" = String, Path, description = "As listed"), Formatted, Naming, Idempotent),
    request_body(content = Option<Foreign>, description = "The tool's input"),
    responses(
        (status = 200, description = "Also for a call that failed", body = CallResult,
            headers(("toolcell-conversation" = String, description = "The conversation that the request was part of"))),
        Rejections,
    ),
)]
pub(crate) async fn call(app: AppState, name: PathParam, request: Request) -> Result<Response, Rejection> {
    answer_call(&app, name.ok().map(|name| name.0), request).await
}

/// `name` is None if the path's escapes are not UTF-8.
pub(crate) async fn answer_call(
    app: &App,
    name: Option<String>,
    request: Request<impl RequestBody>,
) -> Result<Response, Rejection> {
    let (mut parts, body) = request.into_parts();
    let requester = identify(app, &mut parts).await?;
    let body = JsonBody::read(app, &parts.headers, body).await;
    let name = name.ok_or(Rejection::NoRoute)?;
    let request = Options::read(&parts.uri, &["format", "strict"]).and_then(|options| Ok((options, body?)));
    let called = call_with_body(app, &requester, &name, request).await;
    let reply = called.map(|(result, format)| reply::json(parts.headers, result_text(&result, format)));
    Ok((conversation_header(requester.conversation.id()), reply).into_response())
}

/// Calls a tool with a body as its input. A request that cannot be read is recorded as a failed call.
pub(crate) async fn call_with_body(
    app: &App,
    requester: &Requester,
    name: &str,
    request: Result<(Options, JsonBody), Rejection>,
) -> Result<(ToolResult, Format), Rejection> {
    let read = request.and_then(|(options, mut body)| Ok((options, body.parse_input()?, body)));
    // The body holds its share of the allowance until the call is answered.
    let (options, input, _body) =
        read.inspect_err(|rejection| app.runtime.refuse_unreadable(requester, name, &rejection.to_string()))?;
    let result = app.runtime.call(requester, name, input, options.strict_format()).await?;
    Ok((result, options.format))
}

/// Answer the tool calls of a model's turn
#[utoipa::path(
    post, path = "/v1/execute", tag = "tools", params(Formatted, Skipping, Naming, Idempotent),
    request_body(content = Value, description = "The model's whole response, or its assistant message"),
    responses(
        (status = 200, description = "An answer to each call, in order", body = Answers,
            headers(("toolcell-conversation" = String, description = "The conversation that the request was part of"))),
        Rejections,
    ),
)]
pub(crate) async fn execute(app: AppState, request: Request) -> Result<Response, Rejection> {
    answer_turn(&app, request).await
}

pub(crate) async fn answer_turn(
    app: &App,
    request: Request<impl RequestBody>,
) -> Result<Response, Rejection> {
    let (mut parts, body) = request.into_parts();
    let requester = identify(app, &mut parts).await?;
    // The body holds its share of the allowance until the turn is answered.
    let mut body = JsonBody::read(app, &parts.headers, body).await?;
    let read = read_turn(app, &requester, &parts.uri, &body.take_bytes());
    let reply = match read {
        Ok((options, turn)) => {
            let strict = options.strict_format();
            let answers = app.runtime.execute(&requester, options.format, turn, strict, options.skip_unknown);
            reply::json(parts.headers, answers.await)
        }
        Err(rejection) => rejection.into_response(),
    };
    Ok((conversation_header(requester.conversation.id()), reply).into_response())
}

/// If `text` is JSON and is refused, the calls in it are recorded as not run.
fn read_turn(app: &App, requester: &Requester, uri: &Uri, text: &[u8]) -> Result<(Options, Turn), Rejection> {
    let options = Options::read(uri, &["format", "strict", "unknown"]);
    let turn = read_turn_text(options.as_ref().map(|options| options.format).unwrap_or_default(), text)?;
    let read = options.and_then(|options| match turn? {
        turn if turn.calls.len() > MAX_CALLS => Err(Rejection::TooManyCalls(MAX_CALLS)),
        turn => Ok((options, turn)),
    });
    read.inspect_err(|rejection| {
        // Only a refused turn needs its calls counted, so it is parsed again for that.
        let count = parse_turn(text).map_or(0, |message| count_calls(&message));
        let code = match rejection {
            Rejection::TooManyCalls(_) => ErrorCode::Overloaded,
            _ => ErrorCode::InvalidInput,
        };
        Batch::refuse_unread(&app.runtime, requester, count, &code.with(rejection.to_string()));
    })
}
