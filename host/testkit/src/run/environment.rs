//! What stands in for the outside world while a case runs. Nothing here connects to anything.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, ready};
use http::{Request, Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use toolcell_engine::{CallContext, escape_hidden};
use toolcell_policy::{Access, Reach, Refusal};
use toolcell_sandbox::environment::{
    Environment, Exchange, GuestLog, HttpBody, HttpError, Metered, ModelFailure, ModelRequest, Use,
};
use toolcell_store::KeyValue;
use toolcell_wire::Format;

use super::script::Script;

const MAX_USES: usize = 1000;

/// One case's clock, mocks and storage, and what the guest did with them.
pub(super) struct TestEnv {
    pub(super) now: Duration,
    pub(super) script: Script,
    pub(super) storage: Arc<dyn KeyValue>,
    /// Safe to print.
    pub(super) log: Mutex<Vec<String>>,
    pub(super) uses: Mutex<Vec<Use>>,
}

impl TestEnv {
    /// A request that no mock answers looks like a refused connection to the guest.
    async fn answer(
        &self,
        exchange: Arc<Exchange>,
        request: Request<HttpBody>,
    ) -> Result<Response<HttpBody>, HttpError> {
        let Exchange { plugin, call, target, reach, index, .. } = &*exchange;
        // `localhost` is the one name whose address is known without a lookup.
        if *reach == Reach::Public && target.is_localhost() {
            call.effects.refuse(plugin.access.refuse_address(target));
            return Err(HttpError::DestinationIpProhibited);
        }
        self.observe(&|| Use::Http(target.clone()));
        let (head, body) = request.into_parts();
        let (mut body, mut sent) = (Metered::new(body, Arc::clone(&exchange)), Vec::new());
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            sent.extend(frame?.into_data().unwrap_or_default());
        }
        let response =
            self.script.answer(target, &head.headers, &sent).ok_or(HttpError::ConnectionRefused)?;
        call.effects.record_status(*index, response.status().as_u16());
        if !exchange.count(response.body().len()) {
            return Err(HttpError::HttpResponseBodySize(None));
        }
        Ok(response.map(|body| Full::from(body).map_err(|never| match never {}).boxed_unsync()))
    }

    fn answer_for_model(&self, request: &ModelRequest) -> Result<Response<Vec<u8>>, ModelFailure> {
        let (generation, effects) = (request.generation()?, &request.call.effects);
        if let Err(refusal) =
            check_model(&request.plugin.access, generation.model().unwrap_or("a model"), generation.apis())
        {
            let message = format!("No model can be used: {}.", refusal.reason);
            effects.refuse(refusal);
            return Err((StatusCode::FORBIDDEN, message));
        }
        self.observe(&|| Use::Models);
        let index = effects.record_request(&request.target);
        let response = self.script.answer(&request.target, &request.head.headers, &request.body);
        let response = response.ok_or_else(ModelRequest::unreachable)?;
        effects.record_status(index, response.status().as_u16());
        Ok(response)
    }
}

/// A case has no upstreams, and grants every model or none.
fn check_model(access: &Access, model: &str, apis: &[Format]) -> Result<(), Refusal> {
    if access.models().is_empty() { access.check_model(&[], model, apis).map(drop) } else { Ok(()) }
}

impl Environment for TestEnv {
    fn storage(&self) -> Arc<dyn KeyValue> {
        Arc::clone(&self.storage)
    }

    fn send(
        &self,
        exchange: Arc<Exchange>,
        request: Request<HttpBody>,
    ) -> BoxFuture<'_, Result<Response<HttpBody>, HttpError>> {
        Box::pin(self.answer(exchange, request))
    }

    fn check_model(&self, access: &Access, model: &str) -> Result<(), Refusal> {
        check_model(access, model, &Format::ALL)
    }

    fn ask_model(&self, request: ModelRequest) -> BoxFuture<'_, Result<Response<Vec<u8>>, ModelFailure>> {
        Box::pin(ready(self.answer_for_model(&request)))
    }

    fn log(&self, _: &str, _: &CallContext, log: &GuestLog) {
        let lines = log.lines().map(|(channel, line)| {
            let channel = format!("{channel:?}").to_lowercase();
            format!("{channel}: {}", escape_hidden(&String::from_utf8_lossy(line)))
        });
        let dropped = (log.dropped > 0).then(|| format!("host: {} more bytes were dropped", log.dropped));
        self.log.lock().extend(lines.chain(dropped));
    }

    fn fixed_time(&self) -> Option<Duration> {
        Some(self.now)
    }

    fn observe(&self, used: &dyn Fn() -> Use) {
        let (mut uses, used) = (self.uses.lock(), used());
        if uses.len() < MAX_USES && !uses.contains(&used) {
            uses.push(used);
        }
    }
}
