//! Replacements for the functions of wasmtime's `wasi:http` that leak a resource or lose information.

use wasmtime::component::{Linker, Resource};
use wasmtime_wasi_http::p2::HttpResult;
use wasmtime_wasi_http::p2::bindings::http::outgoing_handler::Host as _;
use wasmtime_wasi_http::p2::bindings::http::types::{
    ErrorCode, FutureIncomingResponse, HostOutgoingBody, IoError, OutgoingBody, OutgoingRequest,
    RequestOptions, Trailers,
};
use wasmtime_wasi_http::{Error, WasiHttpView};

use crate::capability::{InstanceState, WASI};

pub(super) fn link(linker: &mut Linker<InstanceState>) -> wasmtime::Result<()> {
    let mut handler = linker.instance(&format!("wasi:http/outgoing-handler@{WASI}"))?;
    handler.func_wrap("handle", |mut store, (request, options)| {
        Ok((for_guest(handle(store.data_mut(), request, options))?,))
    })?;
    let mut types = linker.instance(&format!("wasi:http/types@{WASI}"))?;
    types.func_wrap("[static]outgoing-body.finish", |mut store, (body, trailers)| {
        Ok((for_guest(finish(store.data_mut(), body, trailers))?,))
    })?;
    types.func_wrap("http-error-code", |store, (error,): (Resource<IoError>,)| {
        Ok((error_code(store.data().table.get(&error)?),))
    })
}

/// wasmtime's `handle` fails on a request with no path, and never frees the options.
fn handle(
    state: &mut InstanceState,
    request: Resource<OutgoingRequest>,
    options: Option<Resource<RequestOptions>>,
) -> HttpResult<Resource<FutureIncomingResponse>> {
    state.table.get_mut(&request)?.path_with_query.get_or_insert_default();
    let pending =
        state.http().handle(request, options.as_ref().map(|owned| Resource::new_borrow(owned.rep())));
    options.map(|owned| state.table.delete(owned)).transpose()?;
    pending
}

/// Ends every finished body with trailers, which `Metered` looks for. In wasmtime, the body of a
/// call that was stopped would otherwise look the same as a finished one.
fn finish(
    state: &mut InstanceState,
    body: Resource<OutgoingBody>,
    trailers: Option<Resource<Trailers>>,
) -> HttpResult<()> {
    let trailers = trailers.map_or_else(|| state.table.push(Trailers::default()), Ok)?;
    HostOutgoingBody::finish(&mut state.http(), body, Some(trailers))
}

/// wasmtime's `http-error-code` finds no code in the error of a response's body.
fn error_code(error: &IoError) -> Option<ErrorCode> {
    match error.downcast_ref::<Error>() {
        Some(Error::HttpResponseBodySize(size)) => Some(ErrorCode::HttpResponseBodySize(*size)),
        Some(Error::ConnectionReadTimeout) => Some(ErrorCode::ConnectionReadTimeout),
        Some(_) => Some(ErrorCode::HttpResponseIncomplete),
        None => error.downcast_ref().cloned(),
    }
}

/// The outer error traps; the guest sees the inner one.
fn for_guest<T>(result: HttpResult<T>) -> wasmtime::Result<Result<T, ErrorCode>> {
    result.map(Ok).or_else(|error| error.downcast().map(Err))
}
