//! Bounds on the parts of a request that the host keeps for a guest.
//!
//! wasmtime keeps a method or an authority of any length, once for each request that a guest holds.

use wasmtime::component::Linker;
use wasmtime_wasi_http::WasiHttpView;
use wasmtime_wasi_http::p2::bindings::http::types::{HostOutgoingRequest, Method};

use crate::capability::{InstanceState, WASI};

const MAX_PART_BYTES: usize = 16 << 10;

pub(super) fn link(linker: &mut Linker<InstanceState>) -> wasmtime::Result<()> {
    let is_too_long = |part: &Option<String>| part.as_ref().is_some_and(|part| part.len() > MAX_PART_BYTES);
    let mut types = linker.instance(&format!("wasi:http/types@{WASI}"))?;
    types.func_wrap("[method]outgoing-request.set-method", |mut store, (request, method)| {
        let is_too_long = matches!(&method, Method::Other(name) if name.len() > MAX_PART_BYTES);
        Ok((if is_too_long { Err(()) } else { store.data_mut().http().set_method(request, method)? },))
    })?;
    types.func_wrap("[method]outgoing-request.set-authority", move |mut store, (request, part)| {
        let mut http = store.data_mut().http();
        Ok((if is_too_long(&part) { Err(()) } else { http.set_authority(request, part)? },))
    })?;
    types.func_wrap("[method]outgoing-request.set-path-with-query", move |mut store, (request, part)| {
        let mut http = store.data_mut().http();
        Ok((if is_too_long(&part) { Err(()) } else { http.set_path_with_query(request, part)? },))
    })
}
