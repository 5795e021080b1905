//! The parts of a result.

use crate::bindings::types;

/// One part of a result. The host checks each part, and leaves out what the model's API would refuse.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Content {
    /// Plain text.
    Text(String),
    /// A JPEG, PNG, GIF or WebP image.
    #[non_exhaustive]
    Image {
        /// Such as `image/png`.
        media_type: String,
        /// The file's bytes.
        data: Vec<u8>,
    },
    /// A PDF, or UTF-8 text under a `text/*` type.
    #[non_exhaustive]
    Document {
        /// Such as `application/pdf`.
        media_type: String,
        /// The file's bytes.
        data: Vec<u8>,
        /// A file name or a caption. Empty if it has none.
        title: String,
    },
    /// Passages from one source, which a model can cite.
    #[non_exhaustive]
    SearchResult {
        /// A URL or another stable name for the source.
        source: String,
        /// The source's title.
        title: String,
        /// Text from the source.
        passages: Vec<String>,
    },
}

impl Content {
    /// Plain text.
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(text.into())
    }

    /// A JPEG, PNG, GIF or WebP image.
    pub fn image(media_type: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        Self::Image { media_type: media_type.into(), data: data.into() }
    }

    /// A PDF, or UTF-8 text under a `text/*` type. The title may be empty.
    pub fn document(
        media_type: impl Into<String>,
        data: impl Into<Vec<u8>>,
        title: impl Into<String>,
    ) -> Self {
        Self::Document { media_type: media_type.into(), data: data.into(), title: title.into() }
    }

    /// Passages from one source, which a model can cite.
    pub fn search_result(
        source: impl Into<String>,
        title: impl Into<String>,
        passages: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let passages = passages.into_iter().map(Into::into).collect();
        Self::SearchResult { source: source.into(), title: title.into(), passages }
    }

    pub(crate) fn into_wit(self) -> types::Content {
        let extensions = Vec::new();
        match self {
            Self::Text(text) => types::Content::Text(text),
            Self::Image { media_type, data } => {
                types::Content::Image(types::Media { media_type, data, title: None, extensions })
            }
            Self::Document { media_type, data, title } => {
                let title = (!title.is_empty()).then_some(title);
                types::Content::Document(types::Media { media_type, data, title, extensions })
            }
            Self::SearchResult { source, title, passages } => {
                types::Content::SearchResult(types::SearchResult { source, title, passages, extensions })
            }
        }
    }
}
