//! The vendors' own routes, which go through the gateway. Their errors have the vendors' shapes.

use std::convert::Infallible;

use axum::Extension;
use axum::body::Body;
use axum::extract::Request as Incoming;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use toolcell_gateway::{Failure, Reply, Request, parse_request};
use toolcell_wire::{Format, Json};

use crate::http::body::JsonBody;
use crate::http::openapi::VendorErrors;
use crate::http::openapi::parameters::{Idempotent, Looping, Naming};
use crate::http::openapi::shapes::Foreign;
use crate::http::rejection::Rejection;
use crate::http::requester::Named;
use crate::http::{App, AppState, PathParam, auth};

/// Declares the route on which one API's clients ask a model.
macro_rules! model_route {
    (#[$($summary:tt)*] $name:ident, $path:tt, $format:expr) => {
        #[$($summary)*]
        #[utoipa::path(
            post, path = $path, tag = "gateway", params(Naming, Looping, Idempotent), request_body = Foreign,
            responses(
                (status = 200, description = "The vendor's reply, whole or streamed",
                    headers(("toolcell-conversation" = String, description = "The conversation that the request was part of")),
                    content((Foreign = "application/json"), (String = "text/event-stream"))),
                VendorErrors,
            ),
        )]
        pub(crate) async fn $name(app: AppState, incoming: Incoming) -> Response {
            respond($format, &app, incoming).await
        }
    };
}

model_route! {
    /// Anthropic's Messages, with the host's tools run
    messages, "/v1/messages", Format::Anthropic
}
model_route! {
    /// OpenAI's Chat Completions, with the host's tools run
    chat_completions, "/v1/chat/completions", Format::OpenAiChat
}
model_route! {
    /// OpenAI's Responses, with the host's tools run
    responses, "/v1/responses", Format::OpenAiResponses
}

async fn respond(format: Format, app: &App, incoming: Incoming) -> Response {
    match read(app, format, incoming).await {
        Ok((request, share)) => into_response(app.gateway.respond(request).await, share),
        Err(rejection) => refuse(format, &rejection),
    }
}

/// Anthropic's count of tokens, with the host's tools added
#[utoipa::path(
    post, path = "/v1/messages/count_tokens", tag = "gateway", params(Naming), request_body = Foreign,
    responses((status = 200, description = "The vendor's reply", body = Foreign), VendorErrors),
)]
pub(crate) async fn count_tokens(app: AppState, incoming: Incoming) -> Response {
    count(Format::Anthropic, &app, incoming).await
}

/// OpenAI's count of tokens, with the host's tools added
#[utoipa::path(
    post, path = "/v1/responses/input_tokens", tag = "gateway", params(Naming), request_body = Foreign,
    responses((status = 200, description = "The vendor's reply", body = Foreign), VendorErrors),
)]
pub(crate) async fn input_tokens(app: AppState, incoming: Incoming) -> Response {
    count(Format::OpenAiResponses, &app, incoming).await
}

async fn count(format: Format, app: &App, incoming: Incoming) -> Response {
    match read(app, format, incoming).await {
        Ok((request, share)) => into_response(app.gateway.count_tokens(request).await, share),
        Err(rejection) => refuse(format, &rejection),
    }
}

/// List the models that the caller may ask
#[utoipa::path(
    get, path = "/v1/models", operation_id = "list_models", tag = "gateway", params(Naming),
    responses(
        (status = 200, description = "Anthropic's shape with `anthropic-version`, or else OpenAI's", body = Foreign),
        VendorErrors,
    ),
)]
pub(crate) async fn list(app: AppState, parts: Parts) -> Response {
    find(&app, parts, None).await
}

/// Describe one model
#[utoipa::path(
    get, path = "/v1/models/{*model}", operation_id = "describe_model", tag = "gateway",
    params(("model" = String, Path, description = "It may hold slashes"), Naming),
    responses((status = 200, description = "The vendor's reply", body = Foreign), VendorErrors),
)]
pub(crate) async fn describe(app: AppState, model: PathParam, parts: Parts) -> Result<Response, Rejection> {
    Ok(find(&app, parts, Some(&model?.0)).await)
}

async fn find(app: &App, parts: Parts, model: Option<&str>) -> Response {
    // Both vendors have this path, and only Anthropic's clients send this header.
    let format =
        if parts.headers.contains_key("anthropic-version") { Format::Anthropic } else { Format::OpenAiChat };
    match read_head(app, format, parts).await {
        Ok(request) => into_response(app.gateway.models(request, model).await, ()),
        Err(rejection) => refuse(format, &rejection),
    }
}

async fn read_head(app: &App, format: Format, parts: Parts) -> Result<Request, Rejection> {
    let (caller, query) = (auth::caller(app, &parts.headers).await?, parts.uri.query().map(str::to_owned));
    let Named { user, conversation, secrets } = Named::read(&parts.headers, &caller)?;
    let body = toolcell_wire::Request::new(format, Json::default());
    Ok(Request { caller, user, conversation, secrets, headers: parts.headers, query, body })
}

/// Also gives the emptied body, which holds its share of the host's allowance while the loop runs.
async fn read(app: &App, format: Format, incoming: Incoming) -> Result<(Request, JsonBody), Rejection> {
    let (parts, body) = incoming.into_parts();
    let head = read_head(app, format, parts).await?;
    let mut body = JsonBody::read(app, &head.headers, body).await?;
    Ok((Request { body: parse_request(format, &body.take_bytes())?, ..head }, body))
}

pub(crate) fn refuse(format: Format, rejection: &Rejection) -> Response {
    let (status, code) = rejection.status_and_code();
    let reply = Reply::failed(format, Failure::new(status, code, rejection.to_string()));
    (rejection.header(), into_response(reply, ())).into_response()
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
