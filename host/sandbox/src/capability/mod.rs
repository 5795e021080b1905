//! What a guest can import: one module for each capability.
//!
//! A module has a `link`, which runs once, and may have a `prepare`, which runs when an instance first needs it. Its grant
//! comes from the plugin's `Access`, and its state is a field of [`PluginState`] or [`InstanceState`].
//!
//! Everything is linked for every guest, because toolchains import more than a plugin uses.
//! Access is decided when the guest tries it.

mod clock;
mod config;
mod dirs;
pub mod environment;
mod footprint;
mod http;
mod key_value;
mod limiter;
mod log;
mod models;
mod sockets;
mod state;
pub mod tape;
mod tools;

use wasmtime::Engine;
use wasmtime::component::Linker;

use self::environment::Use;
pub(crate) use self::footprint::Copies;
pub(crate) use self::state::{InstanceState, PluginState, SharedState};

/// The types and traits of `toolcell:host`.
mod host_interfaces {
    wasmtime::component::bindgen!({
        path: "../../wit/host",
        world: "toolcell:host/imports",
        imports: { default: async | trappable },
        additional_derives: [serde::Serialize, serde::Deserialize],
    });

    pub(super) use self::toolcell::host::{conversation_state, files, output, storage, tools};
}

pub(crate) const PROVIDED: &str = "WASI 0.2 with wasi:http, wasi:keyvalue@0.2.0-draft, \
                                   wasi:config@0.2.0-draft or -rc.1, wasi:logging@0.1.0-draft, \
                                   and toolcell:host@1";

/// The version under which wasmtime-wasi links its interfaces. Earlier 0.2 imports resolve to it.
const WASI: &str = "0.2.12";

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<InstanceState>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    // Some of these replace a stock function with a guarded one.
    linker.allow_shadowing(true);
    for link in [
        config::link,
        dirs::link,
        http::link,
        key_value::link,
        log::link,
        sockets::link,
        tools::link,
        tape::link,
    ] {
        link(&mut linker)?;
    }
    Ok(linker)
}

/// Whether an import is of a package and version that is linked. This only chooses the wording of an error.
pub(crate) fn provides(import: &str) -> bool {
    let (package, version) = (import.split('/').next(), import.rsplit('@').next().unwrap_or_default());
    match package.unwrap_or_default() {
        "wasi:cli" | "wasi:clocks" | "wasi:filesystem" | "wasi:http" | "wasi:io" | "wasi:random"
        | "wasi:sockets" => version.starts_with("0.2.") && !version.contains('-'),
        "wasi:keyvalue" => version == "0.2.0-draft",
        "wasi:config" => matches!(version, "0.2.0-draft" | "0.2.0-rc.1"),
        "wasi:logging" => version == "0.1.0-draft",
        "toolcell:host" => version.starts_with("1."),
        package => package == "toolcell:plugin",
    }
}
