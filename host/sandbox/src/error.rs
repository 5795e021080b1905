//! Why the sandbox cannot start, and why a component or one of its functions cannot be served.

use std::path::PathBuf;
use std::time::Duration;

use toolcell_engine::Stop;
use toolcell_policy::{format_duration, format_size};

use crate::contract::PROVIDER;

/// Why the sandbox cannot start.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum SandboxError {
    #[error("cannot use {} for compiled code: {source}; set `state` to a directory of your own", path.display())]
    Cache { path: PathBuf, source: std::io::Error },
    /// The system refused threads or memory.
    #[error("cannot start the sandbox: {0}")]
    System(String),
}

/// Why a component cannot be a plugin. Its text may quote the component, so it is untrusted.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it")]
pub enum LoadError {
    /// The build of this program left out a built-in.
    #[error("{0}")]
    Missing(String),
    #[error("it is larger than {}; raise `size` under [compile] if you expect that", format_size(*.0))]
    TooLarge(u64),
    #[error(
        "it is not WebAssembly; `source` must be a .wasm component, not text, an archive or machine code"
    )]
    NotWasm,
    #[error("it is a core WebAssembly module, not a component; build it for the wasm32-wasip2 target")]
    CoreModule,
    #[error(
        "it is an async component, which needs WASI 0.3; this host runs WASI 0.2, so build it for wasm32-wasip2 \
         with no async function, stream or future in its world"
    )]
    Async,
    #[error("it is damaged, or needs something that this host does not enable: {0}")]
    Invalid(String),
    #[error("compiling it took over {}; raise `timeout` under [compile] if you trust it", format_duration(*.0))]
    CompileTimeout(Duration),
    #[error(
        "the compiler stopped on it, most likely at its memory limit of {}; raise `memory` under [compile] if you trust it",
        format_size(*.0)
    )]
    CompilerDied(u64),
    #[error("it imports `{name}`, which this host does not provide; a plugin may import {provided}")]
    UnknownImport { name: String, provided: &'static str },
    #[error("it does not export `{PROVIDER}` but `{0}`; build it with a toolcell SDK of this host's version")]
    OtherContract(String),
    #[error("it exports no function that can be a tool{}", why_no_tools(.0))]
    NoTools(Vec<Skipped>),
    #[error("it exports over {0} functions; split it into several components")]
    TooManyFunctions(usize),
    #[error("it {0} while describing its tools; the log has details")]
    Describe(Stop),
    #[error("it declares a need that is not valid: {0}")]
    BadNeed(String),
    #[error("its compiled code cannot be written or read: {0}; check the `state` directory")]
    Io(#[from] std::io::Error),
}

impl LoadError {
    pub(crate) fn invalid(error: wasmtime::Error) -> Self {
        let text = format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ");
        Self::Invalid(text[..text.floor_char_boundary(500)].to_owned())
    }
}

fn why_no_tools(skipped: &[Skipped]) -> String {
    match skipped.first() {
        Some(Skipped { name, reason }) => format!(". The first, `{name}`, is skipped because {reason}"),
        None => "; build it as a library whose world exports functions, not as a command or an HTTP handler"
            .to_owned(),
    }
}

/// An exported function, or something that a plugin found, that is not a tool. Its text may quote the component, so it is untrusted.
#[derive(Clone, Debug)]
pub struct Skipped {
    /// The name that its tool would have had.
    pub name: String,
    /// Why it has none.
    pub reason: String,
}
