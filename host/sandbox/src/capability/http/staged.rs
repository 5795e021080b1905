//! An allowed request in a test case, which a mock answers. Nothing here connects.

use std::sync::Arc;

use http::{Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use toolcell_policy::Reach;
use toolcell_policy::trial::Use;
use wasmtime_wasi_http::{Error, WasiBody};

use super::body::Metered;
use super::exchange::Exchange;
use crate::stage::Stage;

impl Exchange {
    pub(super) async fn rehearse(
        self: Arc<Self>,
        stage: Arc<Stage>,
        request: Request<WasiBody>,
        reach: Reach,
    ) -> Result<Response<WasiBody>, Error> {
        // The one name whose address is known without a lookup.
        if reach == Reach::Public && self.target.is_localhost() {
            self.trail.refuse(self.scope.access.refuse_address(&self.target));
            return Err(Error::DestinationIpProhibited);
        }
        stage.note(Use::Http(self.target.clone()));
        let (head, body) = request.into_parts();
        let (mut body, mut sent) = (Metered::new(body, Arc::clone(&self)), Vec::new());
        while !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            sent.extend(frame?.into_data().unwrap_or_default());
        }
        let response =
            stage.mocks.answer(&self.target, &head.headers, &sent).ok_or(Error::ConnectionRefused)?;
        self.trail.record_status(self.index, response.status().as_u16());
        if !self.count(response.body().len()) {
            return Err(Error::HttpResponseBodySize(None));
        }
        Ok(response.map(|body| Full::from(body).map_err(|never| match never {}).boxed_unsync()))
    }
}
