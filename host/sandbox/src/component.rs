//! A loaded component: its linked code and its manifest.

use std::collections::HashMap;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use toolcell_policy::Need;

use crate::abi::plain::Plain;
use crate::contract::Manifest;
use crate::error::Skipped;
use crate::instance::Code;

/// A plugin's linked code, with its manifest.
#[derive(Clone)]
pub struct Component {
    pub(crate) digest: Arc<str>,
    pub(crate) manifest: Arc<Manifest>,
    pub(crate) code: Arc<Code>,
    pub(crate) exports: Exports,
    /// Set once it has found its tools.
    pub(crate) bound: Option<Arc<Bound>>,
}

#[derive(Clone)]
pub(crate) enum Exports {
    Native { needs: Vec<Need> },
    Plain(Arc<Plain>),
}

/// What a component keeps of the tools that it found, beside their definitions.
pub(crate) struct Bound {
    pub(crate) key: toolcell_policy::Digest,
    /// By the name that a tool is served under.
    pub(crate) tools: HashMap<String, Binding>,
    pub(crate) skipped: Vec<Skipped>,
}

pub(crate) struct Binding {
    /// The plugin's own name for the tool.
    pub(crate) name: String,
    pub(crate) json: String,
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

    /// The needs that it declares, or None for a plain component, which cannot declare any.
    pub fn needs(&self) -> Option<&[Need]> {
        match &self.exports {
            Exports::Native { needs } => Some(needs),
            Exports::Plain(_) => None,
        }
    }

    /// What it says of itself and its tools, unchecked.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Whether it knows nothing of this host, so that its manifest was made from its WIT types.
    pub fn is_plain(&self) -> bool {
        matches!(self.exports, Exports::Plain(_))
    }

    /// The exported functions, or the things that it found, which its manifest leaves out.
    pub fn skipped(&self) -> &[Skipped] {
        match &self.exports {
            Exports::Native { .. } => self.bound.as_ref().map_or(&[], |bound| &bound.skipped),
            Exports::Plain(plain) => &plain.skipped,
        }
    }
}
