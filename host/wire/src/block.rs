//! A tool's output, before it takes any API's shape.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

/// One piece of guest output that the runtime has already escaped, bounded and decoded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Block {
    /// Plain text.
    Text(String),
    /// A picture: the file's bytes, and its size in pixels.
    Image { media_type: ImageType, data: Vec<u8>, width: u32, height: u32 },
    /// A PDF document: the file's bytes, and how many pages it has.
    Pdf { title: Option<String>, data: Vec<u8>, pages: u32 },
    /// Passages found in one source, which is a URL or other identifier.
    SearchResult { source: String, title: String, passages: Vec<String> },
}

impl Block {
    /// The bytes of an image or a PDF.
    pub fn file(&self) -> Option<&[u8]> {
        match self {
            Self::Image { data, .. } | Self::Pdf { data, .. } => Some(data),
            Self::Text(_) | Self::SearchResult { .. } => None,
        }
    }
}

/// The image encodings that the model APIs accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, EnumString, IntoStaticStr)]
#[strum(ascii_case_insensitive)]
#[expect(missing_docs, reason = "each has its media type")]
pub enum ImageType {
    #[strum(serialize = "image/png")]
    Png,
    #[strum(serialize = "image/jpeg")]
    Jpeg,
    #[strum(serialize = "image/gif")]
    Gif,
    #[strum(serialize = "image/webp")]
    Webp,
}

impl ImageType {
    /// The media type, such as `image/png`.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// The encoding that `media_type` names, ignoring case and parameters.
    pub fn from_media_type(media_type: &str) -> Option<Self> {
        media_type.split(';').next()?.trim().parse().ok()
    }
}
