//! Ed25519 signatures in a component's first section, in the format of `wasmsign2`.

use toolcell_net::tidy_pem;
use toolcell_policy::TrustedKey;
use wasmsign2::{KeyPair, Module, PublicKey, SecretKey};

use crate::artifact::outline;
use crate::{Result, SourceError};

/// An author's private key.
pub struct SigningKey(SecretKey);

impl SigningKey {
    /// Makes a new key from the system's randomness.
    pub fn generate() -> Self {
        Self(KeyPair::generate().sk)
    }

    /// Reads a key file: PEM, DER, OpenSSH's or `wasmsign2`'s own.
    pub fn read(bytes: &[u8]) -> Result<Self> {
        let key = SecretKey::from_any(bytes).or_else(|_| SecretKey::from_any(tidy_pem(bytes).as_bytes()));
        key.map(Self).map_err(|_| SourceError::PrivateKey)
    }

    /// The private key, as PEM.
    pub fn to_secret_pem(&self) -> String {
        self.0.to_pem()
    }

    /// The public key, which an operator lists in `trusted_keys`.
    pub fn public_key(&self) -> TrustedKey {
        TrustedKey(*self.0.sk.public_key())
    }

    /// `wasm` with this key's signature, in place of any other.
    pub fn sign(&self, wasm: &[u8]) -> Result<Vec<u8>> {
        outline(wasm)?;
        let mut signed = Vec::new();
        Module::deserialize(&mut &*wasm)
            .and_then(|module| self.0.sign(module, None)?.serialize(&mut signed))
            .map_err(|_| SourceError::NotAComponent)?;
        Ok(signed)
    }
}

/// Reads a public key file, in the same formats as a private one.
pub fn read_public_key(bytes: &[u8]) -> Result<TrustedKey> {
    let text = tidy_pem(bytes);
    // The library would take the first of several, and say nothing.
    let keys = text.lines().filter(|line| line.starts_with("ssh-ed25519") || line.starts_with("-----BEGIN"));
    if keys.count() > 1 {
        return Err(SourceError::PublicKey);
    }
    let key = PublicKey::from_any(bytes).or_else(|_| PublicKey::from_any(text.as_bytes()));
    key.ok().map(|key| TrustedKey(*key.pk)).or_else(|| text.parse().ok()).ok_or(SourceError::PublicKey)
}

/// Whether `wasm` carries a signature, whoever made it and whether or not it holds.
pub fn is_signed(wasm: &[u8]) -> bool {
    let first = wasmparser::Parser::new(0).parse_all(wasm).nth(1);
    matches!(first, Some(Ok(wasmparser::Payload::CustomSection(section))) if section.name() == "signature")
}

/// The one of `keys` that signed all of `wasm`. With no keys, no signature is needed.
pub fn verify(wasm: &[u8], keys: &[TrustedKey]) -> Result<Option<TrustedKey>> {
    if keys.is_empty() {
        return Ok(None);
    }
    // The structure is checked first: the library allocates whatever length a section claims, and its signature
    // does not cover the header.
    outline(wasm)?;
    if !is_signed(wasm) {
        return Err(SourceError::Unsigned);
    }
    let has_signed = |key: &&TrustedKey| {
        const ED25519: u8 = 1;
        let key = PublicKey::from_bytes(&[&[ED25519][..], &key.0].concat());
        key.is_ok_and(|key| key.verify(&mut &*wasm, None).is_ok())
    };
    keys.iter().find(has_signed).map(|key| Some(*key)).ok_or(SourceError::Untrusted)
}
