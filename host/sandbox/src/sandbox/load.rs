//! From a component's bytes to linked code and a manifest.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};
use toolcell_engine::CallContext;
use toolcell_policy::{Access, CompileLimits, Limits};
use wasmtime::component::{Component as Compiled, InstancePre};

use super::Sandbox;
use crate::abi::native::Describe;
use crate::abi::plain::Plain;
use crate::capability::{self, InstanceState, PluginState};
use crate::compile::cache::CheckedCode;
use crate::component::{Component, Exports};
use crate::contract::{Manifest, PROVIDER};
use crate::error::LoadError;
use crate::instance::{Code, Linked};

const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_NEEDS: usize = 64;
const MAX_PATHS: usize = 64;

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
        let compiled = self.compiled(name, &digest, &wasm, limits).await?;
        self.link_and_describe(name, digest, compiled, wasm).await
    }

    /// Loads a native plugin that is part of this program, and was hashed when that was built. The cache trusts `sha256`.
    ///
    /// `unpack` gives its bytes, and is called only if they must be compiled.
    pub async fn load_embedded(
        &self,
        name: &str,
        unpack: impl FnOnce() -> Result<Cow<'static, [u8]>, String> + Send + 'static,
        sha256: &'static str,
    ) -> Result<Component, LoadError> {
        let compiled = match self.cached(sha256).await {
            Some(Ok(compiled)) => compiled,
            _ => {
                let wasm = tokio::task::spawn_blocking(unpack).await.map_err(std::io::Error::other)?;
                let wasm = wasm.map_err(LoadError::Missing)?;
                self.compiled(name, sha256, &wasm, CompileLimits::default()).await?
            }
        };
        self.link_and_describe(name, sha256.to_owned(), compiled, Arc::default()).await
    }

    /// Only a plain component needs its `wasm`, which holds its docs.
    async fn link_and_describe(
        &self,
        name: &str,
        digest: String,
        (compiled, file): (Compiled, CheckedCode),
        wasm: Arc<[u8]>,
    ) -> Result<Component, LoadError> {
        let (instance, is_native) = (self.link(&compiled)?, self.is_native(&compiled)?);
        let code = Code::new(Linked::new(instance, is_native).map_err(LoadError::invalid)?, file);
        let (exports, manifest) = if is_native {
            self.native(name, &digest, &code).await?
        } else {
            let name = name.to_owned();
            let read = tokio::task::spawn_blocking(move || Plain::read(&name, &compiled, &wasm)).await;
            let (plain, manifest) =
                read.map_err(|_| LoadError::Invalid("its types are unreadable".into()))??;
            (Exports::Plain(Arc::new(plain)), manifest)
        };
        Ok(Component {
            digest: format!("sha256:{digest}").into(),
            manifest: Arc::new(manifest),
            code,
            exports,
            bound: None,
        })
    }

    /// Asks the plugin for its manifest, unless that is cached.
    async fn native(
        &self,
        name: &str,
        digest: &str,
        code: &Arc<Code>,
    ) -> Result<(Exports, Manifest), LoadError> {
        let manifest = match self.cache.manifest(digest) {
            Some(manifest) => manifest,
            None => {
                let manifest = self.describe(name, code).await?;
                self.cache.keep_manifest(digest, &manifest)?;
                manifest
            }
        };
        if manifest.needs.len() > MAX_NEEDS {
            return Err(LoadError::BadNeed(format!("a plugin has at most {MAX_NEEDS} needs")));
        }
        let needs = manifest.needs.iter().map(|need| need.to_policy(MAX_PATHS).map_err(LoadError::BadNeed));
        let needs = needs.collect::<Result<_, _>>()?;
        Ok((Exports::Native { needs }, manifest))
    }

    async fn cached(&self, digest: &str) -> Option<wasmtime::Result<(Compiled, CheckedCode)>> {
        let (cache, digest) = (Arc::clone(&self.cache), digest.to_owned());
        tokio::task::spawn_blocking(move || cache.code(&digest)).await.ok().flatten()
    }

    async fn compiled(
        &self,
        name: &str,
        digest: &str,
        wasm: &[u8],
        limits: CompileLimits,
    ) -> Result<(Compiled, CheckedCode), LoadError> {
        if let Some(Ok(component)) = self.cached(digest).await {
            return Ok(component);
        }
        let _permit = self.compiling.acquire().await;
        // Another plugin with the same bytes may have been compiled during the wait.
        if let Some(Ok(component)) = self.cached(digest).await {
            return Ok(component);
        }
        tracing::info!(plugin = name, "compiling; later starts reuse the result");
        let draft = self.cache.draft()?;
        self.compiler
            .compile(wasm, self.layout, limits, draft.file.try_clone()?, self.cache.functions())
            .await?;
        self.cache.keep_code(digest, &draft)?;
        self.cached(digest)
            .await
            .ok_or_else(|| std::io::Error::other("it changed on disk"))?
            .map_err(LoadError::invalid)
    }

    fn link(&self, component: &Compiled) -> Result<InstancePre<InstanceState>, LoadError> {
        let shape = component.component_type();
        self.linker.instantiate_pre(component).map_err(|error| {
            let mut imports = shape.imports(&self.engine).map(|(name, _)| name);
            match imports.find(|name| !capability::provides(name)) {
                Some(name) => LoadError::UnknownImport { name: shown(name), provided: capability::PROVIDED },
                None => LoadError::invalid(error),
            }
        })
    }

    /// A component built for another version of the contract must not pass as plain, with all its grants.
    fn is_native(&self, component: &Compiled) -> Result<bool, LoadError> {
        if component.get_export_index(None, PROVIDER).is_some() {
            return Ok(true);
        }
        let shape = component.component_type();
        let other = shape.exports(&self.engine).find(|(name, _)| name.starts_with("toolcell:plugin/"));
        other.map_or(Ok(false), |(name, _)| Err(LoadError::OtherContract(shown(name))))
    }

    async fn describe(&self, name: &str, code: &Arc<Code>) -> Result<Manifest, LoadError> {
        let limits = Limits { timeout: DESCRIBE_TIMEOUT, memory: 512 << 20, ..Limits::default() };
        let _permit = self.describing.acquire().await;
        let call = Arc::new(CallContext::internal("describe", limits.timeout));
        let plugin = PluginState::new(&self.shared, name, Access::default(), limits, self.environment(&[]));
        self.executor.run(Describe, code, plugin, call, None).await.map_err(LoadError::Describe)
    }
}

fn shown(name: &str) -> String {
    name[..name.floor_char_boundary(200)].to_owned()
}
