//! A tool's output, before it takes any API's shape.

use serde::{Deserialize, Serialize};

/// One piece of guest output that the runtime has already escaped, bounded and decoded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Block {
    /// Plain text.
    Text(String),
    /// A picture.
    Image {
        /// The encoding of `data`.
        media_type: ImageType,
        /// The file's bytes.
        data: Vec<u8>,
        /// The width in pixels.
        width: u32,
        /// The height in pixels.
        height: u32,
    },
    /// A PDF document.
    Pdf {
        /// What to call the document.
        title: Option<String>,
        /// The file's bytes.
        data: Vec<u8>,
        /// How many pages it has.
        pages: u32,
    },
    /// Passages found in one source.
    SearchResult {
        /// A URL or other identifier.
        source: String,
        /// What to call the source.
        title: String,
        /// The text that was found.
        passages: Vec<String>,
    },
}

/// The image encodings that the model APIs accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ImageType {
    /// `image/png`
    Png,
    /// `image/jpeg`
    Jpeg,
    /// `image/gif`
    Gif,
    /// `image/webp`
    Webp,
}

impl ImageType {
    /// The media type, such as `image/png`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Png => "image/png",
            Self::Jpeg => "image/jpeg",
            Self::Gif => "image/gif",
            Self::Webp => "image/webp",
        }
    }

    /// The encoding that `media_type` names, ignoring case and parameters.
    pub fn from_media_type(media_type: &str) -> Option<Self> {
        let essence = media_type.split(';').next()?.trim();
        [Self::Png, Self::Jpeg, Self::Gif, Self::Webp]
            .into_iter()
            .find(|known| known.as_str().eq_ignore_ascii_case(essence))
    }
}
