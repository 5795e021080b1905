//! The guest's environment while a case runs: mocks in place of the network and models. It opens no connection.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, ready};
use futures::{FutureExt, StreamExt, stream};
use http::{HeaderMap, Request, Response, StatusCode};
use http_body::{Body, Frame};
use http_body_util::{BodyExt, StreamBody};
use parking_lot::Mutex;
use toolcell_engine::{CallContext, escape_hidden};
use toolcell_policy::{Access, Reach, Refusal, Target};
use toolcell_sandbox::environment::{
    Environment, GuestLog, GuestRequest, HttpBody, HttpError, Metered, ModelFailure, ModelRequest, Use,
};
use toolcell_sandbox::tape::{HTTP_ERRORS, NO_REPLY, Tape};
use toolcell_store::KeyValue;
use toolcell_wire::Format;

use crate::cases::{Mock, shown};

const MAX_USES: usize = 1000;

/// One case's clock, mocks and storage, and what the guest did with them.
pub(super) struct TestEnv {
    pub(super) now: Duration,
    pub(super) tape: Option<Arc<Tape>>,
    pub(super) is_in_order: bool,
    pub(super) storage: Arc<dyn KeyValue>,
    pub(super) activity: Mutex<Activity>,
}

#[derive(Default)]
pub(super) struct Activity {
    /// The guest's log, escaped for printing.
    pub(super) log: Vec<String>,
    pub(super) uses: Vec<Use>,
    /// The mocks that have not answered yet.
    pub(super) mocks: Vec<Mock>,
    /// The first request that no mock answered. Later ones are not kept, since they follow from its failure.
    pub(super) unmatched: Option<String>,
}

impl TestEnv {
    /// Describes the request that no mock answered, or else the mocks that no request used.
    pub(super) fn mock_failures(&self) -> Vec<String> {
        let activity = self.activity.lock();
        let unused =
            |mock: &Mock| format!("http: the mock at {} was never used: {}", mock.place, shown(&mock.target));
        match &activity.unmatched {
            Some(failure) => vec![failure.clone()],
            None => activity.mocks.iter().map(unused).collect(),
        }
    }

    /// Takes the next mock, if the request matches it.
    fn next_mock(&self, target: &Target, headers: &HeaderMap, body: &[u8]) -> Option<Mock> {
        let (mut activity, request) = (self.activity.lock(), shown(target));
        let fits = |mock: &Mock| !self.is_in_order && mock.mismatch(target, headers, body).is_none();
        let at = activity.mocks.iter().position(fits).unwrap_or(0);
        let failure = match activity.mocks.get(at) {
            Some(mock) => {
                let Some(mismatch) = mock.mismatch(target, headers, body) else {
                    return Some(activity.mocks.remove(at));
                };
                format!("http: {request} does not match the next mock, at {}: {mismatch}", mock.place)
            }
            None => format!("http: no mock is left for {request}; add a [[case.http]] for it"),
        };
        activity.unmatched.get_or_insert(failure);
        None
    }

    /// A request that no mock answers looks like a refused connection to the guest.
    async fn answer(
        &self,
        exchange: Arc<GuestRequest>,
        request: Request<HttpBody>,
    ) -> Result<Response<HttpBody>, HttpError> {
        let GuestRequest { plugin, call, target, reach, index, .. } = &*exchange;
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
        let Mock { response, error, .. } =
            self.next_mock(target, &head.headers, &sent).ok_or(HttpError::ConnectionRefused)?;
        let Some(response) = response else { return Err(fail(error.unwrap_or(NO_REPLY)).await) };
        call.effects.record_status(*index, response.status().as_u16());
        if !exchange.count(response.body().len()) {
            return Err(HttpError::HttpResponseBodySize(None));
        }
        Ok(response.map(|body| {
            let data = stream::iter((!body.is_empty()).then(|| Ok(Frame::data(body.into()))));
            StreamBody::new(data.chain(stream::iter(error).then(|error| fail(error).map(Err)))).boxed_unsync()
        }))
    }

    fn answer_for_model(&self, request: &ModelRequest) -> Result<Response<Vec<u8>>, ModelFailure> {
        let (generation, effects) = (request.generation()?, &request.call.effects);
        let model = generation.model().unwrap_or("a model");
        if let Err(refusal) = check_model(&request.plugin.access, model, generation.apis()) {
            let message = format!("No model can be used: {}.", refusal.reason);
            effects.refuse(refusal);
            return Err((StatusCode::FORBIDDEN, message));
        }
        self.observe(&|| Use::Models);
        let index = effects.record_request(&request.target);
        let response = self.next_mock(&request.target, &request.head.headers, &request.body);
        let response = response.and_then(|mock| mock.response).ok_or_else(ModelRequest::unreachable)?;
        effects.record_status(index, response.status().as_u16());
        Ok(response)
    }
}

async fn fail(error: &str) -> HttpError {
    match HTTP_ERRORS.iter().find(|(name, _)| *name == error) {
        Some((_, make)) => make(),
        None => std::future::pending().await,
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
        exchange: Arc<GuestRequest>,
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
        self.activity.lock().log.extend(lines.chain(dropped));
    }

    fn fixed_time(&self) -> Option<Duration> {
        Some(self.now)
    }

    fn tape(&self) -> Option<Arc<Tape>> {
        self.tape.clone()
    }

    fn observe(&self, used: &dyn Fn() -> Use) {
        let (uses, used) = (&mut self.activity.lock().uses, used());
        if uses.len() < MAX_USES && !uses.contains(&used) {
            uses.push(used);
        }
    }
}
