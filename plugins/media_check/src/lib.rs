//! Decodes images and PDFs for the host, inside a sandbox.
//!
//! A model's API refuses a whole request over one bad file, and decoders are too large an attack
//! surface to run in the host. Each format's decoder is used directly, because a common front end
//! would hold whole images in memory and forgive a JPEG that is cut short.

mod format;
mod gif;
mod jpeg;
mod measures;
mod pdf;
mod png;
mod refusal;
#[cfg(test)]
mod tests;
mod webp;

use base64::prelude::{BASE64_STANDARD, Engine};
use toolcell_sdk::{Json, plugin, tool};

use crate::format::Format;
use crate::measures::Measures;
use crate::refusal::Refusal;

plugin! { name: "media_check", tools: [check] }

/// Decodes an image or a PDF, to learn whether a model's API would accept it.
///
/// A failure's message completes "It was left out because …", and holds nothing from the file.
#[tool(read_only)]
fn check(
    /// One of `image/png`, `image/jpeg`, `image/gif`, `image/webp` and `application/pdf`.
    media_type: String,
    /// The file, in standard base64.
    data: String,
) -> Result<Json<Measures>, Refusal> {
    let claimed = Format::from_media_type(&media_type).ok_or(Refusal::UnsupportedType)?;
    // `data` is passed by value, so that the text is freed before a decoder needs the memory.
    let bytes = BASE64_STANDARD.decode(data).map_err(|_| Refusal::NotBase64)?;
    let found = Format::from_signature(&bytes);
    if found != Some(claimed) {
        return Err(Refusal::WrongType { claimed, found });
    }
    let measures = match claimed {
        Format::Png => png::check(&bytes),
        Format::Jpeg => jpeg::check(&bytes),
        Format::Gif => gif::check(&bytes),
        Format::WebP => webp::check(&bytes),
        Format::Pdf => pdf::check(&bytes),
    };
    measures.map(Json)
}
