//! `wasi:sockets`: always refused, because a socket would bypass the `http` rules.
//!
//! The WASI context denies sockets too. These replacements put the refusal in the receipt.

use toolcell_policy::{AccessKind, Refusal};
use wasmtime::StoreContextMut;
use wasmtime::component::{Linker, Resource};
use wasmtime_wasi::WasiCtxBuilder;
use wasmtime_wasi::p2::bindings::sockets::ip_name_lookup::ResolveAddressStream;
use wasmtime_wasi::p2::bindings::sockets::network::{ErrorCode, IpAddressFamily};
use wasmtime_wasi::p2::{Network, TcpSocket, UdpSocket};

use super::{InstanceState, WASI};

pub(super) fn prepare(wasi: &mut WasiCtxBuilder) {
    wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false);
}

pub(super) fn link(linker: &mut Linker<InstanceState>) -> wasmtime::Result<()> {
    linker
        .instance(&format!("wasi:sockets/tcp-create-socket@{WASI}"))?
        .func_wrap("create-tcp-socket", |store, (_,): (IpAddressFamily,)| {
            refuse::<TcpSocket>(&store, "a TCP socket")
        })?;
    linker
        .instance(&format!("wasi:sockets/udp-create-socket@{WASI}"))?
        .func_wrap("create-udp-socket", |store, (_,): (IpAddressFamily,)| {
            refuse::<UdpSocket>(&store, "a UDP socket")
        })?;
    linker
        .instance(&format!("wasi:sockets/ip-name-lookup@{WASI}"))?
        .func_wrap("resolve-addresses", |store, (_, _): (Resource<Network>, String)| {
            refuse::<ResolveAddressStream>(&store, "a name lookup")
        })
}

fn refuse<T: 'static>(
    store: &StoreContextMut<'_, InstanceState>,
    what: &str,
) -> wasmtime::Result<(Result<Resource<T>, ErrorCode>,)> {
    let reason = "plugins never get sockets; they can use wasi:http";
    store.data().call.effects.refuse(Refusal::new(AccessKind::Sockets, what, reason));
    Ok((Err(ErrorCode::AccessDenied),))
}
