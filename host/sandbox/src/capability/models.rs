//! Requests to the operator's model upstreams, which a guest makes as HTTP to a name that does not exist.
//!
//! The host writes the vendor's request itself. A guest that could write it could use the vendor's tools to
//! reach the web, or read the account's files and stored responses.

use std::sync::Arc;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use serde_json::{Value, json};
use toolcell_engine::{Budgets, CallContext, ModelTokens, NoBudget, Spender};
use toolcell_net::SendError;
use toolcell_policy::{AccessKind, Endpoint, Refusal, Target, Upstream};
use toolcell_wire::{Format, Generation, parse_json};
use wasmtime_wasi_http::WasiBody;

use crate::capability::PluginState;
use crate::capability::environment::RealEnvironment;

pub(crate) const HOST: &str = "models.toolcell.invalid";

const MAX_BYTES: u64 = 32 << 20;

/// A status, and a message that the guest can pass on to the model.
pub type ModelFailure = (StatusCode, String);

/// One request by a guest for text or an image.
#[expect(missing_docs, reason = "as in `GuestRequest`")]
pub struct ModelRequest {
    pub plugin: Arc<PluginState>,
    pub call: Arc<CallContext>,
    pub target: Target,
    pub head: http::request::Parts,
    pub body: Bytes,
}

pub(super) async fn answer(
    plugin: Arc<PluginState>,
    call: Arc<CallContext>,
    target: Target,
    request: Request<WasiBody>,
) -> Response<WasiBody> {
    let ((head, body), environment) = (request.into_parts(), Arc::clone(&plugin.environment));
    let mut request = ModelRequest { plugin, call, target, head, body: Bytes::new() };
    let response = async {
        request.body = request.read(body).await?;
        environment.ask_model(request).await
    };
    let response =
        response.await.unwrap_or_else(|(status, message)| json_response(status, json!({"error": message})));
    response.map(|body| Full::from(body).map_err(|never| match never {}).boxed_unsync())
}

fn bad_gateway(message: impl Into<String>) -> ModelFailure {
    (StatusCode::BAD_GATEWAY, message.into())
}

fn json_response(status: StatusCode, body: Value) -> Response<Vec<u8>> {
    let mut response = Response::new(body.to_string().into_bytes());
    *response.status_mut() = status;
    response
}

/// Counts a request against the budgets. One whose reply never comes is counted by an estimate, as this is dropped.
struct Charge<'a> {
    budgets: &'a Arc<Budgets>,
    call: &'a CallContext,
    /// None once it is counted, or if the upstream did not take it.
    request: Option<Bytes>,
}

impl Charge<'_> {
    fn count(&mut self, reply: &Value) {
        let Some((input, output)) = self.request.take().map(|body| Generation::tokens(&body, reply)) else {
            return;
        };
        self.call.effects.record_model_tokens(ModelTokens { input, output });
        self.budgets.spend(&self.call.requester, Spender::Plugin, ModelTokens { input, output });
    }
}

impl Drop for Charge<'_> {
    fn drop(&mut self) {
        self.count(&Value::Null);
    }
}

impl ModelRequest {
    /// The failure when no upstream answers.
    pub fn unreachable() -> ModelFailure {
        bad_gateway("The model's provider cannot be reached. Try again later.")
    }

    /// What the guest asks for.
    pub fn generation(&self) -> Result<Generation, ModelFailure> {
        let bad_request = |message: String| (StatusCode::BAD_REQUEST, message);
        let generation = match (self.head.method.as_str(), self.head.uri.path()) {
            ("POST", "/v1/text") => Generation::text(&self.body),
            ("POST", "/v1/image") => Generation::image(&self.body),
            _ => return Err(bad_request("The routes are POST /v1/text and POST /v1/image.".into())),
        };
        generation.map_err(|error| bad_request(format!("The request is wrong: {:.300}.", error.to_string())))
    }

    pub(super) async fn send(mut self, real: &RealEnvironment) -> Result<Response<Vec<u8>>, ModelFailure> {
        let generation = self.generation()?;
        // The body can be megabytes, and the model can take minutes.
        self.body = Bytes::new();
        let (access, granted) = (&self.plugin.access, self.plugin.access.models());
        let only_choice = granted.iter().map(String::as_str).find(|name| !name.contains(['*', '?']));
        let choices = || if granted.is_empty() { "none".to_owned() } else { granted.join(", ") };
        let model = generation.model().or(only_choice).ok_or_else(|| {
            let status = if granted.is_empty() { StatusCode::FORBIDDEN } else { StatusCode::BAD_REQUEST };
            (status, format!("Name a model. Those granted are: {}.", choices()))
        })?;
        let (upstream, api) =
            access.check_model(&real.upstreams, model, generation.apis()).map_err(|refusal| {
                let message = format!(
                    "`{model:.128}` cannot be used: {}. Those granted are: {}.",
                    refusal.reason,
                    choices()
                );
                self.call.effects.refuse(refusal);
                (StatusCode::FORBIDDEN, message)
            })?;
        let own_name = upstream.alias(model).unwrap_or(model);
        let (path, body) = generation.write(api, own_name);
        let endpoint = if path == api.path() { Endpoint::Reply } else { Endpoint::Images };
        let url = upstream.url(api, endpoint, own_name, None);
        real.budgets.check(&self.call.requester).await.map_err(|why| self.refuse_over_budget(why))?;
        let reply = self.post(real, upstream, api, &url, body.to_string().into()).await;
        real.budgets.settle(&self.call.requester.caller).await;
        let reply = reply?;
        let empty = || bad_gateway("The model's provider sent a reply with nothing in it. Try again.");
        let mut outcome = generation.outcome(api, &reply).ok_or_else(empty)?;
        outcome["model"] = model.into();
        Ok(json_response(StatusCode::OK, outcome))
    }

    fn refuse(&self, status: StatusCode, reason: &str) -> ModelFailure {
        self.call.effects.refuse(Refusal::new(AccessKind::Models, "a model", reason));
        (status, format!("No model was asked: {reason}."))
    }

    fn refuse_over_budget(&self, why: NoBudget) -> ModelFailure {
        let NoBudget::Spent { what, wait } = why else {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                "The host cannot read the budget. Try again later.".into(),
            );
        };
        let (status, message) = self.refuse(StatusCode::TOO_MANY_REQUESTS, &format!("{what} is spent"));
        (status, format!("{message} Try again in {} s.", wait.as_secs()))
    }

    async fn post(
        &self,
        real: &RealEnvironment,
        upstream: &Upstream,
        api: Format,
        url: &str,
        body: Bytes,
    ) -> Result<Value, ModelFailure> {
        let unreachable = |error: &dyn std::error::Error| {
            tracing::warn!(
                upstream = upstream.name,
                plugin = &*self.plugin.name,
                "a plugin's request to the upstream failed: {error}"
            );
            Self::unreachable()
        };
        let sender = real.client.sender(upstream, &self.call.requester.secrets);
        let sender = sender.map_err(|missing| self.refuse(StatusCode::FORBIDDEN, &missing.to_string()))?;
        let index = self.call.effects.record_request(&self.target);
        let mut charge = Charge { budgets: &real.budgets, call: &self.call, request: Some(body.clone()) };
        let sent = sender.send(upstream, api, Method::POST, url, HeaderMap::new(), body);
        let response =
            tokio::time::timeout(upstream.timeout, sent).await.map_err(|error| unreachable(&error))?;
        charge.request.take_if(|_| !response.as_ref().is_ok_and(|response| response.status().is_success()));
        let response = response.map_err(|error| match error {
            SendError::NoToken(why) if !why.may_pass => self.refuse(StatusCode::FORBIDDEN, &why.to_string()),
            error => unreachable(&error),
        })?;
        let (head, body) = response.into_parts();
        let status = head.status.as_u16();
        self.call.effects.record_status(index, status);
        let body = self.read(body).await?;
        let body = String::from_utf8_lossy(&body);
        let reply = parse_json(sender.mask(&body, !head.status.is_success()).as_bytes()).unwrap_or_default();
        if head.status.is_success() {
            charge.count(&reply);
            return Ok(reply);
        }
        let wait = head.headers.get("retry-after").and_then(|wait| wait.to_str().ok()?.parse::<u32>().ok());
        let advice = match (status, wait) {
            (401 | 403, _) => "The operator's key was refused. Tell the user.".to_owned(),
            (429 | 500.., Some(seconds)) => format!("Try again in {seconds} s."),
            (429 | 500.., None) => "Try again in a moment.".to_owned(),
            _ => "Change the request, or go on without it.".to_owned(),
        };
        let said = reply["error"]["message"].as_str().unwrap_or_default();
        Err(bad_gateway(format!("The model's provider answered {status}: {said:.1000}\n{advice}")))
    }

    /// Reads a whole body. Bodies in both directions count against the call's `http_bytes`.
    async fn read<B>(&self, body: B) -> Result<Bytes, ModelFailure>
    where
        B: http_body::Body<Data = Bytes, Error: Into<Box<dyn std::error::Error + Send + Sync>>>,
    {
        let (mut body, mut whole) = (std::pin::pin!(Limited::new(body, MAX_BYTES as usize)), Vec::new());
        while let Some(frame) = body.frame().await {
            let broken = |_| bad_gateway("The request or its reply was cut short, or is over 32 MiB.");
            let data = frame.map_err(broken)?.into_data().unwrap_or_default();
            if !self.plugin.count_http_bytes(&self.call, &self.target, data.len()) {
                let message = "The request and its reply are too large. Ask for less.";
                return Err((StatusCode::FORBIDDEN, message.to_owned()));
            }
            whole.extend_from_slice(&data);
        }
        Ok(whole.into())
    }
}
