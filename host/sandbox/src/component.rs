//! A loaded component: its linked code and its manifest.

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
}

#[derive(Clone)]
pub(crate) enum Exports {
    Native { needs: Vec<Need> },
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

    /// The exported functions that its manifest leaves out.
    pub fn skipped(&self) -> &[Skipped] {
        match &self.exports {
            Exports::Native { .. } => &[],
            Exports::Plain(plain) => &plain.skipped,
        }
    }
}
