//! The functions whose answer depends on timing. A replay waits until it can give the answer that was recorded.

use wasmtime::Result;
use wasmtime::component::{Linker, Resource, ResourceTable};
use wasmtime_wasi::p2::bindings::io::poll::{Host as _, HostPollable};
use wasmtime_wasi::p2::bindings::io::streams::{self, Host as _, HostInputStream, HostOutputStream};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, DynPollable, Pollable, StreamResult};
use wasmtime_wasi_http::WasiHttpView;
use wasmtime_wasi_http::p2::bindings::http::types::{FutureIncomingResponse, HostFutureIncomingResponse};

use super::Tape;
use crate::capability::{InstanceState, WASI};

pub(in crate::capability) fn link(linker: &mut Linker<InstanceState>) -> Result<()> {
    let mut streams = linker.instance(&format!("wasi:io/streams@{WASI}"))?;
    for (name, waits) in [("[method]input-stream.read", false), ("[method]input-stream.blocking-read", true)]
    {
        streams.func_wrap_async(name, move |mut store, (stream, most)| {
            Box::new(async move {
                let (table, tape) = parts(store.data_mut());
                let read = read(table, tape, stream, most, waits).await;
                for_guest(table, read)
            })
        })?;
    }
    streams.func_wrap_async("[method]output-stream.check-write", |mut store, (stream,)| {
        Box::new(async move {
            let (table, tape) = parts(store.data_mut());
            let room = check_write(table, tape, stream).await;
            for_guest(table, room)
        })
    })?;
    let mut polling = linker.instance(&format!("wasi:io/poll@{WASI}"))?;
    polling.func_wrap_async("poll", |mut store, (all,)| {
        Box::new(async move { Ok((poll(store.data_mut(), all).await?,)) })
    })?;
    polling.func_wrap_async("[method]pollable.ready", |mut store, (pollable,)| {
        Box::new(async move { Ok((is_ready(store.data_mut(), pollable).await?,)) })
    })?;
    let mut http = linker.instance(&format!("wasi:http/types@{WASI}"))?;
    http.func_wrap_async(
        "[method]future-incoming-response.get",
        |mut store, (response,): (Resource<FutureIncomingResponse>,)| {
            Box::new(async move {
                let (table, tape) = parts(store.data_mut());
                match tape.and_then(|tape| tape.replayed("response")) {
                    Some(false) => return Ok((None,)),
                    Some(true) => table.get_mut(&response)?.ready().await,
                    None => {}
                }
                let state = store.data_mut();
                let got = HostFutureIncomingResponse::get(&mut state.http(), response)?;
                state.plugin.tape().inspect(|tape| tape.note("response", &got.is_some()));
                Ok((got,))
            })
        },
    )
}

fn parts(state: &mut InstanceState) -> (&mut ResourceTable, Option<&Tape>) {
    (&mut state.table, state.plugin.tape())
}

fn for_guest<T>(
    table: &mut ResourceTable,
    result: StreamResult<T>,
) -> Result<(Result<T, streams::StreamError>,)> {
    Ok((result.map(Ok).or_else(|error| table.convert_stream_error(error).map(Err))?,))
}

fn again<T: 'static>(resource: &Resource<T>) -> Resource<T> {
    Resource::new_borrow(resource.rep())
}

/// The event is the length, or null for the stream's end or failure.
async fn read(
    table: &mut ResourceTable,
    tape: Option<&Tape>,
    stream: Resource<DynInputStream>,
    most: u64,
    waits: bool,
) -> StreamResult<Vec<u8>> {
    let recorded = tape.and_then(|tape| tape.replayed::<Option<u64>>("read"));
    if let Some(Some(length)) = recorded {
        let (length, mut bytes) = (length.min(most), Vec::new());
        while let left @ 1.. = length - bytes.len() as u64 {
            bytes.extend(table.blocking_read(again(&stream), left).await?);
        }
        return Ok(bytes);
    }
    let read = match waits || recorded.is_some() {
        true => table.blocking_read(stream, most).await,
        false => table.read(stream, most),
    };
    tape.inspect(|tape| tape.note("read", &read.as_ref().map(Vec::len).ok()));
    read
}

async fn check_write(
    table: &mut ResourceTable,
    tape: Option<&Tape>,
    stream: Resource<DynOutputStream>,
) -> StreamResult<u64> {
    match tape.and_then(|tape| tape.replayed::<Option<u64>>("room")) {
        Some(Some(0)) => return Ok(0),
        Some(_) => table.get_mut(&stream)?.ready().await,
        None => {}
    }
    let room = table.check_write(stream);
    tape.inspect(|tape| tape.note("room", &room.as_ref().ok()));
    room
}

async fn poll(state: &mut InstanceState, all: Vec<Resource<DynPollable>>) -> Result<Vec<u32>> {
    let (table, tape) = parts(state);
    let recorded = tape.and_then(|tape| tape.replayed::<Vec<u32>>("poll"));
    if let Some(ready) = recorded.filter(|ready| ready.iter().all(|at| (*at as usize) < all.len())) {
        for at in &ready {
            table.block(again(&all[*at as usize])).await?;
        }
        return Ok(ready);
    }
    let ready = table.poll(all).await?;
    tape.inspect(|tape| tape.note("poll", &ready));
    Ok(ready)
}

async fn is_ready(state: &mut InstanceState, pollable: Resource<DynPollable>) -> Result<bool> {
    let (table, tape) = parts(state);
    match tape.and_then(|tape| tape.replayed("ready")) {
        Some(true) => table.block(pollable).await.map(|()| true),
        Some(false) => Ok(false),
        None => {
            let is_ready = HostPollable::ready(table, pollable).await?;
            tape.inspect(|tape| tape.note("ready", &is_ready));
            Ok(is_ready)
        }
    }
}
