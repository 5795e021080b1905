//! From a component's bytes to linked code and a manifest.

use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use toolcell_policy::{Access, CompileLimits, Limits, Need, format_duration, format_size};
use wasmtime::Store;
use wasmtime::component::InstancePre;

use crate::admission::Slot;
use crate::contract::{Guest, GuestPre, Manifest, PROVIDER};
use crate::plain::{Plain, Skipped};
use crate::plugin::Scope;
use crate::run::{Job, Stop, run};
use crate::sandbox::Sandbox;
use crate::state::State;

const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(5);
pub(crate) const MAX_MANIFEST_BYTES: u64 = 4 << 20;
const MAX_NEEDS: usize = 64;

/// Why a component cannot be a plugin. Its text may quote the component, so it is untrusted.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages say it")]
pub enum LoadError {
    #[error("it is larger than {}; raise `size` under [compile] if you expect that", format_size(*.0))]
    TooLarge(u64),
    #[error(
        "it is not WebAssembly; `source` must be a .wasm component, not text, an archive or machine code"
    )]
    NotWasm,
    #[error("it is a core WebAssembly module, not a component; build it for the wasm32-wasip2 target")]
    CoreModule,
    #[error("it is damaged, or needs something that this host does not enable: {0}")]
    Invalid(String),
    #[error("compiling it took over {}; raise `timeout` under [compile] if you trust it", format_duration(*.0))]
    CompileTimeout(Duration),
    #[error(
        "the compiler stopped on it, most likely at its memory limit of {}; raise `memory` under [compile] if you trust it",
        format_size(*.0)
    )]
    CompilerDied(u64),
    #[error(
        "it imports `{0}`, which this host does not provide; a plugin may import {provided}",
        provided = crate::capability::PROVIDED
    )]
    UnknownImport(String),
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

/// A plugin's linked code, with its manifest.
#[derive(Clone)]
pub struct Component {
    digest: Arc<str>,
    manifest: Arc<Manifest>,
    pub(crate) exports: Exports,
}

#[derive(Clone)]
pub(crate) enum Exports {
    Native { code: GuestPre<State>, needs: Vec<Need> },
    Plain(Arc<Plain>),
}

impl Component {
    /// `sha256:` and the hash of its bytes.
    pub fn digest(&self) -> &Arc<str> {
        &self.digest
    }

    /// The digest that `wasm` would have.
    pub fn digest_of(wasm: &[u8]) -> String {
        format!("sha256:{}", hex::encode(Sha256::digest(wasm)))
    }

    /// What it declares. None if it is plain.
    pub fn needs(&self) -> Option<&[Need]> {
        match &self.exports {
            Exports::Native { needs, .. } => Some(needs),
            Exports::Plain(_) => None,
        }
    }

    /// Unchecked.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Whether it knows nothing of this host, so that its manifest was made from its WIT types.
    pub fn is_plain(&self) -> bool {
        matches!(self.exports, Exports::Plain(_))
    }

    /// The exported functions that its manifest leaves out.
    pub fn skipped(&self) -> &[Skipped] {
        match &self.exports {
            Exports::Native { .. } => &[],
            Exports::Plain(plain) => &plain.skipped,
        }
    }
}

impl Sandbox {
    /// Compiles `wasm` unless it is cached, links it, and finds its manifest.
    pub async fn load(
        &self,
        name: &str,
        wasm: Arc<[u8]>,
        limits: CompileLimits,
    ) -> Result<Component, LoadError> {
        match *wasm {
            _ if wasm.len() as u64 > limits.size => return Err(LoadError::TooLarge(limits.size)),
            [0, b'a', b's', b'm', 1, 0, 0, 0, ..] => return Err(LoadError::CoreModule),
            [0, b'a', b's', b'm', ..] => {}
            _ => return Err(LoadError::NotWasm),
        }
        let digest = hex::encode(Sha256::digest(&wasm));
        let code = self.link(&self.compiled(name, &digest, Arc::clone(&wasm), limits).await?)?;
        let (exports, manifest) = if self.is_native(code.component())? {
            self.native(name, &digest, code).await?
        } else {
            let name = name.to_owned();
            let read = tokio::task::spawn_blocking(move || Plain::read(&name, code, &wasm)).await;
            let (plain, manifest) =
                read.map_err(|_| LoadError::Invalid("its types are unreadable".into()))??;
            (Exports::Plain(Arc::new(plain)), manifest)
        };
        Ok(Component { digest: format!("sha256:{digest}").into(), manifest: Arc::new(manifest), exports })
    }

    /// Asks the plugin for its manifest, unless that is cached.
    async fn native(
        &self,
        name: &str,
        digest: &str,
        code: InstancePre<State>,
    ) -> Result<(Exports, Manifest), LoadError> {
        let code = GuestPre::new(code).map_err(LoadError::invalid)?;
        let manifest = match self.cache.manifest(digest) {
            Some(manifest) => manifest,
            None => {
                let manifest = self.describe(name, &code).await?;
                self.cache.keep_manifest(digest, &manifest)?;
                manifest
            }
        };
        if manifest.needs.len() > MAX_NEEDS {
            return Err(LoadError::BadNeed(format!("a plugin has at most {MAX_NEEDS} needs")));
        }
        let needs = manifest.needs.iter().map(|need| need.to_policy().map_err(LoadError::BadNeed));
        let needs = needs.collect::<Result<_, _>>()?;
        Ok((Exports::Native { code, needs }, manifest))
    }

    async fn compiled(
        &self,
        name: &str,
        digest: &str,
        wasm: Arc<[u8]>,
        limits: CompileLimits,
    ) -> Result<wasmtime::component::Component, LoadError> {
        let cached = || {
            let (cache, digest) = (Arc::clone(&self.cache), digest.to_owned());
            async { tokio::task::spawn_blocking(move || cache.code(&digest)).await.ok().flatten() }
        };
        if let Some(Ok(component)) = cached().await {
            return Ok(component);
        }
        let _turn = self.compiling.acquire().await;
        // Another plugin with the same bytes may have had the turn before.
        if let Some(Ok(component)) = cached().await {
            return Ok(component);
        }
        tracing::info!(plugin = name, "compiling; later starts reuse the result");
        let draft = self.cache.draft()?;
        self.compiler.compile(wasm, self.layout, limits, draft.file.try_clone()?).await?;
        self.cache.keep_code(digest, &draft)?;
        cached().await.ok_or_else(|| std::io::Error::other("it changed on disk"))?.map_err(LoadError::invalid)
    }

    fn link(&self, component: &wasmtime::component::Component) -> Result<InstancePre<State>, LoadError> {
        let shape = component.component_type();
        self.linker.instantiate_pre(component).map_err(|error| {
            let mut imports = shape.imports(&self.engine).map(|(name, _)| name);
            match imports.find(|name| !crate::capability::provides(name)) {
                Some(name) => LoadError::UnknownImport(shown(name)),
                None => LoadError::invalid(error),
            }
        })
    }

    /// One built for another version of the contract must not pass as plain, with all its grants.
    fn is_native(&self, component: &wasmtime::component::Component) -> Result<bool, LoadError> {
        if component.get_export_index(None, PROVIDER).is_some() {
            return Ok(true);
        }
        let shape = component.component_type();
        let other = shape.exports(&self.engine).find(|(name, _)| name.starts_with("toolcell:plugin/"));
        other.map_or(Ok(false), |(name, _)| Err(LoadError::OtherContract(shown(name))))
    }

    async fn describe(&self, name: &str, code: &GuestPre<State>) -> Result<Manifest, LoadError> {
        let limits = Limits { timeout: DESCRIBE_TIMEOUT, memory: 512 << 20, ..Limits::default() };
        let slot = Slot::wait_for(&self.loading_slots).await;
        let scope = Scope::new(&self.host, name, Access::default(), limits, None);
        let state = State::new(scope, String::new(), "describe".into());
        run(code, state, &slot, Describe).await.outcome.map_err(LoadError::Describe)
    }
}

fn shown(name: &str) -> String {
    name[..name.floor_char_boundary(200)].to_owned()
}

struct Describe;

impl Job for Describe {
    type Code = GuestPre<State>;
    type Output = Manifest;

    fn max_copy(&self, _: &Scope) -> u64 {
        MAX_MANIFEST_BYTES
    }

    async fn run(self, guest: &Guest, store: &mut Store<State>) -> wasmtime::Result<Manifest> {
        guest.toolcell_plugin_provider().call_describe(store).await
    }
}
