//! The errors of fetching, publishing and verifying a component.

use std::path::PathBuf;

use toolcell_policy::{Digest, format_size};

/// Why a component cannot be had, trusted or published.
///
/// It quotes no URL's path or query, and nothing that a server or a helper said but an error's code,
/// since any of those may hold a credential.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each message says it")]
pub enum SourceError {
    #[error("cannot read {}: {source}; correct `source`", path.display())]
    Unreadable { path: PathBuf, source: std::io::Error },
    #[error("there is no built-in `{name}`; {hint}")]
    NoBuiltin { name: String, hint: String },
    #[error("{0}")]
    NotBuilt(String),
    #[error("cannot keep the component in {}: {source}; set `state` to a writable directory", path.display())]
    Cache { path: PathBuf, source: std::io::Error },
    #[error(transparent)]
    CaFile(#[from] toolcell_net::CaFileError),
    #[error("not a registry reference ({0}); write it as oci://registry.example.com/notes:1, in lower case")]
    Reference(String),
    #[error(
        "cannot talk to {server}: {reason}; check the address and the network, or set `ca_file` for a private authority"
    )]
    Network { server: String, reason: String },
    #[error(
        "{server} leads on to plain http, to this machine or in a circle; ask its owner for a direct https address"
    )]
    Misled { server: String },
    #[error("{server} answered {status}{code}; check the source's name, and that it is still published")]
    Status { server: String, status: reqwest::StatusCode, code: String },
    #[error(
        "{registry} refused access{code}, {credentials}; run `docker login {registry}` as a user who has it"
    )]
    Denied { registry: String, credentials: &'static str, code: String },
    #[error("{server} does not answer as a registry does: {what}; check the address")]
    Protocol { server: String, what: &'static str },
    #[error("the component is larger than {}; raise `size` under [compile] to allow it", format_size(*.0))]
    TooLarge(u64),
    #[error("it is not a Wasm artifact with one application/wasm layer; publish it with `toolcell push`")]
    NotAnArtifact,
    #[error("it is not a WebAssembly component; give the .wasm file that `toolcell build` prints")]
    NotAComponent,
    #[error("the bytes received are {found}, not {expected}; they were changed at the source or on the way")]
    Tampered { expected: Digest, found: Digest },
    #[error("it is not signed, and `trusted_keys` requires that; ask its author to run `toolcell sign`")]
    Unsigned,
    #[error(
        "no key in `trusted_keys` signed these bytes; they have another signer, or were changed after signing"
    )]
    Untrusted,
    #[error(
        "it is not an Ed25519 private key without a passphrase; make one with `toolcell sign --new-key FILE`"
    )]
    PrivateKey,
    #[error("it is not one Ed25519 public key; give the author's .pub file, in UTF-8")]
    PublicKey,
}
