//! The vendors' own routes, which go through the gateway. Their errors have the vendors' shapes.

use std::convert::Infallible;
use std::sync::Arc;

use axum::Extension;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequest, FromRequestParts, Path, State};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use toolcell_gateway::{Reply, Request, parse_request};
use toolcell_wire::Format;

use crate::App;
use crate::body::JsonBody;
use crate::gate::Authenticated;
use crate::openapi::VendorErrors;
use crate::openapi::parameters::Idempotent;
use crate::openapi::shapes::Foreign;
use crate::rejection::Rejection;

type Incoming = axum::extract::Request;

/// Anthropic's Messages, with the host's tools run
#[utoipa::path(
    post, path = "/v1/messages", tag = "gateway", params(Idempotent), request_body = Foreign,
    responses(
        (status = 200, description = "The vendor's reply, whole or streamed",
            content((Foreign = "application/json"), (String = "text/event-stream"))),
        VendorErrors,
    ),
)]
pub(crate) async fn messages(State(app): State<Arc<App>>, incoming: Incoming) -> Response {
    respond(Format::Anthropic, app, incoming).await
}

/// OpenAI's Chat Completions, with the host's tools run
#[utoipa::path(
    post, path = "/v1/chat/completions", tag = "gateway", params(Idempotent), request_body = Foreign,
    responses(
        (status = 200, description = "The vendor's reply, whole or streamed",
            content((Foreign = "application/json"), (String = "text/event-stream"))),
        VendorErrors,
    ),
)]
pub(crate) async fn chat_completions(State(app): State<Arc<App>>, incoming: Incoming) -> Response {
    respond(Format::OpenAiChat, app, incoming).await
}

/// OpenAI's Responses, with the host's tools run
#[utoipa::path(
    post, path = "/v1/responses", tag = "gateway", params(Idempotent), request_body = Foreign,
    responses(
        (status = 200, description = "The vendor's reply, whole or streamed",
            content((Foreign = "application/json"), (String = "text/event-stream"))),
        VendorErrors,
    ),
)]
pub(crate) async fn responses(State(app): State<Arc<App>>, incoming: Incoming) -> Response {
    respond(Format::OpenAiResponses, app, incoming).await
}

async fn respond(format: Format, app: Arc<App>, incoming: Incoming) -> Response {
    match read(&app, format, incoming).await {
        Ok((request, share)) => into_response(app.gateway.respond(request).await, share),
        Err(rejection) => refuse(format, &rejection),
    }
}

/// Anthropic's count of tokens, with the host's tools added
#[utoipa::path(
    post, path = "/v1/messages/count_tokens", tag = "gateway", request_body = Foreign,
    responses((status = 200, description = "The vendor's reply", body = Foreign), VendorErrors),
)]
pub(crate) async fn count_tokens(State(app): State<Arc<App>>, incoming: Incoming) -> Response {
    match read(&app, Format::Anthropic, incoming).await {
        Ok((request, share)) => into_response(app.gateway.count_tokens(request).await, share),
        Err(rejection) => refuse(Format::Anthropic, &rejection),
    }
}

/// List the models that the caller may ask
#[utoipa::path(
    get, path = "/v1/models", operation_id = "list_models", tag = "gateway",
    responses(
        (status = 200, description = "Anthropic's shape with `anthropic-version`, or else OpenAI's", body = Foreign),
        VendorErrors,
    ),
)]
pub(crate) async fn list(State(app): State<Arc<App>>, parts: Parts) -> Response {
    find(&app, parts, None).await
}

/// Describe one model
#[utoipa::path(
    get, path = "/v1/models/{*model}", operation_id = "describe_model", tag = "gateway",
    params(("model" = String, Path, description = "It may hold slashes")),
    responses((status = 200, description = "The vendor's reply", body = Foreign), VendorErrors),
)]
pub(crate) async fn describe(
    State(app): State<Arc<App>>,
    model: Result<Path<String>, PathRejection>,
    parts: Parts,
) -> Response {
    match model {
        Ok(Path(model)) => find(&app, parts, Some(&model)).await,
        Err(_) => Rejection::NoRoute.into_response(),
    }
}

async fn find(app: &Arc<App>, mut parts: Parts, model: Option<&str>) -> Response {
    // Both vendors have this path, and only Anthropic's clients send this header.
    let format =
        if parts.headers.contains_key("anthropic-version") { Format::Anthropic } else { Format::OpenAiChat };
    match read_head(app, format, &mut parts).await {
        Ok(request) => into_response(app.gateway.models(request, model).await, ()),
        Err(rejection) => refuse(format, &rejection),
    }
}

async fn read_head(app: &Arc<App>, format: Format, parts: &mut Parts) -> Result<Request, Rejection> {
    let Authenticated(caller) = Authenticated::from_request_parts(parts, app).await?;
    let query = parts.uri.query().map(str::to_owned);
    Ok(Request { caller, format, headers: parts.headers.clone(), query, body: Value::Null })
}

/// The body's share of the host's allowance comes with it, to be held while the loop runs.
async fn read(app: &Arc<App>, format: Format, incoming: Incoming) -> Result<(Request, JsonBody), Rejection> {
    let (mut parts, body) = incoming.into_parts();
    let head = read_head(app, format, &mut parts).await?;
    let mut body = JsonBody::from_request(Incoming::from_parts(parts, body), app).await?;
    Ok((Request { body: parse_request(&body.take_bytes())?, ..head }, body))
}

pub(crate) fn refuse(format: Format, rejection: &Rejection) -> Response {
    (rejection.header(), into_response(Reply::failed(format, rejection.for_vendor()), ())).into_response()
}

fn into_response(reply: Reply, share: impl Send + 'static) -> Response {
    let body = match reply.body {
        toolcell_gateway::Body::Whole(bytes) => Body::from(bytes),
        toolcell_gateway::Body::Stream(events) => {
            Body::from_stream(futures::stream::unfold((events, share), |(mut events, share)| async move {
                Some((Ok::<_, Infallible>(events.next_encoded().await?), (events, share)))
            }))
        }
    };
    (reply.status, reply.headers, Extension(reply.success), body).into_response()
}
