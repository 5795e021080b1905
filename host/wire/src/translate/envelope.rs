//! What a client gets as the signature of another API's reasoning.
//!
//! A client can forge one, and gains nothing by that: the issuer checks the signature inside.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use super::Target;
use crate::Format;
use crate::form::Seal;
use crate::json::json_text;
use crate::text::hashed;

const PREFIX: &str = "toolcell1.";

#[derive(Serialize, Deserialize)]
pub(crate) struct Envelope {
    issuer: String,
    format: Format,
    seal: Seal,
}

impl Envelope {
    /// Names an upstream without telling clients what the operator calls it.
    pub(crate) fn issuer(upstream: &str) -> String {
        hashed(upstream)[..16].to_owned()
    }

    pub(crate) fn wrap(issuer: &str, format: Format, seal: &Seal) -> String {
        let envelope = Self { issuer: issuer.to_owned(), format, seal: seal.clone() };
        [PREFIX, &BASE64_URL_SAFE_NO_PAD.encode(json_text(&envelope, 128))].concat()
    }

    pub(super) fn is_one(opaque: &str) -> bool {
        opaque.starts_with(PREFIX)
    }

    /// The seal in `opaque`, if `target` issued it and can take its reasoning back by it.
    pub(super) fn unwrap(opaque: &str, target: Target<'_>) -> Option<Seal> {
        let json = BASE64_URL_SAFE_NO_PAD.decode(opaque.strip_prefix(PREFIX)?).ok()?;
        let Self { issuer, format, seal } = serde_json::from_slice(&json).ok()?;
        let fits = match seal {
            Seal::None => false,
            Seal::Signature(_) | Seal::Redacted(_) => format == Format::Anthropic,
            Seal::Content | Seal::Reasoning => format == Format::OpenAiChat,
        };
        (fits && format == target.format && issuer == Self::issuer(target.name)).then_some(seal)
    }
}
